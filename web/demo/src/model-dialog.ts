/** Choosing a model: from the list, by hub id or URL, or from a folder. */

import { inspect, type Precision } from "ocellus";
import { begin, showAlert } from "./activity.js";
import { CATALOG, type Listed, listed } from "./catalog.js";
import { byId, icon, make } from "./dom.js";
import { inputList, messageOf, PRECISIONS, size } from "./format.js";
import { idFromLocation, idFromTyped, locate } from "./host.js";
import { type Choice, choice, choose, ready, support } from "./session.js";
import { isStored, refreshStored, stored } from "./stored.js";
import { setUpStoredList } from "./stored-list.js";
import { follow } from "./watched.js";

const ui = {
  open: byId("open-models", HTMLButtonElement),
  dialog: byId("models", HTMLDialogElement),
  form: byId("model-form", HTMLFormElement),
  list: byId("model-list", HTMLElement),
  other: byId("other", HTMLInputElement),
  id: byId("model-id", HTMLInputElement),
  folder: byId("folder", HTMLInputElement),
  pickFolder: byId("pick-folder", HTMLButtonElement),
  inspect: byId("inspect", HTMLButtonElement),
  inspection: byId("inspection", HTMLElement),
  precision: byId("precision", HTMLSelectElement),
  update: byId("update", HTMLInputElement),
  load: byId("load", HTMLButtonElement),
};

/** The folder that the id field names, if it was picked on this visit. */
let files: File[] | undefined;
let inspecting: AbortController | undefined;

const radios = () => ui.form.elements.namedItem("model") as RadioNodeList;

function option({ id, name, about, bytes, checked, quantize }: Listed): HTMLElement {
  const onchange = () => {
    ui.precision.value = quantize;
  };
  const badge = checked
    ? make("span", { className: "badge good" }, icon("check"), "Checked on real weights")
    : make("span", { className: "badge" }, "Not checked on real weights");
  return make(
    "label",
    { className: "option", title: id },
    make("input", { type: "radio", name: "model", value: id, onchange }),
    make("strong", {}, name),
    make("span", { className: "size" }, size(bytes)),
    make("span", { className: "hint" }, about),
    badge,
  );
}

function selection(): Choice {
  const quantize = ui.precision.value as Precision;
  return ui.other.checked ? { id: idFromTyped(ui.id.value), quantize, files } : { id: radios().value, quantize };
}

function showSelection(): void {
  const { id, quantize } = selection();
  const bytes = isStored(id, quantize) ? undefined : listed(id)?.bytes;
  ui.load.textContent = bytes ? `Download ${size(bytes)} and load` : "Load";
  ui.load.disabled = !support.value?.supported;
  ui.id.required = ui.other.checked;
}

function selectOther(): void {
  inspecting?.abort();
  ui.inspection.textContent = "";
  ui.other.checked = true;
  showSelection();
}

async function showInspection(): Promise<void> {
  selectOther();
  if (!ui.id.reportValidity()) return;
  inspecting = new AbortController();
  const { signal } = inspecting;
  ui.inspection.textContent = "Reading its headers…";
  try {
    const { family, inputs, download_bytes, memory } = await inspect(files ?? (await locate(selection().id)), {
      signal,
    });
    const needs = memory.map(
      ({ quantize, total_bytes }) => `${size(total_bytes)} (${PRECISIONS[quantize].toLowerCase()})`,
    );
    const about = `A ${family} model of ${size(download_bytes)}, for ${inputList(inputs)}.`;
    ui.inspection.textContent = `${about} GPU memory: ${needs.join(", ")}.`;
  } catch (error) {
    if (!signal.aborted) ui.inspection.textContent = messageOf(error);
  }
}

function open(): void {
  const { id, quantize } = choice.value;
  radios().value = listed(id) ? id : "";
  if (!listed(id)) {
    ui.other.checked = true;
    [ui.id.value, files] = [id, undefined];
  }
  ui.precision.value = quantize;
  ui.update.checked = false;
  showSelection();
  ui.dialog.showModal();
  ui.form.querySelector<HTMLElement>(":checked")?.focus();
  void refreshStored();
}

function use(next: Choice): void {
  const update = ui.update.checked;
  ui.dialog.close();
  void begin(async (signal) => {
    try {
      // A URL can be typed in many ways, and the store knows it by one.
      choose({ ...next, id: await idFromLocation(await locate(next.id)) });
      await ready(signal, update);
    } catch (error) {
      if (!signal.aborted) showAlert(messageOf(error));
    }
  });
}

export function setUpModelDialog(): void {
  ui.list.append(...CATALOG.map(option));
  ui.precision.append(...Object.entries(PRECISIONS).map(([value, label]) => new Option(label, value)));
  setUpStoredList(use);
  follow([stored, support], showSelection);
  ui.open.addEventListener("click", open);
  ui.dialog.addEventListener("change", showSelection);
  ui.id.addEventListener("input", () => {
    files = undefined;
    selectOther();
  });
  ui.pickFolder.addEventListener("click", () => ui.folder.click());
  ui.folder.addEventListener("change", () => {
    const picked = Array.from(ui.folder.files ?? []);
    ui.folder.value = "";
    if (!picked[0]) return;
    files = picked;
    ui.id.value = `folder:${picked[0].webkitRelativePath.split("/")[0]}`;
    selectOther();
  });
  ui.inspect.addEventListener("click", showInspection);
  ui.form.addEventListener("submit", (event) => {
    event.preventDefault();
    use(selection());
  });
}
