/** Waiting that a signal can cut short. */

import { OcellusError } from "./error.js";

/** Settles as `work` does, unless `signal` aborts first. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(aborted(signal?.reason));
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

export function aborted(cause?: unknown): OcellusError {
  return new OcellusError("aborted", "the call was aborted by its signal", { cause });
}

/** For a promise that is awaited later or never, so that its failure is not reported as unhandled meanwhile. */
export function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
