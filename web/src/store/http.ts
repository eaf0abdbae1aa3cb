/** Requests that survive a bad connection. They send no header that would need a CORS preflight. */

import { hasCode, messageOf, OcellusError } from "../error.js";
import type { Validators } from "./origin.js";
import type { Bytes, Span } from "./pieces.js";

/** The pause before each further attempt, and how long a server may be silent. Tests shorten them. */
export const patience = { pausesMs: [250, 1000, 4000], silenceMs: 60_000 };

/** A server that asks for a longer pause is reported in place of being waited for. */
const LONGEST_PAUSE_MS = 30_000;

/** A failure that may pass, after the pause that the server asked for. */
class Busy extends OcellusError {
  constructor(
    { code, message }: OcellusError,
    readonly pauseMs: number,
  ) {
    super(code, message);
  }
}

export function networkError(url: string, cause: string): OcellusError {
  return new OcellusError("network", `cannot fetch ${url}: ${cause}; check the connection and try again`);
}

export async function retried<T>(attempt: () => Promise<T>): Promise<T> {
  for (const pause of patience.pausesMs) {
    try {
      return await attempt();
    } catch (error) {
      const asked = error instanceof Busy ? error.pauseMs : 0;
      if (!hasCode(error, "network", "rate_limited") || asked > LONGEST_PAUSE_MS) throw error;
      await new Promise((resolve) => setTimeout(resolve, Math.max(pause, asked)));
    }
  }
  return attempt();
}

/** Throws for a failure that may pass. The HTTP cache is left out: it could answer with an old revision. */
export async function request(url: string, span?: Span, method = "GET"): Promise<Response> {
  const headers: HeadersInit = span ? { Range: `bytes=${span.start}-${span.end - 1}` } : {};
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), patience.silenceMs);
  const response = await fetch(url, { method, headers, cache: "no-store", signal: silence.signal })
    .catch((error) => {
      // A browser does not say whether the network, a redirect or the cross-origin rules stopped a request.
      const cause = `${messageOf(error)} (the server, and any that it redirects to, must allow this origin)`;
      throw networkError(url, silence.signal.aborted ? "the server did not answer" : cause);
    })
    .finally(() => clearTimeout(timer));
  if (response.status < 500 && response.status !== 408 && response.status !== 429) return response;
  discard(response);
  const pauseMs = askedPauseMs(response);
  if (response.status !== 429) throw new Busy(networkError(url, `the server answered ${response.status}`), pauseMs);
  const wait = pauseMs > LONGEST_PAUSE_MS ? `${Math.ceil(pauseMs / 1000)} seconds` : "a few minutes";
  const message = `the server is limiting the rate of requests for ${url}; wait ${wait}`;
  throw new Busy(new OcellusError("rate_limited", message), pauseMs);
}

/** By `Retry-After`, in seconds or as a date, or by the hub's `RateLimit`. Another origin must expose them. */
function askedPauseMs({ headers }: Response): number {
  const asked = headers.get("Retry-After") ?? /;\s*r=0;\s*t=(\d+)/.exec(headers.get("RateLimit") ?? "")?.[1] ?? "";
  if (/^\d+$/.test(asked)) return Number(asked) * 1000;
  return Date.parse(asked) - (Date.parse(headers.get("Date") ?? "") || Date.now()) || 0;
}

export function isPage({ ok, headers }: Response): boolean {
  return ok && Boolean(headers.get("Content-Type")?.startsWith("text/html"));
}

/** `request`, for a hub. That has no pages among a model's files, so one comes from something in between. */
export async function requestFile(url: string, span?: Span): Promise<Response> {
  const response = await request(url, span);
  if (!isPage(response)) return response;
  discard(response);
  throw networkError(url, "the server sent a web page in place of the file, as a network's sign-in does");
}

/** Frees the connection of a response that will not be read. */
export function discard(response: Response): void {
  response.body?.cancel().catch(() => {});
}

/** Leaving the loop ends the download. */
export async function* chunksOf(url: string, response: Response): AsyncGenerator<Bytes, undefined> {
  const reader = response.body?.getReader();
  let timer: number | undefined;
  try {
    while (reader) {
      const silence = new Promise<never>((_, reject) => {
        timer = setTimeout(() => reject(new Error("the server fell silent")), patience.silenceMs);
      });
      const { done, value } = await Promise.race([reader.read(), silence]).finally(() => clearTimeout(timer));
      if (done) return;
      yield value;
    }
  } catch (error) {
    throw networkError(url, messageOf(error));
  } finally {
    reader?.cancel().catch(() => {});
  }
}

/** Another origin shows `Last-Modified` always, and `ETag` only if it exposes that. Compression marks a tag as weak. */
export function validatorsOf({ headers }: Response): Validators {
  return { etag: headers.get("ETag")?.replace(/^W\//, "") ?? null, modified: headers.get("Last-Modified") };
}

/** Where a response's body starts in its file, and the file's size, as far as the headers can be seen. */
export function placeOf({ status, headers }: Response): { start?: number; size?: number } {
  const number = (text?: string | null) => (text && /^\d+$/.test(text) ? Number(text) : undefined);
  if (status === 200) return { start: 0, size: number(headers.get("Content-Length")) };
  const [, start, size] = /^bytes (\d+)-\d+\/(.+)$/.exec(headers.get("Content-Range") ?? "") ?? [];
  return { start: number(start), size: number(size) };
}
