/** The limits on what the browser itself decodes, which the wasm module would see only afterwards. */

import { OcellusError } from "../error.js";
import type { Limits } from "../types.js";
import type { Origin } from "./turn.js";

export interface Size {
  width: number;
  height: number;
}

function check(value: number, name: keyof Limits, found: string, limits: Required<Limits>): void {
  if (value <= limits[name]) return;
  const remedy = "raise it with the option limits of load";
  throw new OcellusError("limit_exceeded", `${found}, over the limit ${name} of ${limits[name]}; ${remedy}`);
}

export function checkSize({ width, height }: Size, { where }: Origin, limits: Required<Limits>): void {
  check((width * height) / 1e6, "megapixels", `${where} is ${width}x${height}`, limits);
}

export function checkLength(
  seconds: number,
  name: "audio_seconds" | "video_seconds",
  { where }: Origin,
  limits: Required<Limits>,
): void {
  check(seconds, name, `${where} lasts ${seconds.toFixed(1)} seconds`, limits);
}

/** For a file that is read whole. */
export function checkBytes({ size }: Blob, { where }: Origin, limits: Required<Limits>): void {
  check(size / 1e6, "file_megabytes", `${where} has ${size} bytes`, limits);
}
