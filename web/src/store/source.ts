/** One model's files as the wasm module reads them: from the store where it has them, and otherwise into it. */

import { hasCode, OcellusError } from "../error.js";
import type { LoadSettings } from "../types.js";
import { Copy, erase, ORIGINAL, type Weights } from "./catalog.js";
import { changed, isText, type Origin, type Stamp } from "./origin.js";
import type { Bytes, Span } from "./pieces.js";
import type { Place } from "./place.js";
import { type Choice, matches } from "./revision.js";
import { StoredFile } from "./stored-file.js";
import type { Writer } from "./writer.js";

/** Bytes by file, offset and length. crates/wasm/src/source.rs declares the same. */
export interface Ranges {
  read(file: string, offset: number, length: number): Promise<Bytes>;
  /** After this, reading the range asks no server. */
  keep(file: string, offset: number, length: number): Promise<void>;
}

/** The weights of a checkpoint that the wasm module works out from this one. */
export interface View {
  /** Differs between any two views of one checkpoint whose bytes differ. */
  key: string;
  /** The file that `batches` cover. */
  file: string;
  /** The offsets and lengths of the ranges that are worked out together. */
  batches: [number, number][][];
}

/** A safetensors header is read from here or before, and no tensor can start so early. */
const HEADER_OFFSET = 8;

const spanOf = (offset: number, length: number): Span => ({ start: offset, end: offset + length });

function once<T>(made: Map<string, T>, key: string, make: () => T): T {
  const value = made.get(key) ?? make();
  made.set(key, value);
  return value;
}

export class Source implements Ranges {
  readonly name: string;
  /** Set when the origin turns out to have another revision than the copy. */
  isOutdated = false;
  readonly #copy: Copy;
  readonly #origin: Origin;
  readonly #stamps = new Map<string, Promise<Stamp | null>>();
  readonly #files = new Map<string, Promise<StoredFile>>();
  /** The weights that this load stores: the original's, or a view's in their place. */
  #key = ORIGINAL;
  /** The comparison with the origin that comes before anything is taken from it. */
  #comparison: Promise<void> | undefined;
  #isLoaded = false;

