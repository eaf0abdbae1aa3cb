/** Ranges from a server that sends only whole files: what passes by is set aside until it is asked for. */

import { randomName, scratch } from "./catalog.js";
import { networkError } from "./http.js";
import { asBlob, assemble, type Bytes, gaps, join, overlap, type Piece, type Span } from "./pieces.js";

const BLOCK_BYTES = 8 << 20;

/** A browser opens only six connections to a server, and a paused download holds one. */
const MAX_DOWNLOADS = 2;

type Chunks = AsyncGenerator<Bytes, undefined>;

interface Download {
  chunks: Chunks;
  position: number;
}

/**
 * Uses temporary files, or else blobs. Where the browser has room for neither, going back in a file starts its download
 * again. At no time is more than a block and the range that was asked for in the worker's memory.
 */
export class Spool {
  readonly #folder = scratch().child(randomName());
  #release: Promise<() => Promise<void>> | undefined;
  #usesFiles = true;
  #written = 0;
  /** By URL. The download that was used last comes last. */
  readonly #downloads = new Map<string, Download>();
  readonly #pieces = new Map<string, Piece[]>();
  #queue: Promise<unknown> = Promise.resolve();

  /** `start` begins a download of the whole file. */
  read(url: string, span: Span, start: () => Promise<Chunks>): Promise<Bytes> {
    const read = this.#queue.then(() => this.#read(url, span, start));
    this.#queue = read.catch(() => {});
    return read;
  }

  /** Gives up the temporary files for good, and says whether there were any. */
  async dropFiles(): Promise<boolean> {
    const hadAny = this.#written > 0;
    [this.#usesFiles, this.#written] = [false, 0];
    for (const [url, pieces] of this.#pieces) {
      this.#pieces.set(
        url,
        pieces.filter(({ data }) => !(data instanceof File)),
      );
    }
    await scratch()
      .remove(this.#folder.name)
      .catch(() => {});
    return hadAny;
  }

  async close(): Promise<void> {
    for (const url of [...this.#downloads.keys()]) this.#stop(url);
    this.#pieces.clear();
    await this.dropFiles();
    await (await this.#release)?.();
  }

  async #read(url: string, span: Span, start: () => Promise<Chunks>): Promise<Bytes> {
    const pieces = this.#pieces.get(url) ?? [];
    this.#pieces.set(url, pieces);
    const fresh = [];
    for (const gap of gaps(pieces, span)) {
      const download = await this.#downloadBefore(url, gap.start, start);
      while (download.position < gap.end) {
        const block = await this.#nextBlock(url, download, gap.end);
        if (overlap(block, span)) fresh.push(block);
        const data = gaps(pieces, block).length > 0 && (await this.#setAside(block.data));
        if (data) pieces.push({ ...block, data });
      }
    }
    return assemble([...fresh, ...pieces], span);
  }

  async #downloadBefore(url: string, offset: number, start: () => Promise<Chunks>): Promise<Download> {
    if ((this.#downloads.get(url)?.position ?? 0) > offset) this.#stop(url);
    const running = this.#downloads.get(url);
    this.#downloads.delete(url);
    for (const other of [...this.#downloads.keys()].reverse().slice(MAX_DOWNLOADS - 1)) this.#stop(other);
    const download = running ?? { chunks: await start(), position: 0 };
    this.#downloads.set(url, download);
    return download;
  }

  async #nextBlock(url: string, download: Download, wanted: number): Promise<Span & { data: Bytes }> {
    const [start, chunks] = [download.position, [] as Bytes[]];
    try {
      while (download.position < Math.min(wanted, start + BLOCK_BYTES)) {
        const { value } = await download.chunks.next();
        if (!value) throw networkError(url, `it ended after ${download.position} bytes`);
        chunks.push(value);
        download.position += value.length;
      }
    } catch (error) {
      this.#stop(url);
      throw error;
    }
    return { start, end: download.position, data: join(chunks) };
  }

  async #setAside(bytes: Bytes): Promise<Blob | undefined> {
    if (this.#usesFiles) {
      try {
        this.#release ??= this.#folder.use();
        await this.#release;
        const file = await this.#folder.write(String(this.#written), bytes);
        this.#written++;
        return file;
      } catch {
        this.#usesFiles = false;
      }
    }
    return asBlob(bytes);
  }

  #stop(url: string): void {
    void this.#downloads.get(url)?.chunks.return(undefined);
    this.#downloads.delete(url);
  }
}
