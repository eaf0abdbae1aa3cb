/** The error that every call fails with. */

/** `code` is the runtime's own, such as "no_device" or "invalid_image", or else "no_model", "closed" or "crashed". */
export class OcellusError extends Error {
  override readonly name = "OcellusError";

  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof OcellusError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
