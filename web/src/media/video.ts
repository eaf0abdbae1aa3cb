/** Videos. The model says which frames it will look at, and the browser decodes only those. */

import { is } from "../arguments.js";
import { messageOf, OcellusError } from "../error.js";
import type { RequestPart } from "../protocol.js";
import type { Limits } from "../types.js";
import { openAnimation } from "./animation.js";
import { headOf, takeFile, takeFileOf } from "./file.js";
import { takeImage } from "./image.js";
import { checkBytes, checkLength, checkSize } from "./limits.js";
import { openMovie } from "./movie.js";
import { attach, inOrder, type Origin, type Taken, type Turn, wrongKind } from "./turn.js";

/** The most pixels in all the sampled frames of a video, which are held at once. It admits 32 frames of 1080p. */
const MAX_PIXELS = 1 << 26;

/** A video file in one of the browser's decoders. */
export interface Frames {
  width: number;
  height: number;
  count: number;
  fps: number;
  at(index: number): Promise<ImageBitmap>;
}

export function takeVideo(
  source: unknown,
  fps: number | undefined,
  origin: Origin,
  limits: Required<Limits>,
): Taken<RequestPart> {
  if (Array.isArray(source)) {
    const take = (frame: unknown, index: number) =>
      takeImage(frame, { ...origin, where: `${origin.where}[${index}]` }, limits);
    const frames = inOrder(Array.from(source, take));
    return async (turn) => ({ type: "video", frames: await frames(turn), fps });
  }
  if (fps !== undefined) {
    const remedy = "give fps here only with a list of frames; the option fps sets how many are taken";
    throw new OcellusError("invalid_request", `${origin.where} has its own rate; ${remedy}`);
  }
  const file = is(source, "HTMLVideoElement") ? takeFileOf(source, origin) : takeFile(source, origin);
  if (!file) throw wrongKind(origin, source, "a video element, or a list of frames");
  return async (turn) => decode(await file, origin, turn, limits);
}

async function decode(file: Blob, origin: Origin, turn: Turn, limits: Required<Limits>): Promise<RequestPart> {
  const { where } = origin;
  const closing = new AbortController();
  try {
    const head = await headOf(file);
    const isGif = head.startsWith("GIF8");
    if (isGif) {
      const side = (at: number) => head.charCodeAt(at) | (head.charCodeAt(at + 1) << 8);
      checkBytes(file, origin, limits);
      checkSize({ width: side(6), height: side(8) }, origin, limits);
    }
    turn.signal.throwIfAborted();
    const video = await (isGif ? openAnimation : openMovie)(file, AbortSignal.any([turn.signal, closing.signal]));
    checkSize(video, origin, limits);
    checkLength(video.count / video.fps, "video_seconds", origin, limits);
    return await sample(video, turn);
  } catch (error) {
    if (error instanceof OcellusError) throw error;
    const remedy = "give an MP4 or WebM file that it plays, or a list of frames";
    throw new OcellusError("invalid_image", `this browser cannot decode ${where} (${messageOf(error)}); ${remedy}`);
  } finally {
    closing.abort();
  }
}

/** The frames that are not sampled keep their places as empty files, so that the others keep their times. */
async function sample(video: Frames, turn: Turn): Promise<RequestPart> {
  const wanted = [...new Set([0, ...(await turn.sampledFrames(video.count, video.fps))])];
  const frames = new Array<number>(video.count).fill(attach(turn, new Blob()));
  let size: [number, number] | undefined;
  for (const [done, index] of wanted.entries()) {
    turn.signal.throwIfAborted();
    const frame = await video.at(index);
    size ??= sizeFor(frame, wanted.length, turn);
    frames[index] = attach(turn, await resized(frame, size));
    turn.report({ type: "progress", stage: "frames", done: done + 1, total: wanted.length });
  }
  return { type: "video", frames, fps: video.fps };
}

function sizeFor({ width, height }: ImageBitmap, count: number, turn: Turn): [number, number] {
  const scale = Math.sqrt(MAX_PIXELS / (count * width * height));
  if (scale >= 1) return [width, height];
  const size: [number, number] = [Math.ceil(width * scale), Math.ceil(height * scale)];
  turn.report({ type: "note", text: `the ${count} frames of a video were scaled to ${size.join("x")} to save memory` });
  return size;
}

/** A recording's size can also change midway. */
async function resized(frame: ImageBitmap, [resizeWidth, resizeHeight]: [number, number]): Promise<ImageBitmap> {
  if (frame.width === resizeWidth && frame.height === resizeHeight) return frame;
  return createImageBitmap(frame, { resizeWidth, resizeHeight, resizeQuality: "high" }).finally(() => frame.close());
}
