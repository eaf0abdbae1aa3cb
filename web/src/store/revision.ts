/** Choosing the stored copy that a load goes on with, so that two revisions never meet in one. */

import type { StoredModel } from "../types.js";
import { Copy, erase } from "./catalog.js";
import { isSame, type Origin, type Stamp } from "./origin.js";
import type { Place } from "./place.js";
import type { Writer } from "./writer.js";

export interface Choice {
  copy: Copy;
  /** Until this is called, nobody can remove the copy. */
  release(): Promise<void>;
  /** When the choice began. */
  since: number;
  /** Whether the copy has been compared with its origin since then. */
  isCurrent: boolean;
}

/** Whether the origin still has every file as the copy and `more` record it, and still lacks those that it lacked. */
export async function matches(
  copy: Copy,
  origin: Origin,
  since: number,
  more = new Map<string, Stamp | null>(),
): Promise<boolean> {
  if (copy.record.commit) return true;
  const stamps = new Map(more);
  for (const file of await copy.fileNames()) {
    const stamp = await copy.stampOf(file).catch(() => "damaged" as const);
    if (stamp === "damaged") return false;
    if (stamp !== undefined && !stamps.has(file)) stamps.set(file, stamp);
  }
  const checks = [...stamps].map(async ([file, known]) => isSame(known, await origin.describe(file, known), since));
  return (await Promise.all(checks)).every(Boolean);
}

async function hold(copy: Copy): Promise<Choice["release"] | undefined> {
  const release = await copy.folder.use();
  if (await copy.exists().catch(() => false)) return release;
  await release();
  return undefined;
}

/** Only the newest copy is ever resumed, so an older part would hold its room for nothing. */
async function removeIfPartial(copy: Copy): Promise<void> {
  await copy.folder.ifUnused(async () => {
    if (!(await copy.isWhole())) await erase(copy.folder);
  });
}

/**
 * Takes a whole copy without asking anybody, unless `update` is set. Otherwise goes on with the newest if that is of the
 * origin's present revision, or begins another.
 */
export async function choose(
  place: Place,
  kind: StoredModel["kind"],
  update: boolean,
  writer: Writer,
): Promise<Choice> {
  const since = Date.now();
  // A picked model and a picked adapter can have one name.
  const copies = async () => (await Copy.all(place.name).catch(() => [])).filter(({ record }) => record.kind === kind);
  for (const copy of update || place.isPicked ? [] : await copies()) {
    const release = (await copy.isWhole().catch(() => false)) && (await hold(copy));
    if (release) return { copy, release, since, isCurrent: false };
  }

  const commit = await place.commit();
  return Copy.choosing(place.name, async () => {
    const [newest] = await copies();
    const goesOn = newest?.record.commit === commit && (await matches(newest, place.at(commit), since));
    const held = goesOn && (await hold(newest));
    if (held) return { copy: newest, release: held, since, isCurrent: true };

    for (const old of writer.wanted ? await copies() : []) await removeIfPartial(old).catch(() => {});
    // The clock may have been put back.
    const created = Math.max(Date.now(), (newest?.record.created ?? 0) + 1);
    const copy = Copy.blank({ model: place.name, kind, commit, created });
    const release = await copy.folder.use();
    await copy.begin(writer);
    return { copy, release, since, isCurrent: true };
  });
}
