/** A file whose bytes are stored as they are first read. */

import type { Directory } from "./disk.js";
import { asBlob, assemble, type Bytes, gaps, overlap, type Piece, type Span } from "./pieces.js";
import type { Writer } from "./writer.js";

/** Fetches or works out bytes that are not stored. */
export type Produce = (span: Span) => Promise<Bytes>;

const nameOf = ({ start, end }: Span) => `${start}-${end}`;

/** A file that is shorter than its name says was interrupted. */
function asPiece(file: File | undefined): Piece[] {
  const [start, end] =
    /^(\d+)-(\d+)$/
      .exec(file?.name ?? "")
      ?.slice(1)
      .map(Number) ?? [];
  return file && start !== undefined && end === start + file.size ? [{ start, end, data: file }] : [];
}

export class StoredFile {
  private constructor(
    private readonly folder: Directory,
    private readonly writer: Writer,
    private readonly produce: Produce,
    private readonly batches: Span[][] | undefined,
    private readonly pieces: Piece[],
  ) {}

  /** `batches` cover the file. The spans of each cost no more together than alone, so they are stored together. */
  static async open(folder: Directory, writer: Writer, produce: Produce, batches?: Span[][]): Promise<StoredFile> {
    return new StoredFile(folder, writer, produce, batches, (await folder.files()).flatMap(asPiece));
  }

  /** Stores what it has to produce, if it can. */
  async read(span: Span): Promise<Bytes> {
    const fresh = [];
    for (const batch of this.#batchesFor(span)) {
      if (this.writer.active) fresh.push(...(await this.#fill(batch, false)));
    }
    return this.peek(span, fresh);
  }

  /** Stores nothing. */
  async peek(span: Span, fresh: Piece[] = []): Promise<Bytes> {
    const known = [...fresh, ...this.pieces];
    for (const gap of gaps(known, span)) known.push({ ...gap, data: await this.produce(gap) });
    return assemble(known, span);
  }

  /** After this, reading `span` produces nothing. What cannot be stored is held in blobs, or else in memory. */
  async keep(span: Span): Promise<void> {
    for (const batch of this.#batchesFor(span)) await this.#fill(batch, true);
  }

  #batchesFor(span: Span): Span[][] {
    const missing = gaps(this.pieces, span);
    if (!this.batches || missing.length === 0) return missing.map((gap) => [gap]);
    return this.batches.filter((batch) => batch.some((part) => missing.some((gap) => overlap(part, gap))));
  }

  /** Tabs that load one model want the same batches, so one produces each and the others find it stored. */
  #fill(batch: Span[], mustHold: boolean): Promise<Piece[]> {
    const fill = async () => {
      const fresh = [];
      for (const span of batch.filter((span) => gaps(this.pieces, span).length > 0)) {
        const [found] = asPiece(await this.folder.file(nameOf(span)).catch(() => undefined));
        if (found) {
          this.pieces.push(found);
          continue;
        }
        const bytes = await this.produce(span);
        const stored = await this.writer.write(this.folder, nameOf(span), bytes);
        const data = stored ?? (mustHold ? ((await asBlob(bytes)) ?? bytes) : undefined);
        if (data) this.pieces.push({ ...span, data });
        fresh.push({ ...span, data: bytes });
      }
      return fresh;
    };
    return this.writer.active ? this.folder.inTurn(batch.map(nameOf).join(), fill) : fill();
  }
}
