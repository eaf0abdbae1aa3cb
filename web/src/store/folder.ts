/** A model's folder on the user's machine. */

import { messageOf, OcellusError } from "../error.js";
import { changed, isText, MAX_TEXT_BYTES, type Origin, type Stamp, sha256 } from "./origin.js";
import type { Bytes, Span } from "./pieces.js";

/** Files by their paths, which start with the folder's name. A `File` may lose its own on the way to a worker. */
export type PickedFiles = Map<string, File>;

export class Folder implements Origin {
  readonly isLocal = true;
  readonly name: string;

  constructor(private readonly picked: FileSystemDirectoryHandle | PickedFiles) {
    this.name = picked instanceof Map ? ([...picked.keys()][0]?.split("/")[0] ?? "") : picked.name;
  }

  async describe(name: string): Promise<Stamp | null> {
    const file = await this.#find(name);
    if (!file) return null;
    const isHashed = isText(name) && file.size <= MAX_TEXT_BYTES;
    const hash = isHashed ? await sha256(await this.#bytes(name, file)) : null;
    return { size: file.size, etag: null, modified: String(file.lastModified), sha256: hash, seen: Date.now() };
  }

  async read(name: string, stamp: Stamp, { start, end }: Span): Promise<Bytes> {
    const file = await this.#find(name);
    const isTouched = String(file?.lastModified) !== stamp.modified;
    if (file?.size !== stamp.size) throw changed(`${this.name}/${name}`);
    if (isTouched && (!stamp.sha256 || stamp.sha256 !== (await this.describe(name))?.sha256)) {
      throw changed(`${this.name}/${name}`);
    }
    return this.#bytes(name, file.slice(start, end));
  }

  async #find(name: string): Promise<File | undefined> {
    if (this.picked instanceof Map) return this.picked.get(`${this.name}/${name}`);
    try {
      const path = name.split("/");
      let folder = this.picked;
      for (const part of path.slice(0, -1)) folder = await folder.getDirectoryHandle(part);
      return await (await folder.getFileHandle(path.at(-1) ?? "")).getFile();
    } catch (error) {
      if (error instanceof DOMException && ["NotFoundError", "TypeMismatchError"].includes(error.name))
        return undefined;
      throw this.#unreadable(name, error);
    }
  }

  async #bytes(name: string, blob: Blob): Promise<Bytes> {
    try {
      return new Uint8Array(await blob.arrayBuffer());
    } catch (error) {
      throw this.#unreadable(name, error);
    }
  }

  #unreadable(name: string, error: unknown): OcellusError {
    return new OcellusError("io", `cannot read ${this.name}/${name}: ${messageOf(error)}; pick the folder again`);
  }
}
