/** A file that goes with a question: what kind it is, and how it is shown. */

import { make } from "./dom.js";

export type Kind = "image" | "audio" | "video";

export interface Attachment {
  kind: Kind;
  file: File;
}

const SIGNATURES: [Kind, RegExp][] = [
  ["image", /^(.PNG|\xff\xd8\xff|GIF8|BM|II\*|MM.\*|RIFF....WEBP|....ftyp(avi|hei|mif))/s],
  ["audio", /^(RIFF....WAVE|ID3|fLaC|OggS|\xff[\xe0-\xff]|....ftypM4A)/s],
  ["video", /^(....ftyp|.E\xdf\xa3|RIFF....AVI)/s],
];

/** Undefined if it is none of the three. */
export async function kindOf(file: File): Promise<Kind | undefined> {
  const kind = await kindOfContainer(file);
  return kind === "video" && (await hasOnlySound(file)) ? "audio" : kind;
}

/** A voice recording in WebM or MP4 has the type of a video. */
function hasOnlySound(file: File): Promise<boolean> {
  const video = make("video", { src: URL.createObjectURL(file), preload: "metadata" });
  return new Promise<boolean>((resolve) => {
    video.addEventListener("loadedmetadata", () => resolve(video.videoWidth === 0));
    video.addEventListener("error", () => resolve(false));
  }).finally(() => URL.revokeObjectURL(video.src));
}

/** By the type that the browser gives it, or else by its first bytes. */
async function kindOfContainer(file: File): Promise<Kind | undefined> {
  const named = SIGNATURES.find(([kind]) => file.type.startsWith(`${kind}/`));
  if (named) return named[0];
  // A dropped folder cannot be read.
  const bytes = await file
    .slice(0, 12)
    .arrayBuffer()
    .catch(() => new ArrayBuffer(0));
  const start = String.fromCharCode(...new Uint8Array(bytes));
  return SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
}

/** Gives way to the file's name if the browser cannot show it; the runtime reads some formats that browsers do not. */
export function preview({ kind, file }: Attachment): HTMLElement {
  const src = URL.createObjectURL(file);
  const element =
    kind === "image"
      ? make("img", { src, alt: file.name })
      : make(kind, { src, controls: true, preload: "metadata", ariaLabel: file.name });
  element.addEventListener("error", () => {
    URL.revokeObjectURL(src);
    element.replaceWith(make("span", { className: "file" }, file.name));
  });
  return element;
}

/** Lets go of the files that are shown in `parent`, before it is emptied or removed. */
export function releasePreviews(parent: Element): void {
  for (const { src } of parent.querySelectorAll<HTMLImageElement>("[src^='blob:']")) URL.revokeObjectURL(src);
}
