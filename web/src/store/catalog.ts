/** The layout of the store, which docs/browser.md describes: finding, listing and removing what is in it. */

import { hasCode, messageOf, OcellusError } from "../error.js";
import type { Input, Precision, StoredModel } from "../types.js";
import { Directory } from "./disk.js";
import type { Stamp } from "./origin.js";
import type { Writer } from "./writer.js";

/** Another version of the format gets another folder, and this code touches nothing outside its own. */
const store = () => new Directory("ocellus").child("v1");
// These are opened afresh each time, since the user may clear the site's data while a page is open.
const models = () => store().child("models");
export const scratch = () => store().child("scratch");

/** The key of the weights as they were published. */
export const ORIGINAL = "original";

/** A closed client's locks outlive it by a moment. */
const PATIENCE_MS = 2000;

interface CopyRecord {
  model: string;
  kind: StoredModel["kind"];
  commit: string | null;
  created: number;
}

interface WeightsRecord {
  quantize: Precision;
  quantize_towers: Precision | null;
}

/** The tensors of a copy at one precision. */
export class Weights {
  constructor(readonly folder: Directory) {}

  piecesOf(file: string): Directory {
    return this.folder.child("files").child(encodeURIComponent(file));
  }

  begin(writer: Writer, record: WeightsRecord): Promise<void> {
    return writer.record(this.folder, "weights.json", record);
  }

  /** Records that all is there which a load with these inputs reads. */
  markWhole(writer: Writer, inputs: Input[] | undefined): Promise<void> {
    const names = inputs ? [...new Set(["text", ...inputs])].sort() : ["all"];
    return writer.record(this.folder, `whole-${names.join("-")}`, true);
  }

  /** The inputs that it is whole for. */
  async wholeFor(): Promise<string[]> {
    const marks = (await this.folder.files()).filter(({ name }) => name.startsWith("whole-"));
    return [...new Set(marks.flatMap(({ name }) => name.split("-").slice(1)))].sort();
  }
}

/** What is stored of one revision of one model. */
export class Copy {
  constructor(
    readonly folder: Directory,
    readonly record: CopyRecord,
  ) {}

  /** Newest first. */
  static async all(model?: string): Promise<Copy[]> {
    const copies = [];
    for (const folder of await models().children()) {
      const record = await folder.json<CopyRecord>("copy.json").catch(() => undefined);
      if (record && (model ?? record.model) === record.model) copies.push(new Copy(folder, record));
    }
    return copies.sort((one, next) => next.record.created - one.record.created);
  }

  /** One that has not been written yet. */
  static blank(record: CopyRecord): Copy {
    return new Copy(models().child(randomName()), record);
  }

  /** Runs `work` when no other tab is choosing a copy of `model`. */
  static choosing<T>(model: string, work: () => Promise<T>): Promise<T> {
    return models().inTurn(`#${model}`, work);
  }

  begin(writer: Writer): Promise<void> {
    return writer.record(this.folder, "copy.json", this.record);
  }

  async exists(): Promise<boolean> {
    return Boolean((await this.folder.file("copy.json"))?.size);
  }

  /** Holds the file's record, and its text or its header. */
  folderOf(file: string): Directory {
    return this.folder.child("files").child(encodeURIComponent(file));
  }

  async fileNames(): Promise<string[]> {
    return (await this.folder.child("files").children()).map(({ name }) => decodeURIComponent(name));
  }

  /** Null says that the model has no such file, and undefined that nobody has asked. */
  stampOf(file: string): Promise<Stamp | null | undefined> {
    return this.folderOf(file).json("file.json");
  }

  saveStamp(writer: Writer, file: string, stamp: Stamp | null): Promise<void> {
    return writer.record(this.folderOf(file), "file.json", stamp);
  }

  /** Removes the records, text and headers, and leaves the tensors. */
  forgetFiles(): Promise<void> {
    return this.folder.remove("files");
  }

  weights(key: string): Weights {
    return new Weights(this.folder.child("weights").child(key));
  }

  async allWeights(): Promise<Weights[]> {
    return (await this.folder.child("weights").children()).map((folder) => new Weights(folder));
  }

  /** Whether a load of it has ever finished. */
  async isWhole(): Promise<boolean> {
    const inputs = await Promise.all((await this.allWeights()).map((weights) => weights.wholeFor()));
    return inputs.flat().length > 0;
  }
}

export function randomName(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(3)), (word) => word.toString(16).padStart(8, "0")).join("");
}

/** The record goes first, so that an interruption leaves nothing that could be taken for a copy. */
export async function erase(copy: Directory): Promise<void> {
  await copy.remove("copy.json");
  await models().remove(copy.name);
}

/** Removes what closed tabs left behind: temporary files, and copies that were being removed. */
export async function sweep(): Promise<void> {
  for (const folder of await scratch().children()) await folder.ifUnused(() => scratch().remove(folder.name));
  for (const folder of await models().children()) {
    await folder.ifUnused(async () => {
      if (!(await folder.file("copy.json"))?.size) await erase(folder);
    });
  }
}

async function entriesOf(copy: Copy): Promise<StoredModel[]> {
  const [shared, found] = await Promise.all([copy.folder.child("files").bytes(), copy.allWeights()]);
  const entries = (found.length > 0 ? found : [copy.weights(ORIGINAL)]).map(async (weights) => {
    const record = await weights.folder.json<WeightsRecord>("weights.json").catch(() => undefined);
    const inputs = await weights.wholeFor();
    return {
      id: `${copy.folder.name}/${weights.folder.name}`,
      ...copy.record,
      quantize: record?.quantize ?? "none",
      quantize_towers: record?.quantize_towers ?? null,
      bytes: shared + (await weights.folder.bytes()),
      whole: inputs.length > 0,
      inputs: inputs.length > 0 && !inputs.includes("all") ? (inputs as Input[]) : null,
    };
  });
  return (await Promise.all(entries)).sort((one, next) => next.bytes - one.bytes);
}

function failed(error: unknown): never {
  if (hasCode(error, "not_cached", "in_use")) throw error;
  throw new OcellusError("io", `cannot use the browser's storage: ${messageOf(error)}; try again`);
}

/** Lists the models that this site has stored, newest first, once for each precision. It makes no request. */
export async function storedModels(): Promise<StoredModel[]> {
  const list = async () => (await Promise.all((await Copy.all()).map(entriesOf))).flat();
  return list().catch(failed);
}

/** Removes the entry of `storedModels` that has this `id`. Fails with "in_use" while any tab has that model loaded. */
export function removeStoredModel(id: string): Promise<void> {
  return removeEntry(id).catch(failed);
}

async function removeEntry(id: string): Promise<void> {
  const [name, key] = String(id).split("/");
  const copy = (await Copy.all()).find(({ folder }) => folder.name === name);
  if (!copy || !key || !(await entriesOf(copy)).some((entry) => entry.id === id)) {
    throw new OcellusError("not_cached", `no stored model has the id ${String(id)}; storedModels() lists them`);
  }
  const remove = async () => {
    const others = (await copy.allWeights()).filter(({ folder }) => folder.name !== key);
    await (others.length > 0 ? copy.folder.child("weights").remove(key) : erase(copy.folder));
  };
  if (await copy.folder.ifUnused(remove, PATIENCE_MS)) return;
  const remedy = "dispose of the model, or close the tab that has it";
  throw new OcellusError("in_use", `${copy.record.model} is being loaded or run, so nothing was removed; ${remedy}`);
}
