/** Says which model is chosen, what asking it will cost, and where it runs. */

import { listed, nameOf } from "./catalog.js";
import { byId } from "./dom.js";
import { size } from "./format.js";
import { choice, loaded, support } from "./session.js";
import { isStored, stored } from "./stored.js";
import { follow } from "./watched.js";

const ui = {
  name: byId("model-name", HTMLElement),
  state: byId("model-state", HTMLElement),
  cost: byId("example-cost", HTMLElement),
  footnote: byId("footnote", HTMLElement),
};

function cost(): string {
  const { id, quantize } = choice.value;
  if (loaded.value) return `${nameOf(id)} is ready.`;
  if (isStored(id, quantize)) return `${nameOf(id)} is stored in this browser.`;
  const bytes = listed(id)?.bytes;
  if (bytes) return `The first question downloads the model: ${size(bytes)}.`;
  return `The first question ${id.startsWith("folder:") ? "loads" : "downloads"} the model.`;
}

function place(): string {
  if (!support.value) return "";
  if (!support.value.supported) return "Ocellus needs WebGPU.";
  const slow = support.value.software ? ". That is not a real GPU, so answers are slow." : "";
  return `Runs on ${support.value.device}${slow}`;
}

export function setUpStatus(): void {
  follow([choice, loaded, stored, support], () => {
    ui.name.textContent = nameOf(choice.value.id);
    ui.state.classList.toggle("on", Boolean(loaded.value));
    ui.cost.textContent = cost();
    ui.footnote.textContent = place();
  });
}
