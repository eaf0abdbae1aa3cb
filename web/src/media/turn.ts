/** Media are taken when a call is made, while they are what the caller meant, and decoded when its turn comes. */

import { shown } from "../arguments.js";
import { OcellusError } from "../error.js";
import type { Media } from "../protocol.js";
import type { GenerateEvent } from "../types.js";

/** Where in the messages something was given, for errors, and the signal that ends its call. */
export interface Origin {
  where: string;
  signal: AbortSignal;
}

/** A call that has come to the front of the queue. */
export interface Turn {
  /** What its parts index. */
  media: Media[];
  signal: AbortSignal;
  report(event: GenerateEvent): void;
  /** The frames that the model would look at, of a video with so many at this rate. */
  sampledFrames(count: number, fps: number): Promise<number[]>;
}

export type Taken<T> = (turn: Turn) => Promise<T>;

/** Gives the index by which a part names it. */
export function attach(turn: Turn, item: Media): number {
  return turn.media.push(item) - 1;
}

/** One at a time, so that only one decoder is at work. */
export function inOrder<T>(all: Taken<T>[]): Taken<T[]> {
  return async (turn) => {
    const results = [];
    for (const taken of all) {
      turn.signal.throwIfAborted();
      results.push(await taken(turn));
    }
    return results;
  };
}

export function wrongKind({ where }: Origin, value: unknown, kinds: string): OcellusError {
  return new OcellusError("invalid_request", `${where} is ${shown(value)}; give a Blob, bytes, a URL, ${kinds}`);
}
