/** Sounds. A file that the wasm module is sure to read goes to it unchanged, and the browser decodes the others. */

import { is } from "../arguments.js";
import { OcellusError } from "../error.js";
import type { RequestPart } from "../protocol.js";
import type { Limits } from "../types.js";
import { bytesOf, headOf, takeFile, takeFileOf } from "./file.js";
import { checkBytes, checkLength } from "./limits.js";
import { attach, type Origin, type Taken, wrongKind } from "./turn.js";

/** How WAV, FLAC, MP3 and Ogg Vorbis files begin. M4A is not among them, since it may hold HE-AAC or Opus. */
const OWN_FORMATS = /^(RIFF.{4}WAVE|fLaC|ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|OggS.*vorbis)/s;

/** The browser's decoder resamples, and every model listens at this rate. */
const DECODED_RATE = 16000;

/** A hidden tab may put off loading an element. */
const HEADER_PATIENCE_MS = 1000;

interface Layout {
  sample_rate?: number;
  channels?: number;
}

export function takeAudio(
  source: unknown,
  layout: Layout,
  origin: Origin,
  limits: Required<Limits>,
): Taken<RequestPart> {
  if (is(source, "Float32Array")) {
    const samples = source.slice();
    return async (turn) => ({ type: "audio", index: attach(turn, [samples]), ...layout });
  }
  if (layout.sample_rate !== undefined || layout.channels !== undefined) {
    const remedy = "give sample_rate and channels only with a Float32Array";
    throw new OcellusError("invalid_request", `${origin.where} has its own rate and channels; ${remedy}`);
  }
  if (is(source, "AudioBuffer")) {
    checkLength(source.duration, "audio_seconds", origin, limits);
    return takeBuffer(source);
  }
  const file = is(source, "HTMLAudioElement", "HTMLVideoElement")
    ? takeFileOf(source, origin)
    : takeFile(source, origin);
  if (!file) throw wrongKind(origin, source, "an AudioBuffer, a Float32Array, or an audio or video element");
  return async (turn) => {
    checkBytes(await file, origin, limits);
    const decoded = await decodedByBrowser(await file, origin, limits);
    return decoded ? takeBuffer(decoded)(turn) : { type: "audio", index: attach(turn, await file) };
  };
}

function takeBuffer(buffer: AudioBuffer): Taken<RequestPart> {
  const channels = Array.from({ length: buffer.numberOfChannels }, (_, at) => buffer.getChannelData(at).slice());
  const layout = { sample_rate: Math.round(buffer.sampleRate), channels: channels.length };
  return async (turn) => ({ type: "audio", index: attach(turn, channels), ...layout });
}

/** What the browser cannot decode is left to the wasm module, which reads it or names its format. */
async function decodedByBrowser(
  file: Blob,
  origin: Origin,
  limits: Required<Limits>,
): Promise<AudioBuffer | undefined> {
  if (typeof OfflineAudioContext === "undefined" || OWN_FORMATS.test(await headOf(file))) return undefined;
  checkLength(await statedSeconds(file), "audio_seconds", origin, limits);
  const { buffer } = await bytesOf(file);
  return new OfflineAudioContext(1, 1, DECODED_RATE).decodeAudioData(buffer).catch(() => undefined);
}

/** Whole seconds, since a codec pads its end. It is 0 for a file that states no length, such as a live recording. */
async function statedSeconds(file: Blob): Promise<number> {
  const [audio, src] = [new Audio(), URL.createObjectURL(file)];
  await new Promise((resolve) => {
    Object.assign(audio, { preload: "metadata", onloadedmetadata: resolve, onerror: resolve, src });
    setTimeout(resolve, HEADER_PATIENCE_MS);
  });
  const { duration } = audio;
  audio.removeAttribute("src");
  audio.load();
  URL.revokeObjectURL(src);
  return Number.isFinite(duration) ? Math.floor(duration) : 0;
}
