/** The settings panel, whose fields have the names of generation options. */

import type { GenerateOptions } from "ocellus";
import { byId } from "./dom.js";
import { messageOf } from "./format.js";
import { recall, remember } from "./memory.js";

export interface Settings {
  system: string;
  /** For any request. */
  general: GenerateOptions;
  /** For a chat, but not for a task. */
  chat: GenerateOptions;
  /** These would only draw a note from a request or a model that has no use for them. */
  visual: GenerateOptions;
  splitting: GenerateOptions;
  audio: GenerateOptions;
}

const EXAMPLE_SCHEMA = `{
  "type": "object",
  "properties": {
    "subject": { "type": "string" },
    "indoors": { "type": "boolean" }
  },
  "required": ["subject", "indoors"],
  "additionalProperties": false
}`;

const ui = {
  open: byId("open-settings", HTMLButtonElement),
  dialog: byId("settings", HTMLDialogElement),
  form: byId("settings-form", HTMLFormElement),
  random: byId("random", HTMLFieldSetElement),
  schema: byId("schema", HTMLTextAreaElement),
  schemaExample: byId("schema-example", HTMLButtonElement),
  schemaProblem: byId("schema-problem", HTMLElement),
};

const fields = () => Array.from(ui.form.querySelectorAll<HTMLInputElement | HTMLTextAreaElement>("[name]"));

function schema(): Record<string, unknown> | undefined {
  if (!ui.schema.value.trim()) return undefined;
  const parsed = JSON.parse(ui.schema.value);
  if (typeof parsed !== "object" || !parsed || Array.isArray(parsed)) throw new Error("a schema is an object");
  return parsed;
}

function schemaProblem(): string {
  try {
    schema();
    return "";
  } catch (error) {
    return `This is not a JSON schema: ${messageOf(error)}`;
  }
}

function refresh(): void {
  ui.random.hidden = ui.random.disabled = new FormData(ui.form).get("sampling") !== "random";
  for (const slider of ui.form.querySelectorAll<HTMLInputElement>("[type=range]")) {
    slider.nextElementSibling?.replaceChildren(slider.value);
  }
  const problem = schemaProblem();
  ui.schema.setCustomValidity(problem);
  ui.schema.ariaInvalid = String(Boolean(problem));
  ui.schemaProblem.textContent = problem;
  remember("settings", Object.fromEntries(new FormData(ui.form)));
}

function restore(saved: Record<string, string>): void {
  for (const field of fields()) {
    const value = saved[field.name];
    if (field instanceof HTMLInputElement && ["radio", "checkbox"].includes(field.type)) {
      field.checked = value === field.value;
    } else if (value !== undefined) {
      field.value = value;
    }
  }
}

/** Opens the panel at the first field that is wrong, if one is. */
export function checkSettings(): boolean {
  if (ui.form.checkValidity()) return true;
  ui.dialog.showModal();
  return ui.form.reportValidity();
}

function given(options: GenerateOptions): GenerateOptions {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}

/** An empty field leaves its option to the checkpoint. */
export function readSettings(): Settings {
  const data = new FormData(ui.form);
  const numbers = (...names: (keyof GenerateOptions)[]): GenerateOptions =>
    Object.fromEntries(names.filter((name) => data.get(name)).map((name) => [name, Number(data.get(name))]));
  const sampling = data.get("sampling");
  return {
    system: String(data.get("system")).trim(),
    general: {
      ...numbers("max_new_tokens", "repetition_penalty", "num_beams", "temperature", "top_p", "top_k", "seed"),
      ...(sampling !== "own" && { do_sample: sampling === "random" }),
      ...(data.has("logprobs") && { logprobs: true, top_logprobs: 5 }),
    },
    chat: given({ json_schema: schema(), enable_thinking: data.has("enable_thinking") || undefined }),
    visual: numbers("max_image_tokens"),
    splitting: { image_splitting: data.has("image_splitting") },
    audio: numbers("audio_window"),
  };
}

export function setUpSettings(): void {
  const saved = recall<Record<string, string>>("settings");
  if (saved) restore(saved);
  refresh();
  ui.open.addEventListener("click", () => ui.dialog.showModal());
  ui.form.addEventListener("input", refresh);
  // The fields are reset only after the event.
  ui.form.addEventListener("reset", () => setTimeout(refresh));
  ui.form.addEventListener("submit", (event) => {
    event.preventDefault();
    ui.dialog.close();
  });
  ui.schemaExample.addEventListener("click", () => {
    ui.schema.value = EXAMPLE_SCHEMA;
    refresh();
  });
}
