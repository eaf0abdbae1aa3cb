/** Pictures. A file that the wasm module can read goes to it unchanged, and so gives the same pixels as natively. */

import { handled } from "../abort.js";
import { is } from "../arguments.js";
import { messageOf, OcellusError } from "../error.js";
import type { Limits } from "../types.js";
import { headOf, takeFile } from "./file.js";
import { checkBytes, checkSize, type Size } from "./limits.js";
import { bitmapOfVideo } from "./movie.js";
import { attach, type Origin, type Taken, wrongKind } from "./turn.js";

/** How PNG, JPEG, WebP, GIF, BMP and TIFF files begin. */
const OWN_FORMATS = /^(\x89PNG|\xff\xd8\xff|RIFF.{4}WEBP|GIF8|BM|II\*|MM.\*)/s;

/** The wasm module ignores a file's colour profile too. */
const AS_STORED: ImageBitmapOptions = { colorSpaceConversion: "none" };

/** How far into a HEIC or AVIF file its sizes are looked for. */
const SIZES_WITHIN = 16384;

const DRAWABLE = [
  "ImageBitmap",
  "ImageData",
  "HTMLImageElement",
  "HTMLCanvasElement",
  "OffscreenCanvas",
  "HTMLVideoElement",
  "VideoFrame",
] as const;

/** Gives the picture's index among the media. */
export function takeImage(source: unknown, origin: Origin, limits: Required<Limits>): Taken<number> {
  const file = takeFile(source, origin);
  if (file) return async (turn) => attach(turn, await readable(await file, origin, limits));
  if (!is(source, ...DRAWABLE)) throw wrongKind(origin, source, "an ImageBitmap, or an image, canvas or video element");
  const pixels = handled(snapshot(source, origin).then((bitmap) => admitted(bitmap, origin, limits)));
  return async (turn) => attach(turn, await pixels);
}

/** What the browser cannot decode either goes to the wasm module, whose refusal names the format. */
async function readable(file: Blob, origin: Origin, limits: Required<Limits>): Promise<Blob | ImageBitmap> {
  checkBytes(file, origin, limits);
  if (OWN_FORMATS.test(await headOf(file))) return file;
  for (const size of statedSizes(await headOf(file, SIZES_WITHIN))) checkSize(size, origin, limits);
  const bitmap = await createImageBitmap(file, AS_STORED).catch(() => undefined);
  return bitmap ? admitted(bitmap, origin, limits) : file;
}

/** Those in the `ispe` boxes of a HEIC or AVIF file: the picture's, and its tiles'. */
function statedSizes(head: string): Size[] {
  const number = (bytes = "") => [...bytes].reduce((sum, byte) => sum * 256 + byte.charCodeAt(0), 0);
  const boxes = head.startsWith("ftyp", 4) ? head.matchAll(/ispe.{4}(.{4})(.{4})/gs) : [];
  return [...boxes].map(([, width, height]) => ({ width: number(width), height: number(height) }));
}

function admitted(bitmap: ImageBitmap, origin: Origin, limits: Required<Limits>): ImageBitmap {
  try {
    checkSize(bitmap, origin, limits);
    return bitmap;
  } catch (error) {
    bitmap.close();
    throw error;
  }
}

async function bitmapOf(source: ImageBitmapSource): Promise<ImageBitmap> {
  if (is(source, "HTMLImageElement")) {
    if (!source.complete) {
      // A lazy image that is off the screen would never load.
      source.loading = "eager";
      await source.decode();
    }
    return createImageBitmap(source, AS_STORED);
  }
  return is(source, "HTMLVideoElement") ? bitmapOfVideo(source) : createImageBitmap(source);
}

async function snapshot(source: ImageBitmapSource, { where }: Origin): Promise<ImageBitmap> {
  let bitmap: ImageBitmap;
  try {
    bitmap = await bitmapOf(source);
  } catch (error) {
    const remedy = "give one that has loaded, is not closed and has a size";
    throw new OcellusError("invalid_image", `${where} has no picture (${messageOf(error)}); ${remedy}`);
  }
  try {
    return structuredClone(bitmap, { transfer: [bitmap] });
  } catch {
    bitmap.close();
    const remedy = 'load it with crossorigin="anonymous" from a server that allows this origin';
    throw new OcellusError("invalid_image", `${where} shows another origin's picture, which cannot be read; ${remedy}`);
  }
}
