/** Where a model's files come from, and how one version of a file is told from another. */

import { OcellusError } from "../error.js";
import type { Bytes, Span } from "./pieces.js";

/** What is known of one version of a file. */
export interface Stamp {
  size: number;
  etag: string | null;
  modified: string | null;
  /** Of a text file's content. */
  sha256: string | null;
  /** When this was found out, in milliseconds since 1970. */
  seen: number;
}

export type Validators = Pick<Stamp, "etag" | "modified">;

export interface Origin {
  /** Whether reading it tells nobody anything. */
  readonly isLocal: boolean;
  /** Null if there is no such file. It may give `known` back, if the validators show that to be still true. */
  describe(file: string, known?: Stamp | null): Promise<Stamp | null>;
  /** Fails with "changed" if the file is no longer the one that `stamp` describes. */
  read(file: string, stamp: Stamp, span: Span): Promise<Bytes>;
  /** Frees its temporary files, and says whether there were any. */
  makeRoom?(): Promise<boolean>;
  close?(): Promise<void>;
}

/** The loader refuses a longer text file, so no more of one is read. */
export const MAX_TEXT_BYTES = 128 << 20;

/** Such a file is read whole. A server may compress it, and then only its content tells its length. */
export function isText(file: string): boolean {
  return !/\.(safetensors|onnx)$/.test(file);
}

export async function hash(algorithm: "SHA-1" | "SHA-256", bytes: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest(algorithm, bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function sha256(bytes: Bytes): Promise<string> {
  return hash("SHA-256", bytes);
}

/** Undefined if they have no validator in common. */
export function validatorsAgree(one: Validators, other: Validators): boolean | undefined {
  if (one.etag && other.etag) return one.etag === other.etag;
  return one.modified && other.modified ? one.modified === other.modified : undefined;
}

/** A fine-tune has its base's size, so a size alone vouches only for a file that was first seen after `since`. */
export function isSame(known: Stamp | null, now: Stamp | null, since: number): boolean {
  if (!known || !now) return known === now;
  if (known.size !== now.size) return false;
  if (known.sha256 && now.sha256) return known.sha256 === now.sha256;
  return validatorsAgree(known, now) ?? known.seen >= since;
}

export function changed(what: string): OcellusError {
  return new OcellusError("changed", `${what} changed while it was being loaded; try again when it has settled`);
}
