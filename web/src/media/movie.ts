/** The frames of a video file, by seeking in an element of our own. */

import { abortable } from "../abort.js";
import type { Frames } from "./video.js";

/** For a browser that does not say how long a frame lasts. */
const ASSUMED_FPS = 30;
const MAX_FPS = 240;
const PAST_ANY_END = 1e9;
const FRAME_PATIENCE_MS = 1000;

/** In seconds. The length is 0 if the browser does not say. */
interface Shown {
  start: number;
  length: number;
}

/** The file stays open until `closing` aborts. Its frames are taken to be evenly spaced. */
export async function openMovie(file: Blob, closing: AbortSignal): Promise<Frames> {
  if (typeof document === "undefined") throw new Error("only a page can, not a worker");
  const video = document.createElement("video");
  const url = URL.createObjectURL(file);
  closing.addEventListener("abort", () => {
    video.removeAttribute("src");
    video.load();
    URL.revokeObjectURL(url);
  });
  const event = (name: "onloadeddata" | "onseeked") => {
    const fired = new Promise((resolve, reject) => {
      const fail = () => reject(new Error(video.error?.message || "it is damaged or of another format"));
      if (video.error) fail();
      Object.assign(video, { [name]: resolve, onerror: fail });
    });
    return abortable(fired, closing);
  };
  const seek = async (seconds: number) => {
    const before = shownFrame(video);
    video.currentTime = seconds;
    await event("onseeked");
    return frameAfterSeek(video, before, seconds);
  };

  Object.assign(video, { muted: true, playsInline: true, preload: "auto", src: url });
  await event("onloadeddata");
  if (video.videoWidth === 0) throw new Error("it has no video track that can be played");

  const first = await frameAfterSeek(video, undefined, 0);
  // A recording states no duration until its end has been read, and a sound track can outlast the pictures.
  const last = await seek(PAST_ANY_END);
  const [start, end] = [first?.start ?? 0, last?.length ? last.start + last.length : video.duration];
  const seconds = end - start;
  if (!(seconds > 0 && Number.isFinite(seconds))) throw new Error(`its length is ${seconds} seconds`);
  const middle = await seek(start + seconds / 2);

  const lengths = [first, middle, last].map((frame) => frame?.length || 1 / ASSUMED_FPS);
  const [, typical = 0] = lengths.sort((one, other) => one - other);
  const count = Math.max(1, Math.round(seconds / Math.max(typical, 1 / MAX_FPS)));
  return {
    width: video.videoWidth,
    height: video.videoHeight,
    count,
    fps: rateOf(count, seconds),
    async at(index) {
      await seek(start + ((index + 0.5) * seconds) / count);
      return bitmapOfVideo(video);
    },
  };
}

/** WebM rounds times to milliseconds, which would make 12 frames a second 12.003. */
function rateOf(count: number, seconds: number): number {
  const [whole, milliseconds] = [Math.round(count / seconds), 1000 * seconds];
  const isRounded = Math.abs(milliseconds - Math.round(milliseconds)) < 1e-6;
  return isRounded && Math.abs((1000 * count) / whole - milliseconds) < 2 ? whole : count / seconds;
}

/** An element that has loaded but never been shown may decode no frame until one is asked for. */
export async function bitmapOfVideo(video: HTMLVideoElement): Promise<ImageBitmap> {
  for (const deadline = performance.now() + FRAME_PATIENCE_MS; ; await pause()) {
    try {
      return await createImageBitmap(video);
    } catch (error) {
      if (video.videoWidth === 0 || performance.now() > deadline) throw error;
      video.requestVideoFrameCallback?.(() => {});
    }
  }
}

function pause(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, 2));
}

/** An element can still show the old frame when it says that it has sought. */
async function frameAfterSeek(
  video: HTMLVideoElement,
  before: Shown | undefined,
  seconds: number,
): Promise<Shown | undefined> {
  if (typeof VideoFrame === "undefined") return undefined;
  for (const deadline = performance.now() + FRAME_PATIENCE_MS; ; ) {
    const shown = shownFrame(video);
    const isNew = shown && shown.start !== before?.start;
    const isDue = shown && shown.start <= seconds && seconds < shown.start + shown.length;
    if (isNew || isDue || performance.now() > deadline) return shown;
    await pause();
  }
}

function shownFrame(video: HTMLVideoElement): Shown | undefined {
  try {
    const frame = new VideoFrame(video);
    const { timestamp, duration } = frame;
    frame.close();
    return { start: timestamp / 1e6, length: (duration ?? 0) / 1e6 };
  } catch {
    return undefined;
  }
}
