/** The ways to hand over a sound: as a file, as samples, and in windows. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { assertFails, assertRefused, load } from "./calls.js";
import { assertAgrees, GEMMA, mediaPaths, named, PHI_MULTIMODAL, repoPath, requestFor } from "./cases.js";
import { browserTest } from "./harness.js";

const RATE = 16000;
const WAV_HEADER_BYTES = 44;
const SHORT = named(GEMMA, "gemma4-audio-short");
const MEDIUM = named(GEMMA, "gemma4-audio-medium");

/** The samples of a case's one sound, which is a plain 16-bit mono file. */
function samplesOf(recorded) {
  const data = readFileSync(repoPath(mediaPaths(recorded)[0])).subarray(WAV_HEADER_BYTES);
  return Array.from({ length: data.length / 2 }, (_, at) => data.readInt16LE(2 * at) / 32768);
}

/** The request of a case whose first part is its sound, with further fields of that part and further options. */
function changed(recorded, fields, options = {}) {
  const request = requestFor(recorded);
  Object.assign(request.messages[0].content[0], fields);
  Object.assign(request.options, options);
  return request;
}

async function hear([request, samples]) {
  const events = [];
  const answer = await client.generate(request, [Float32Array.from(samples)], (event) => events.push(event));
  return { answer, events };
}

async function assertSamplesAnswerAsTheFile(page) {
  const ask = async (fields, samples) => (await page.evaluate(hear, [changed(SHORT, fields), samples])).answer;
  const mono = samplesOf(SHORT);
  assertAgrees(await ask({ sample_rate: RATE }, mono), SHORT);
  const stereo = mono.flatMap((sample, at) => [sample + (at % 3) / 8, sample - (at % 3) / 8]);
  assertAgrees(await ask({ sample_rate: RATE, channels: 2 }, stereo), SHORT);

  const tripled = mono.flatMap((sample) => [sample, sample, sample]);
  const { prompt_token_ids } = await ask({ sample_rate: 3 * RATE }, tripled);
  assert.deepEqual(prompt_token_ids, SHORT.expected.prompt_token_ids);
}

async function assertWindowsAnswerAsSoundsOfTheirOwn(page) {
  const samples = samplesOf(MEDIUM);
  const request = (options) => changed(MEDIUM, { sample_rate: RATE }, { max_new_tokens: 4, ...options });
  const { answer, events } = await page.evaluate(hear, [request({ audio_window: 1.5 }), samples]);

  const spans = (windows) => windows.map(({ start, end }) => [start, end].map((time) => Math.round(time * RATE)));
  const [[, cut]] = spans(answer.windows);
  assert.ok(cut <= 1.5 * RATE, `the cut is at sample ${cut}`);
  assert.deepEqual(spans(answer.windows).flat(), [0, cut, cut, samples.length]);
  assert.deepEqual(spans(events.filter(({ type }) => type === "window")), spans(answer.windows));
  assert.equal(answer.text, answer.windows.map(({ text }) => text).join("\n"));
  for (const [index, span] of spans(answer.windows).entries()) {
    const alone = await page.evaluate(hear, [request(), samples.slice(...span)]);
    for (const field of ["prompt_token_ids", "token_ids", "text"]) {
      assert.deepEqual(answer.windows[index][field], alone.answer[field], `${field} of window ${index}`);
    }
  }
}

async function assertBadSoundsAreRefused(page) {
  await assertRefused(page, "invalid_audio", requestFor(SHORT), ["examples/cat.png"]);
  await assertRefused(page, "invalid_request", changed(SHORT, { sample_rate: RATE }), mediaPaths(SHORT));
  const refused = [
    ["invalid_request", {}, [0, 0]],
    ["invalid_audio", { sample_rate: 0 }, [0, 0]],
    ["invalid_audio", { sample_rate: RATE }, []],
    ["invalid_audio", { sample_rate: RATE, channels: 0 }, [0, 0]],
    ["invalid_audio", { sample_rate: RATE, channels: 2 }, [0, 0, 0]],
  ];
  for (const [code, fields, samples] of refused) await assertFails(page, code, hear, [changed(SHORT, fields), samples]);

  const silence = ([request, count]) => client.generate(request, [new Float32Array(count)]);
  const minute = [changed(SHORT, { sample_rate: RATE }), 60 * RATE];
  assert.match(await assertFails(page, "audio_too_long", silence, minute), /audio.window/);
}

browserTest("audio: bad sounds are refused, and then samples and windows are answered", async (page) => {
  await load(page, SHORT);
  await assertBadSoundsAreRefused(page);
  await assertSamplesAnswerAsTheFile(page);
  await assertWindowsAnswerAsSoundsOfTheirOwn(page);
});

browserTest("error: a sound for a model that only sees", async (page) => {
  await load(page, named(PHI_MULTIMODAL, "phi3-v-text"));
  assert.match(await assertRefused(page, "unsupported_input", requestFor(SHORT), mediaPaths(SHORT)), /Gemma 4/);
});