  constructor(
    place: Place,
    private readonly choice: Choice,
    private readonly writer: Writer,
    private readonly options: LoadSettings,
  ) {
    this.name = place.name;
    this.#copy = choice.copy;
    this.#origin = place.at(choice.copy.record.commit);
    this.#comparison = choice.isCurrent ? Promise.resolve() : undefined;
    writer.makeRoom = async () => (await this.#origin.makeRoom?.()) ?? false;
  }

  /** Null if the model has no such file. */
  async size(file: string): Promise<number | null> {
    const stamp = await this.#stamp(file);
    // The loader has a better message for a GGUF export.
    if (stamp || file !== "config.json" || /gguf/i.test(this.name)) return stamp?.size ?? null;
    throw new OcellusError("model_not_found", `${this.name} has no config.json; check the spelling or the folder`);
  }

  async read(file: string, offset: number, length: number): Promise<Bytes> {
    const span = spanOf(offset, length);
    if (isText(file) || offset <= HEADER_OFFSET) return (await this.#original(file, "shared")).read(span);
    const tensors = await this.#original(file, "tensors");
    return this.#key === ORIGINAL ? tensors.read(span) : tensors.peek(span);
  }

  async keep(file: string, offset: number, length: number): Promise<void> {
    // An inspection reads nothing later, and a picked folder is as good as a copy in memory.
    if (!this.writer.wanted || (this.#origin.isLocal && !this.writer.active)) return;
    await (await this.#original(file, "tensors")).keep(spanOf(offset, length));
  }

  /** From now on the view's tensors are stored, and the original's are not. `compute` may read from this source. */
  storeView(view: View, compute: Ranges["read"]): Ranges {
    this.#key = view.key;
    const batches = view.batches.map((batch) => batch.map(([offset, length]) => spanOf(offset, length)));
    const open = (file: string) =>
      once(this.#files, `${view.key}/${file}`, async () => {
        const produce = ({ start, end }: Span) => compute(file, start, end - start);
        const folder = (await this.#beginWeights()).piecesOf(file);
        return StoredFile.open(folder, this.writer, produce, file === view.file ? batches : undefined);
      });
    return {
      read: async (file, offset, length) => (await open(file)).read(spanOf(offset, length)),
      keep: async (file, offset, length) => (await open(file)).keep(spanOf(offset, length)),
    };
  }

  /** Ends a load: no server is asked after it. Gives a note if the model was not kept. */
  async finish(): Promise<string | undefined> {
    // A file that was first seen late in the load may be of a later revision than one that was read early.
    if (this.#comparison) await this.#watched(() => this.#compare(this.#stamps));
    if (this.isOutdated) throw changed(this.name);
    this.#isLoaded = true;
    await this.#origin.close?.();
    await (await this.#beginWeights()).markWhole(this.writer, this.options.inputs);
    if (this.writer.problem) return `${this.name} was not kept for the next visit, because ${this.writer.problem}.`;
    await this.#removeOlderCopies().catch(() => {});
    return undefined;
  }

  /**
   * Lets the copy be removed, and removes one that has no weights. If the loader `refused` what it read, that may have been
   * damaged on its way. A commit's files are compared with nothing, so the small ones go, to be fetched again.
   */
  async close(refused = false): Promise<void> {
    await this.#origin.close?.();
    await this.choice.release();
    const tidy = async () => {
      if ((await this.#copy.allWeights()).length === 0) await erase(this.#copy.folder);
      else if (refused && this.#copy.record.commit && !(await this.#copy.isWhole())) await this.#copy.forgetFiles();
    };
    if (this.writer.wanted) await this.#copy.folder.ifUnused(tidy).catch(() => {});
  }

  #stamp(file: string): Promise<Stamp | null> {
    const find = async () => {
      const stored = await this.#watched(() => this.#copy.stampOf(file).catch(() => Promise.reject(changed(file))));
      if (stored !== undefined) return stored;
      const stamp = await this.#fromOrigin(() => this.#origin.describe(file));
      await this.#copy.saveStamp(this.writer, file, stamp);
      return stamp;
    };
    return once(this.#stamps, file, () => this.#copy.folderOf(file).inTurn("file.json", find));
  }

  /** Text and headers are shared by all precisions. */
  #original(file: string, part: "shared" | "tensors"): Promise<StoredFile> {
    return once(this.#files, `${part}/${file}`, async () => {
      const stamp = await this.#stamp(file);
      const produce = async (span: Span) => {
        if (stamp && span.end <= stamp.size) return this.#fromOrigin(() => this.#origin.read(file, stamp, span));
        throw new OcellusError("out_of_range", `${file} of ${this.name} has no byte ${span.end - 1}; check the file`);
      };
      if (part === "shared") return StoredFile.open(this.#copy.folderOf(file), this.writer, produce);
      await this.#beginWeights();
      return StoredFile.open(this.#copy.weights(ORIGINAL).piecesOf(file), this.writer, produce);
    });
  }

  async #beginWeights(): Promise<Weights> {
    const weights = this.#copy.weights(this.#key);
    const { quantize = "none", quantize_towers = null } = this.#key === ORIGINAL ? {} : this.options;
    await weights.begin(this.writer, { quantize, quantize_towers });
    return weights;
  }

  #fromOrigin<T>(work: () => Promise<T>): Promise<T> {
    return this.#watched(async () => {
      if (this.#isLoaded && !this.#origin.isLocal) {
        throw new OcellusError("io", `a part of ${this.name} was not set aside while it loaded; load it again`);
      }
      this.#comparison ??= this.#compare();
      await this.#comparison;
      return work();
    });
  }

  /** `stamps` may not all have been stored. */
  async #compare(stamps = new Map<string, Promise<Stamp | null>>()): Promise<void> {
    const own = new Map<string, Stamp | null>();
    for (const [file, stamp] of stamps) own.set(file, await stamp);
    if (!(await matches(this.#copy, this.#origin, this.choice.since, own))) throw changed(this.name);
  }

  /** The loader may put another error in the place of "changed", or none. */
  async #watched<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      this.isOutdated ||= hasCode(error, "changed");
      throw error;
    }
  }

  async #removeOlderCopies(): Promise<void> {
    for (const { folder, record } of await Copy.all(this.name)) {
      const { kind, created } = this.#copy.record;
      if (record.kind === kind && record.created < created) await folder.ifUnused(() => erase(folder));
    }
  }
}
