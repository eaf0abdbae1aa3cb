/** Requests that survive a bad connection. They send no header that would need a CORS preflight. */

import { hasCode, messageOf, OcellusError } from "../error.js";
import type { Validators } from "./origin.js";
import type { Bytes, Span } from "./pieces.js";

/** The pause before each further attempt, and how long a server may be silent. Tests shorten them. */
export const patience = { pausesMs: [250, 1000, 4000], silenceMs: 60_000 };

export function networkError(url: string, cause: string): OcellusError {
  return new OcellusError("network", `cannot fetch ${url}: ${cause}; check the connection and try again`);
}

export async function retried<T>(attempt: () => Promise<T>): Promise<T> {
  for (const pause of patience.pausesMs) {
    try {
      return await attempt();
    } catch (error) {
      if (!hasCode(error, "network", "rate_limited")) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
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
      // A browser does not say whether the network or the cross-origin rules stopped a request.
      const cause = `${messageOf(error)} (the server must allow this origin)`;
      throw networkError(url, silence.signal.aborted ? "the server did not answer" : cause);
    })
    .finally(() => clearTimeout(timer));
  if (response.status < 500 && response.status !== 408 && response.status !== 429) return response;
  discard(response);
  if (response.status !== 429) throw networkError(url, `the server answered ${response.status}`);
  throw new OcellusError("rate_limited", `the server is limiting the rate of requests for ${url}; wait a few minutes`);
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
