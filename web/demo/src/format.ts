/** Numbers, names and errors as the page words them. */

import type { Input, Precision } from "ocellus";

export const PRECISIONS: Record<Precision, string> = { none: "As published", q8: "8 bits", q4: "4 bits" };

export const INPUTS: Record<Input, string> = { text: "text", image: "pictures", audio: "sound", video: "video" };

export function size(bytes: number): string {
  return bytes < 999.5e6 ? `${Math.max(Math.round(bytes / 1e6), bytes && 1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

export function duration(milliseconds: number): string {
  return milliseconds < 999.5 ? `${Math.round(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

export function clock(seconds: number): string {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function inputList(inputs: readonly Input[]): string {
  return new Intl.ListFormat("en-GB").format(inputs.map((input) => INPUTS[input]));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
