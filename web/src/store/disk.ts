/** Folders of the origin private file system, and the locks by which tabs share them. */

import type { Bytes } from "./pieces.js";

/** Only workers have these, so the DOM's types leave them out. */
interface WorkerFileHandle extends FileSystemFileHandle {
  createSyncAccessHandle(): Promise<{
    truncate(size: number): void;
    write(bytes: Bytes, options: { at: number }): number;
    flush(): void;
    close(): void;
  }>;
}

let root: Promise<FileSystemDirectoryHandle> | undefined;

/** Storage without locks counts as none. */
function openRoot(): Promise<FileSystemDirectoryHandle> {
  const open = async (): Promise<FileSystemDirectoryHandle> => {
    await navigator.locks.query();
    return navigator.storage.getDirectory();
  };
  root ??= open();
  return root;
}

function hasStorage(): Promise<boolean> {
  return openRoot().then(Boolean, () => false);
}

function isAbsence(error: unknown): boolean {
  return error instanceof DOMException && ["NotFoundError", "TypeMismatchError"].includes(error.name);
}

/** A folder that comes to be when something is written in it. Without storage every folder is empty. */
export class Directory {
  readonly path: string;
  #handle: FileSystemDirectoryHandle | undefined;

  constructor(
    readonly name: string,
    readonly parent?: Directory,
  ) {
    this.path = parent ? `${parent.path}/${name}` : name;
  }

  child(name: string): Directory {
    return new Directory(name, this);
  }

  async children(): Promise<Directory[]> {
    const handles = await this.#handles();
    return handles.filter(({ kind }) => kind === "directory").map(({ name }) => this.child(name));
  }

  /** Leaves out those that cannot be opened, as one that another tab is writing may not be. */
  async files(): Promise<File[]> {
    const handles = (await this.#handles()).filter((handle) => handle instanceof FileSystemFileHandle);
    const files = await Promise.all(handles.map((handle) => handle.getFile().catch(() => undefined)));
    return files.filter((file) => file !== undefined);
  }

  async file(name: string): Promise<File | undefined> {
    try {
      return await (await (await this.#open()).getFileHandle(name)).getFile();
    } catch (error) {
      if (isAbsence(error) || !(await hasStorage())) return undefined;
      throw error;
    }
  }

  /** An empty file was never written, and counts as absent. A damaged one throws. */
  async json<T>(name: string): Promise<T | undefined> {
    const file = await this.file(name);
    return file?.size ? JSON.parse(await file.text()) : undefined;
  }

  /** The size of everything in it. */
  async bytes(): Promise<number> {
    const inner = await Promise.all((await this.children()).map((child) => child.bytes()));
    return [...inner, ...(await this.files()).map(({ size }) => size)].reduce((sum, size) => sum + size, 0);
  }

  /** Works only in a worker. The file grows as it is written, so an interruption leaves it short. */
  async write(name: string, bytes: Bytes): Promise<File> {
    const folder = await this.#open(true);
    const handle = (await folder.getFileHandle(name, { create: true })) as WorkerFileHandle;
    const access = await handle.createSyncAccessHandle();
    try {
      access.truncate(0);
      if (access.write(bytes, { at: 0 }) !== bytes.length) throw new DOMException("no room", "QuotaExceededError");
      access.flush();
    } catch (error) {
      access.close();
      await folder.removeEntry(name).catch(() => {});
      throw error;
    }
    access.close();
    return handle.getFile();
  }

  /** Removes a file, or a folder with all in it, if it is there. */
  async remove(name: string): Promise<void> {
    try {
      await (await this.#open()).removeEntry(name, { recursive: true });
    } catch (error) {
      if (!isAbsence(error) && (await hasStorage())) throw error;
    }
  }

  /** Runs `work` when no other tab is at work on `name`. */
  async inTurn<T>(name: string, work: () => Promise<T>): Promise<T> {
    return (await hasStorage()) ? navigator.locks.request(`${this.path}/${name}`, work) : work();
  }

  /** Marks the folder as in use, until the returned function is called or the worker ends. */
  async use(): Promise<() => Promise<void>> {
    if (!(await hasStorage())) return async () => {};
    return new Promise((granted, refused) => {
      const hold = () => new Promise<void>((release) => granted(() => Promise.resolve(release()).then(() => held)));
      const held: Promise<void> = navigator.locks.request(this.path, { mode: "shared" }, hold).then(() => {}, refused);
    });
  }

  /** Runs `work` if the folder is not in use, or ceases to be within `patienceMs`. Says whether it ran. */
  async ifUnused(work: () => Promise<void>, patienceMs = 0): Promise<boolean> {
    if (!(await hasStorage())) return false;
    const options = patienceMs ? { signal: AbortSignal.timeout(patienceMs) } : { ifAvailable: true };
    try {
      return await navigator.locks.request(this.path, options, async (lock) => {
        if (lock) await work();
        return Boolean(lock);
      });
    } catch (error) {
      if (error === options.signal?.reason) return false;
      throw error;
    }
  }

  async #open(create = false): Promise<FileSystemDirectoryHandle> {
    if (!this.#handle) {
      const parent = await (this.parent ? this.parent.#open(create) : openRoot());
      this.#handle = await parent.getDirectoryHandle(this.name, { create });
    }
    return this.#handle;
  }

  async #handles(): Promise<FileSystemHandle[]> {
    try {
      return await Array.fromAsync((await this.#open()).values());
    } catch (error) {
      if (isAbsence(error) || !(await hasStorage())) return [];
      throw error;
    }
  }
}
