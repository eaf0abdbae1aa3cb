/** The page's list of stored models. */

import { removeStoredModel, storedModels } from "./client.js";
import { messageOf } from "./error.js";
import type { StoredModel } from "./types.js";

export interface Actions {
  /** Puts the model in the form. */
  choose(model: StoredModel): void;
  /** Lets go of the page's own model, which could not be removed otherwise. */
  release(): void;
  /** Shows an error, or none. */
  report(text: string): void;
}

const PRECISIONS = { none: "as published", q8: "8 bits", q4: "4 bits" };

function make<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, className: string, ...children: (Node | string)[]) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function details({ kind, quantize, bytes, whole, inputs, commit }: StoredModel): string {
  const size = bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
  const state = whole ? `whole${inputs ? ` for ${inputs.join(" and ")}` : ""}` : "partial";
  const facts = [kind === "adapter" ? "adapter" : PRECISIONS[quantize], size, state];
  return [...facts, ...(commit ? [`commit ${commit.slice(0, 7)}`] : [])].join(", ");
}

/** Fills the list in `section`, which is hidden while nothing is stored. */
export async function showStoredModels(section: HTMLElement, actions: Actions): Promise<void> {
  const report = (error: unknown) => actions.report(messageOf(error));
  const remove = async ({ id }: StoredModel) => {
    actions.report("");
    actions.release();
    await removeStoredModel(id).catch(report);
    await showStoredModels(section, actions);
    section.querySelector("h2")?.focus();
  };
  const row = (stored: StoredModel) => {
    const button = (text: string, action: (stored: StoredModel) => void) => {
      const ariaLabel = `${text} ${stored.model}, ${details(stored)}`;
      return Object.assign(make("button", "", text), { ariaLabel, onclick: () => action(stored) });
    };
    const text = make("p", "", stored.model, make("br", ""), make("span", "hint", details(stored)));
    const use = stored.kind === "model" ? [button("Use", actions.choose)] : [];
    return make("li", "row", text, ...use, button("Remove", remove));
  };
  const models = (await storedModels().catch(report)) ?? [];
  section.querySelector("ul")?.replaceChildren(...models.map(row));
  section.hidden = models.length === 0;
}
