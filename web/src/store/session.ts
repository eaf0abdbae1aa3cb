/** A load or an inspection from start to end, which starts again if its model changes under it. */

import { messageOf, OcellusError } from "../error.js";
import type { LoadSettings } from "../types.js";
import { sweep } from "./catalog.js";
import { locate, type Wanted } from "./place.js";
import { choose } from "./revision.js";
import { Source } from "./source.js";
import { Writer } from "./writer.js";

/** The model and its adapter may each turn out to be old, and then one may be caught in the middle of an upload. */
const ATTEMPTS = 4;

export interface Job {
  model: Wanted;
  adapter?: Wanted;
  options: LoadSettings;
}

export interface Session<T> {
  output: T;
  /** One for each of the model and the adapter that was not kept. */
  notes: string[];
  /** Until this is called, the sources can be read and their copies cannot be removed. */
  close(): Promise<void>;
}

/** A fault of the browser's storage is no reason to end the worker. */
function asFailure(error: unknown): never {
  if (error instanceof OcellusError) throw error;
  throw new OcellusError("io", `cannot use the browser's storage: ${messageOf(error)}; try again`);
}

/** Such a failure says nothing against what was read. The loader's errors are not instances of `OcellusError`. */
function isInterruption(error: unknown): boolean {
  return error instanceof Error && "code" in error && (error.code === "network" || error.code === "rate_limited");
}

/** Runs `work`, perhaps more than once. An inspection uses what is stored, and stores nothing. */
export async function withSources<T>(
  purpose: "load" | "inspect",
  { model, adapter, options }: Job,
  work: (model: Source, adapter?: Source) => Promise<T>,
): Promise<Session<T>> {
  const { update = false, hub } = options;
  if (typeof update !== "boolean" || !(hub === undefined || (typeof hub === "string" && /^https?:\/\//.test(hub)))) {
    throw new OcellusError(
      "invalid_option",
      "the options are invalid: update must be a boolean, and hub an http(s) URL",
    );
  }
  const places = [model, ...(adapter === undefined ? [] : [adapter])].map((wanted) => locate(wanted, hub));
  const outdated = new Set<string>();
  await sweep().catch(() => {});

  for (let attempt = 1; ; attempt++) {
    const sources: Source[] = [];
    const close = async (refused = false) => void (await Promise.all(sources.map((source) => source.close(refused))));
    try {
      for (const [index, place] of places.entries()) {
        const [kind, writer] = [index ? "adapter" : "model", new Writer(purpose === "load")] as const;
        const choice = await choose(place, kind, update || outdated.has(place.name), writer).catch(asFailure);
        sources.push(new Source(place, choice, writer, index ? {} : options));
      }
      const output = await work(...(sources as [Source, Source?]));
      const notes = [];
      for (const source of purpose === "load" ? sources : []) notes.push(await source.finish().catch(asFailure));
      return { output, notes: notes.filter((note) => note !== undefined), close };
    } catch (error) {
      await close(!isInterruption(error));
      const stale = sources.filter((source) => source.isOutdated);
      if (stale.length === 0 || attempt === ATTEMPTS) throw error;
      for (const { name } of stale) outdated.add(name);
    }
  }
}
