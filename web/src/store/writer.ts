/** Writing to the store, which no load depends on. */

import { messageOf } from "../error.js";
import type { Directory } from "./disk.js";
import type { Bytes } from "./pieces.js";

/** Stops at its first failure, so that nothing is stored without the records that were to come before it. */
export class Writer {
  /** Why it stopped. */
  problem: string | undefined;
  /** Frees temporary files, and says whether there were any. */
  makeRoom = async () => false;

  constructor(readonly wanted: boolean) {}

  get active(): boolean {
    return this.wanted && !this.problem;
  }

  /** Gives the file, if it was written. */
  async write(folder: Directory, name: string, bytes: Bytes): Promise<File | undefined> {
    if (!this.active) return undefined;
    try {
      return await folder.write(name, bytes);
    } catch (error) {
      const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
      if (isFull && (await this.makeRoom())) return this.write(folder, name, bytes);
      this.problem = isFull
        ? "the browser has no room for it; remove a stored model, free some of the disk, or quantise it"
        : `the browser gives this page no storage (${messageOf(error)}); allow it to keep site data`;
      return undefined;
    }
  }

  /** Records are written once, and never changed. */
  async record(folder: Directory, name: string, value: unknown): Promise<void> {
    if (!this.active) return;
    await folder.inTurn(`${name}#write`, async () => {
      const written = await folder.file(name).catch(() => undefined);
      if (!written?.size) await this.write(folder, name, new TextEncoder().encode(JSON.stringify(value)));
    });
  }
}
