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

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof OcellusError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
