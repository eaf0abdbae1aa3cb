/** In the worker: media as the wasm module takes them, which is as files or as interleaved samples. */

import { messageOf, OcellusError } from "../error.js";
import type { Media } from "../protocol.js";
import { bytesOf } from "./file.js";

export async function encode(item: Media): Promise<Uint8Array | Float32Array> {
  if (Array.isArray(item)) return interleaved(item);
  return bytesOf(item instanceof Blob ? item : await asPng(item));
}

function interleaved(channels: Float32Array[]): Float32Array {
  const [first = new Float32Array()] = channels;
  if (channels.length === 1) return first;
  const samples = new Float32Array(first.length * channels.length);
  for (const [offset, channel] of channels.entries()) {
    channel.forEach((sample, at) => {
      samples[at * channels.length + offset] = sample;
    });
  }
  return samples;
}

/** Transparent pixels are laid on white, as those of a file are. */
async function asPng(bitmap: ImageBitmap): Promise<Blob> {
  const { width, height } = bitmap;
  try {
    const canvas = new OffscreenCanvas(width, height);
    const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
    if (!context) throw new Error("no canvas is that large");
    context.fillStyle = "white";
    context.fillRect(0, 0, width, height);
    context.drawImage(bitmap, 0, 0);
    return await canvas.convertToBlob();
  } catch (error) {
    const cause = messageOf(error);
    throw new OcellusError("invalid_image", `cannot read a picture of ${width}x${height} (${cause}); scale it down`);
  } finally {
    bitmap.close();
  }
}
