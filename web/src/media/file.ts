/** Files, however a page holds them. */

import { handled } from "../abort.js";
import { is, shown } from "../arguments.js";
import { messageOf, OcellusError } from "../error.js";
import type { Origin } from "./turn.js";

const BASE64_URL = /^data:[^,]*;base64,/i;

/** Gives nothing for what is not a file. A download starts at once, since a `blob:` URL may be revoked after the call. */
export function takeFile(source: unknown, origin: Origin): Promise<Blob> | undefined {
  if (is(source, "Blob", "File")) return Promise.resolve(source);
  if (is(source, "ArrayBuffer", "Uint8Array")) {
    // A Blob takes no view of shared memory.
    const isShared = "buffer" in source && !is(source.buffer, "ArrayBuffer");
    return Promise.resolve(new Blob([(isShared ? source.slice() : source) as BlobPart]));
  }
  if (typeof source !== "string" && !is(source, "URL")) return undefined;
  const url = String(source);
  if (url.trim() === "") throw new OcellusError("invalid_request", `${origin.where} is empty; give a URL`);
  // Fetching it would need `data:` in the page's content security policy.
  if (BASE64_URL.test(url)) return Promise.resolve(fromBase64(url.replace(BASE64_URL, ""), origin));
  return handled(download(url, origin));
}

/** The whole file that an element plays. */
export function takeFileOf(element: HTMLMediaElement, origin: Origin): Promise<Blob> {
  const url = element.srcObject ? "" : element.src || element.currentSrc || element.querySelector("source")?.src;
  const file = url && takeFile(url, origin);
  if (file) return file;
  const remedy = "give it a src, or record its stream with MediaRecorder and give the Blob";
  throw new OcellusError("invalid_request", `${origin.where} is an element that plays no file; ${remedy}`);
}

export function fromBase64(data: string, { where }: Origin): Blob {
  try {
    const text = atob(data.includes("%") ? decodeURIComponent(data) : data);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return new Blob([bytes]);
  } catch {
    throw new OcellusError("invalid_request", `${where} is not valid base64; encode the whole file, and nothing else`);
  }
}

async function download(url: string, { where, signal }: Origin): Promise<Blob> {
  const failure = (cause: string) => new OcellusError("network", `cannot fetch ${shown(url)} for ${where}: ${cause}`);
  const broken = (error: unknown) => {
    throw failure(`${messageOf(error)}; check the URL, and that its server allows this origin`);
  };
  const response = await fetch(url, { signal }).catch(broken);
  if (!response.ok) throw failure(`the server answered ${response.status}; check the URL`);
  return response.blob().catch(broken);
}

export async function bytesOf(file: Blob): Promise<Uint8Array<ArrayBuffer>> {
  try {
    return new Uint8Array(await file.arrayBuffer());
  } catch (error) {
    throw new OcellusError("io", `cannot read a file: ${messageOf(error)}; pick it again`);
  }
}

/** The first bytes, a character for each, which tell the format. */
export async function headOf(file: Blob, count = 64): Promise<string> {
  return String.fromCharCode(...(await bytesOf(file.slice(0, count))));
}
