/** The list of stored models, with their Use and Remove buttons. */

import { removeStoredModel, type StoredModel } from "ocellus";
import { begin } from "./activity.js";
import { listed } from "./catalog.js";
import { button, byId, make, setText } from "./dom.js";
import { inputList, messageOf, PRECISIONS, size } from "./format.js";
import { type Choice, choice, unload } from "./session.js";
import { refreshStored, stored } from "./stored.js";
import { follow } from "./watched.js";

const ui = {
  title: byId("stored-title", HTMLElement),
  list: byId("stored-list", HTMLElement),
  none: byId("stored-none", HTMLElement),
  error: byId("stored-error", HTMLElement),
};

function details({ kind, quantize, bytes, whole, inputs, commit }: StoredModel): string {
  const facts = [kind === "adapter" ? "Adapter" : PRECISIONS[quantize], size(bytes)];
  if (!whole) facts.push("partly downloaded");
  if (inputs) facts.push(`only for ${inputList(inputs)}`);
  if (commit) facts.push(`commit ${commit.slice(0, 7)}`);
  return facts.join(" · ");
}

async function remove({ id, model }: StoredModel): Promise<void> {
  // A model that is loading or loaded cannot be removed.
  if (model === choice.value.id) await begin(async () => unload());
  const error = await removeStoredModel(id).then(() => undefined, messageOf);
  await refreshStored();
  if (error) setText(ui.error, error);
  ui.title.focus();
}

function row(entry: StoredModel, use: (choice: Choice) => void): HTMLElement {
  const name = listed(entry.model)?.name ?? entry.model;
  const action = (label: string, onclick: () => void) =>
    Object.assign(button("", onclick, label), { ariaLabel: `${label} ${name}, ${details(entry)}` });
  const item = make(
    "li",
    {},
    make("p", {}, make("strong", {}, name), make("span", { className: "hint" }, details(entry))),
  );
  if (entry.kind === "model") item.append(action("Use", () => use({ id: entry.model, quantize: entry.quantize })));
  item.append(action("Remove", () => remove(entry)));
  return item;
}

export function setUpStoredList(use: (choice: Choice) => void): void {
  follow([stored], () => {
    const { entries, error } = stored.value;
    ui.list.replaceChildren(...entries.map((entry) => row(entry, use)));
    ui.none.hidden = entries.length > 0 || Boolean(error);
    setText(ui.error, error ?? "");
  });
}
