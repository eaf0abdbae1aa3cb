/** The error that every call fails with. */

/** `code` names the kind of failure, such as "invalid_image" or "out_of_memory", and `message` gives the remedy. */
export class OcellusError extends Error {
  override readonly name = "OcellusError";

  constructor(
    readonly code: string,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** The failure of a worker that has trapped or could not start. */
export function crashed(cause: string): { code: string; message: string } {
  return { code: "crashed", message: `the worker stopped: ${cause}; the browser's console may say more` };
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof OcellusError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
