/** The ways to hand over a sound: as a file, as an element, as samples, and in windows. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { assertEachFormAnswers, assertPartsRefused, assertRefused, generateWith, modelTest } from "./calls.js";
import { assertAgrees, GEMMA, mediaPaths, named, PICTURE_CASE, repoPath, requestFor } from "./cases.js";

const RATE = 16000;
const WAV_HEADER_BYTES = 44;
const SHORT = named(GEMMA, "gemma4-audio-short");
const MEDIUM = named(GEMMA, "gemma4-audio-medium");

/** The samples of a case's one sound, which is a plain 16-bit mono file. */
function samplesOf(recorded) {
  const data = readFileSync(repoPath(mediaPaths(recorded)[0])).subarray(WAV_HEADER_BYTES);
  return Array.from({ length: data.length / 2 }, (_, at) => data.readInt16LE(2 * at) / 32768);
}

/** Asks a case with these samples, and these further fields of their part, in place of its sound. */
function hear(page, recorded, samples, fields, options) {
  const askWith = ([request, samples, fields]) =>
    ask(withPart(request, { type: "audio", audio: Float32Array.from(samples), ...fields }));
  return page.evaluate(askWith, [requestFor(recorded, options), samples, fields]);
}

modelTest("audio: bad sounds are refused", SHORT, async (page) => {
  await assertPartsRefused(page, [
    ["invalid_audio", /audio file/, () => ({ type: "audio", audio: "/examples/cat.png" })],
    ["invalid_audio", /\w/, () => ({ type: "audio", audio: "/tests/fixtures/videos/pan.webm" })],
    ["invalid_request", /Float32Array/, () => ({ type: "audio", audio: new Blob(), sample_rate: 16000 })],
    ["invalid_request", /sample_rate/, () => ({ type: "audio", audio: new Float32Array(2) })],
    ["invalid_request", /whole number/, () => ({ type: "audio", audio: new Float32Array(2), sample_rate: Number.NaN })],
    ["invalid_request", /Int16Array/, () => ({ type: "audio", audio: new Int16Array(2) })],
    ["invalid_request", /plays no file/, () => ({ type: "audio", audio: new Audio() })],
    ["invalid_request", /base64/, () => ({ type: "input_audio", input_audio: { data: "*" } })],
    ["invalid_audio", /0 Hz/, () => ({ type: "audio", audio: new Float32Array(2), sample_rate: 0 })],
    ["invalid_audio", /no samples/, () => ({ type: "audio", audio: new Float32Array(), sample_rate: 16000 })],
    ["invalid_audio", /divide/, () => ({ type: "audio", audio: new Float32Array(2), sample_rate: 16000, channels: 0 })],
    ["invalid_audio", /divide/, () => ({ type: "audio", audio: new Float32Array(3), sample_rate: 16000, channels: 2 })],
    ["audio_too_long", /audio.window/, () => ({ type: "audio", audio: new Float32Array(960000), sample_rate: 16000 })],
  ]);
});

modelTest("audio: a file answers alike however it is held", SHORT, (page) =>
  assertEachFormAnswers(page, SHORT, {
    URL: (audio) => ({ type: "audio", audio }),
    input_audio: async (url) => ({ type: "input_audio", input_audio: { data: await base64Of(url), format: "wav" } }),
    element: async (url) => ({ type: "audio", audio: await elementOf("audio", url) }),
  }),
);

modelTest("audio: samples and an AudioBuffer answer as the file", SHORT, async (page) => {
  const answerTo = async (samples, fields) => (await hear(page, SHORT, samples, fields)).answer;
  const mono = samplesOf(SHORT);
  assertAgrees(await answerTo(mono, { sample_rate: RATE }), SHORT);
  const channels = [1, -1].map((sign) => mono.map((sample, at) => sample + (sign * (at % 3)) / 8));
  const stereo = mono.flatMap((_, at) => [channels[0][at], channels[1][at]]);
  assertAgrees(await answerTo(stereo, { sample_rate: RATE, channels: 2 }), SHORT);

  const askWithBuffer = ([request, channels, sampleRate]) => {
    const audio = new AudioBuffer({ length: channels[0].length, numberOfChannels: channels.length, sampleRate });
    for (const [index, channel] of channels.entries()) audio.copyToChannel(Float32Array.from(channel), index);
    return ask(withPart(request, { type: "audio", audio }));
  };
  assertAgrees((await page.evaluate(askWithBuffer, [requestFor(SHORT), channels, RATE])).answer, SHORT);

  const tripled = mono.flatMap((sample) => [sample, sample, sample]);
  const { prompt_token_ids } = await answerTo(tripled, { sample_rate: 3 * RATE });
  assert.deepEqual(prompt_token_ids, SHORT.expected.prompt_token_ids);
});

modelTest("audio: the browser decodes Opus", SHORT, async (page) => {
  const opus = () => ({ type: "audio", audio: "short.opus" });
  const { answer } = await generateWith(page, SHORT, opus, { max_new_tokens: 1 });
  assert.deepEqual(answer.prompt_token_ids, SHORT.expected.prompt_token_ids);

  // The codec is lossy, so the answer is not the recorded one. What reaches the worker must still be that sound.
  const decoded = await page.evaluate(async () => {
    const { takeAudio } = await import("/ocellus/media/audio.js");
    const turn = { media: [] };
    await takeAudio("short.opus", {}, {}, { audio_seconds: 60, file_megabytes: 1 })(turn);
    return [...turn.media[0][0]];
  });
  const original = samplesOf(SHORT);
  const dot = (one, other) => one.reduce((sum, sample, at) => sum + sample * (other[at] ?? 0), 0);
  const likeness = dot(original, decoded) / Math.sqrt(dot(original, original) * dot(decoded, decoded));
  assert.ok(likeness > 0.95, `the correlation is ${likeness}`);
});

modelTest("audio: windows answer as sounds of their own", MEDIUM, async (page) => {
  const samples = samplesOf(MEDIUM);
  const listen = (part, options) => hear(page, MEDIUM, part, { sample_rate: RATE }, { max_new_tokens: 4, ...options });
  const { answer, events, pieces } = await listen(samples, { audio_window: 1.5 });

  const spans = (windows) => windows.map(({ start, end }) => [start, end].map((time) => Math.round(time * RATE)));
  const [[, cut]] = spans(answer.windows);
  assert.ok(cut <= 1.5 * RATE, `the cut is at sample ${cut}`);
  assert.deepEqual(spans(answer.windows).flat(), [0, cut, cut, samples.length]);
  assert.deepEqual(spans(events.filter(({ type }) => type === "window")), spans(answer.windows));
  assert.equal(answer.text, answer.windows.map(({ text }) => text).join("\n"));
  assert.equal(pieces.join(""), answer.text);
  for (const [index, span] of spans(answer.windows).entries()) {
    const alone = await listen(samples.slice(...span));
    for (const field of ["prompt_token_ids", "token_ids", "text"]) {
      assert.deepEqual(answer.windows[index][field], alone.answer[field], `${field} of window ${index}`);
    }
  }
});

modelTest("error: a sound for a model that only sees", PICTURE_CASE, async (page) => {
  assert.match(await assertRefused(page, "unsupported_input", requestFor(SHORT)), /Gemma 4/);
});
