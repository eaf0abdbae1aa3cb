/** Opening the camera or the microphone, and recording either. */

import { clock, messageOf } from "./format.js";

export interface Recording {
  finish(): Promise<File>;
}

/** Fails with a sentence for the visitor. */
export async function openDevice(device: "camera" | "microphone"): Promise<MediaStream> {
  const wanted = device === "camera" ? { video: { facingMode: "environment", width: 1280 } } : { audio: true };
  try {
    return await navigator.mediaDevices.getUserMedia(wanted);
  } catch (error) {
    const name = error instanceof DOMException ? error.name : "";
    if (name === "NotFoundError") throw new Error(`No ${device} was found.`);
    if (name !== "NotAllowedError") throw new Error(`The ${device} could not be opened: ${messageOf(error)}`);
    throw new Error(`This page may not use the ${device}. Allow it in the browser's settings for this site.`);
  }
}

export function closeDevice(stream: MediaStream): void {
  for (const track of stream.getTracks()) track.stop();
}

/** `onTime` gets the length so far, at once and then each second. */
export function record(stream: MediaStream, name: string, onTime: (time: string) => void): Recording {
  const recorder = new MediaRecorder(stream);
  const chunks: Blob[] = [];
  const started = performance.now();
  const tick = () => onTime(clock(Math.round((performance.now() - started) / 1000)));
  const timer = setInterval(tick, 1000);
  const stopped = new Promise((resolve) => recorder.addEventListener("stop", resolve));
  recorder.addEventListener("dataavailable", ({ data }) => chunks.push(data));
  recorder.start();
  tick();
  return {
    async finish() {
      clearInterval(timer);
      recorder.stop();
      await stopped;
      return new File(chunks, name, { type: chunks[0]?.type });
    },
  };
}
