/** The parts of a file that are at hand. They may overlap, and come in any order. */

import { messageOf, OcellusError } from "../error.js";

export type Bytes = Uint8Array<ArrayBuffer>;

/** `end` is the first byte after it. */
export interface Span {
  start: number;
  end: number;
}

export interface Piece extends Span {
  data: Blob | Bytes;
}

export function overlap(one: Span, other: Span): boolean {
  return one.start < other.end && other.start < one.end;
}

/** Cuts `span` into parts, in order, each with a piece that holds it if there is one. */
function cut(pieces: Piece[], span: Span): (Span & { piece?: Piece })[] {
  const parts = [];
  let start = span.start;
  for (const piece of pieces.filter((piece) => overlap(piece, span)).sort((one, next) => one.start - next.start)) {
    const end = Math.min(piece.end, span.end);
    if (piece.start > start) parts.push({ start, end: piece.start });
    if (end > start) parts.push({ start: Math.max(start, piece.start), end, piece });
    start = Math.max(start, end);
  }
  return start < span.end ? [...parts, { start, end: span.end }] : parts;
}

export function gaps(pieces: Piece[], span: Span): Span[] {
  return cut(pieces, span).filter(({ piece }) => !piece);
}

/** The pieces must leave no gap in `span`. */
export async function assemble(pieces: Piece[], span: Span): Promise<Bytes> {
  const parts = cut(pieces, span).map(async ({ start, end, piece }) => {
    if (!piece) throw new Error(`bytes ${start} to ${end} are not at hand`);
    const [from, to] = [start - piece.start, end - piece.start];
    if (!(piece.data instanceof Blob)) return piece.data.subarray(from, to);
    return new Uint8Array(await piece.data.slice(from, to).arrayBuffer().catch(lost));
  });
  return join(await Promise.all(parts));
}

function lost(error: unknown): never {
  const remedy = "load it again, and remove it first if that fails too";
  throw new OcellusError("io", `the browser has lost its copy of the model (${messageOf(error)}); ${remedy}`);
}

export function join(parts: Bytes[]): Bytes {
  if (parts.length === 1 && parts[0]) return parts[0];
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Hands bytes to the browser, which moves blobs to its disk when they are many. Gives nothing if it has no room. */
export async function asBlob(bytes: Bytes): Promise<Blob | undefined> {
  try {
    const blob = await new Response(bytes).blob();
    // A blob that found no room may fail only when it is read.
    await blob.slice(-1).arrayBuffer();
    return blob;
  } catch {
    return undefined;
  }
}
