/** Pictures. A file that the wasm module can read goes to it unchanged, and so gives the same pixels as natively. */

import { handled } from "../abort.js";
import { is } from "../arguments.js";
import { messageOf, OcellusError } from "../error.js";
import { headOf, takeFile } from "./file.js";
import { bitmapOfVideo } from "./movie.js";
import { attach, type Origin, type Taken, wrongKind } from "./turn.js";

/** How PNG, JPEG, WebP, GIF, BMP and TIFF files begin. */
const OWN_FORMATS = /^(\x89PNG|\xff\xd8\xff|RIFF.{4}WEBP|GIF8|BM|II\*|MM.\*)/s;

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
export function takeImage(source: unknown, origin: Origin): Taken<number> {
  const file = takeFile(source, origin);
  if (file) return async (turn) => attach(turn, await readable(await file));
  if (!is(source, ...DRAWABLE)) throw wrongKind(origin, source, "an ImageBitmap, or an image, canvas or video element");
  const pixels = handled(snapshot(source, origin));
  return async (turn) => attach(turn, await pixels);
}

/** What the browser cannot decode either goes to the wasm module, whose refusal names the format. */
async function readable(file: Blob): Promise<Blob | ImageBitmap> {
  return OWN_FORMATS.test(await headOf(file)) ? file : createImageBitmap(file).catch(() => file);
}

async function bitmapOf(source: ImageBitmapSource): Promise<ImageBitmap> {
  if (is(source, "HTMLImageElement")) {
    if (!source.complete) {
      // A lazy image that is off the screen would never load.
      source.loading = "eager";
      await source.decode();
    }
    // The wasm module ignores a file's colour profile too.
    return createImageBitmap(source, { colorSpaceConversion: "none" });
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
