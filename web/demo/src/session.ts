/** The chosen model, and loading it. */

import { type LoadProgress, load, type Model, type Precision, type Support } from "ocellus";
import { announce, showStage } from "./activity.js";
import { DEFAULT_MODEL, listed, nameOf, type Profile, profileOf } from "./catalog.js";
import { byId } from "./dom.js";
import { size } from "./format.js";
import { locate } from "./host.js";
import { recall, remember } from "./memory.js";
import { keepRuntime } from "./offline.js";
import { isStored, refreshStored } from "./stored.js";
import { Watched } from "./watched.js";

export interface Choice {
  /** A hub id, a URL, or `folder:` and a name. */
  id: string;
  quantize: Precision;
  /** A folder that was picked on this visit. */
  files?: File[];
  /** Known once it has loaded. */
  profile?: Profile;
}

const UNKNOWN: Profile = { kind: "chat", inputs: ["text", "image", "video", "audio"] };

const notes = byId("load-notes", HTMLElement);

/** Undefined until the browser has been asked. */
export const support = new Watched<Support | undefined>(undefined);
export const choice = new Watched<Choice>(recall("model") ?? { id: DEFAULT_MODEL.id, quantize: "none" });
export const loaded = new Watched<Model | undefined>(undefined);

export function profile(): Profile {
  return choice.value.profile ?? listed(choice.value.id)?.profile ?? UNKNOWN;
}

export function unload(): void {
  loaded.value?.dispose();
  loaded.value = undefined;
}

export function choose(next: Choice): void {
  const { id, quantize } = choice.value;
  if (next.id === id && next.quantize === quantize && !next.files) return;
  unload();
  choice.value = next;
  if (!next.files) remember("model", { id: next.id, quantize: next.quantize });
}

/** The chosen model, which is loaded unless it is running. `update` asks its server for a newer revision. */
export async function ready(signal: AbortSignal, update = false): Promise<Model> {
  if (loaded.value?.usable && !update) return loaded.value;
  unload();
  const chosen = choice.value;
  const { id, quantize, files } = chosen;
  const isLocal = id.startsWith("folder:") || isStored(id, quantize);
  const stage = `${isLocal ? "Loading" : "Downloading"} ${nameOf(id)}`;
  const onProgress = (progress: LoadProgress) => {
    if (progress.stage === "note") notes.append(`${progress.text}\n`);
    else showStage(stage, `${size(progress.done)} of ${size(progress.total)}`, progress.done / progress.total);
  };
  notes.replaceChildren();
  showStage(stage);
  try {
    const model = await load(files ?? (await locate(id)), { quantize, update, signal, onProgress });
    choice.value = { ...chosen, profile: profileOf(model) };
    loaded.value = model;
    remember("model", { id, quantize, profile: profileOf(model) });
    announce(`${nameOf(id)} is ready`);
    void keepRuntime();
    return model;
  } finally {
    void refreshStored();
  }
}
