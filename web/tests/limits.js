/** The `limits` of a load, lowered and raised. */

import assert from "node:assert/strict";
import { assertFails, assertPartsRefused, assertRefused, generate, modelTest } from "./calls.js";
import { GEMMA, modelUrl, named } from "./cases.js";

const CASE = named(GEMMA, "gemma4-audio-short");
const LOWERED = {
  megapixels: 1,
  audio_seconds: 2,
  video_seconds: 1,
  media_count: 2,
  file_megabytes: 1,
  decoded_megabytes: 5,
  request_megabytes: 1,
  context: 60,
};
const RAISED = { megapixels: 400, video_seconds: 100_000, media_count: 1001, beams: 70, schema_depth: 256 };

function saying(content, options) {
  return { messages: [{ role: "user", content }], options: { max_new_tokens: 2, min_new_tokens: 2, ...options } };
}

/** Runs in the tab. */
function askWithNestedArrays(levels) {
  const text = `${'{"type":"array","items":'.repeat(levels - 1)}{}${"}".repeat(levels - 1)}`;
  return model.generate("Hello", { max_new_tokens: 1, json_schema: JSON.parse(text) });
}

/** Runs in the tab. */
function askWithProperties(count) {
  const required = Array.from({ length: count }, (_, at) => `p${at}`);
  return model.generate("Hello", { max_new_tokens: 1, json_schema: { type: "object", required } });
}

/** Runs in the tab. Its two frames last nearly 100,000 seconds. */
function askAboutLongVideo() {
  const part = { type: "video", video: [new ImageData(48, 48), new ImageData(48, 48)], fps: 2.001e-5 };
  return model.generate([{ role: "user", content: [part] }], { max_new_tokens: 1, num_frames: 2 });
}

/** Runs in the tab. The file states 20,000 x 20,000 pixels, and has none. */
function askAboutHugePicture() {
  const file = "\0\0\0\x10ftypavif\0\0\0\0\0\0\0\x14ispe\0\0\0\0\0\0\x4e\x20\0\0\x4e\x20";
  const image = Uint8Array.from(file, (byte) => byte.charCodeAt(0));
  return model.generate([{ role: "user", content: [{ type: "image", image }] }]);
}

/** Runs in the tab. Together the recordings overfill the model's context. */
function askAboutManyRecordings() {
  const part = { type: "audio", audio: new Float32Array(3200), sample_rate: 16000 };
  return model.generate([{ role: "user", content: Array(1001).fill(part) }]);
}

modelTest("limits: the defaults hold", CASE, async (page) => {
  assert.match(await assertFails(page, "limit_exceeded", askAboutLongVideo), /video_seconds of 43200/);
  assert.match(await assertFails(page, "limit_exceeded", askAboutHugePicture), /megapixels of 220/);
  assert.match(await assertFails(page, "limit_exceeded", askAboutManyRecordings), /media_count of 1000/);
  assert.equal((await page.evaluate(askWithProperties, 1990)).token_ids.length, 1);
  assert.match(await assertFails(page, "invalid_option", askWithProperties, 2001), /more than 2000/);
});

modelTest(
  "limits: each refuses what is past it, and the model goes on",
  CASE,
  async (page) => {
    await assertPartsRefused(page, [
      ["limit_exceeded", /megapixels/, () => ({ type: "image", image: new ImageData(1100, 1000) })],
      ["limit_exceeded", /audio_seconds/, () => ({ type: "audio", audio: "/tests/fixtures/sounds/medium.wav" })],
      ["limit_exceeded", /video_seconds/, () => ({ type: "video", video: "/tests/fixtures/videos/pan.webm" })],
      ["limit_exceeded", /file_megabytes/, () => ({ type: "image", image: new Uint8Array(1_100_000) })],
      ["limit_exceeded", /request_megabytes/, () => ({ type: "text", text: "7".repeat(1_100_000) })],
      ["limit_exceeded", /limit context/, () => ({ type: "text", text: "#".repeat(200) })],
    ]);
    const twoLarge = () => {
      const part = { type: "image", image: new ImageData(1000, 1000) };
      return model.generate([{ role: "user", content: [part, part] }]);
    };
    assert.match(await assertFails(page, "limit_exceeded", twoLarge), /decoded_megabytes/);

    const requested = [];
    page.on("request", (request) => requested.push(request.url()));
    const absent = Array(3).fill({ type: "image", image: "/absent.png" });
    assert.match(await assertRefused(page, "limit_exceeded", saying(absent)), /media_count/);
    assert.ok(!requested.some((url) => url.endsWith("/absent.png")));

    assert.match(await assertRefused(page, "limit_exceeded", saying("Hello", { num_beams: 70 })), /beams of 64/);
    assert.match(await assertFails(page, "limit_exceeded", askWithNestedArrays, 129), /schema_depth of 128/);
    assert.equal((await generate(page, saying("Hello"))).answer.token_ids.length, 2);
  },
  { options: { limits: LOWERED } },
);

modelTest(
  "limits: raised, they admit what the defaults refuse",
  CASE,
  async (page) => {
    const limits = await page.evaluate(() => model.limits);
    assert.deepEqual(limits, { ...limits, ...RAISED, audio_seconds: 43_200 });
    assert.equal((await page.evaluate(askAboutLongVideo)).token_ids.length, 1);
    // These pass the limit, and meet the next obstacle.
    await assertFails(page, "invalid_image", askAboutHugePicture);
    await assertFails(page, "prompt_too_long", askAboutManyRecordings);
    assert.equal((await generate(page, saying("Hello", { num_beams: 70 }))).answer.token_ids.length, 2);
    assert.equal((await page.evaluate(askWithNestedArrays, 256)).token_ids.length, 1);

    const load = ([url, options]) => ocellus.load(url, options);
    const refusals = [
      [{ limits: { schema_depth: 257 } }, /at most 256/],
      [{ limits: { beam: 3 } }, /did you mean beams/],
      [{ limit: { beams: 3 } }, /did you mean limits/],
    ];
    for (const [options, pattern] of refusals) {
      assert.match(await assertFails(page, "invalid_option", load, [modelUrl(CASE), options]), pattern);
    }
  },
  { options: { limits: RAISED } },
);
