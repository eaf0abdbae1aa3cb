/** What the browser has stored, under the ids that the page uses. */

import { type Precision, type StoredModel, storedModels } from "ocellus";
import { messageOf } from "./format.js";
import { idFromLocation } from "./host.js";
import { Watched } from "./watched.js";

export const stored = new Watched<{ entries: StoredModel[]; error?: string }>({ entries: [] });

export async function refreshStored(): Promise<void> {
  const renamed = async (entry: StoredModel) => ({ ...entry, model: await idFromLocation(entry.model) });
  try {
    stored.value = { entries: await Promise.all((await storedModels()).map(renamed)) };
  } catch (error) {
    stored.value = { entries: [], error: messageOf(error) };
  }
}

/** Whether it loads with no download. Any precision can be made from the published weights. */
export function isStored(id: string, quantize: Precision): boolean {
  return stored.value.entries.some(
    (entry) => entry.model === id && entry.whole && !entry.inputs && [quantize, "none"].includes(entry.quantize),
  );
}
