/** The ways to hand over a video: as a file, as an element, and as frames. */

import assert from "node:assert/strict";
import {
  assertAnswers,
  assertEachFormAnswers,
  assertPartsRefused,
  assertRefused,
  generate,
  generateWith,
  modelTest,
} from "./calls.js";
import { chosen, FAMILIES, GEMMA, hasVideoFile, mediaPaths, named, PICTURE_CASE, requestFor } from "./cases.js";
import { SITE } from "./harness.js";

const FRAMES = named(FAMILIES, "qwen2-vl-frames");
const GIF = named(FAMILIES, "qwen2-vl-video-gif");
const MP4 = named(FAMILIES, "qwen2-vl-video-mp4");

const EVERYDAY = ["qwen2-vl-video-mp4", "qwen2-vl-video-mov", "qwen2-vl-video-fps", "gemma4-video-fps"];
const FILES = chosen([...FAMILIES, ...GEMMA].filter(hasVideoFile), EVERYDAY);

/** A GIF's pixels are exact. A codec's colours are not, so there the prompt must agree: frames, sizes and times. */
for (const recorded of FILES) {
  modelTest(`video: ${recorded.name}`, recorded, async (page) => {
    if (!mediaPaths(recorded).some((path) => /\.(mp4|mov|webm)$/.test(path))) return assertAnswers(page, recorded);
    const { answer } = await generate(page, requestFor(recorded, { max_new_tokens: 1 }));
    assert.deepEqual(answer.prompt_token_ids, recorded.expected.prompt_token_ids);
  });
}

modelTest("video: a GIF gives the recorded answer, and only its sampled frames are decoded", GIF, async (page) => {
  const { events } = await assertAnswers(page, GIF);
  const decoded = events.filter(({ stage }) => stage === "frames").map(({ done, total }) => `${done}/${total}`);
  // Two a second of its 13 frames in 3.25 seconds.
  assert.deepEqual(decoded, ["1/6", "2/6", "3/6", "4/6", "5/6", "6/6"]);
});

modelTest("video: frames may be pixels", FRAMES, (page) =>
  assertEachFormAnswers(page, FRAMES, {
    canvases: async (urls) => ({ type: "video", video: await Promise.all(urls.map(canvasOf)) }),
  }),
);

modelTest("video: an element and a video_url give the whole file", MP4, async (page) => {
  const forms = [
    async (url) => ({ type: "video", video: await elementOf("video", url) }),
    (url) => ({ type: "video_url", video_url: { url } }),
  ];
  for (const form of forms) {
    const { answer } = await generateWith(page, MP4, form, { max_new_tokens: 1 });
    assert.deepEqual(answer.prompt_token_ids, MP4.expected.prompt_token_ids);
  }
});

modelTest("video: each frame is the one of its index", MP4, async (page) => {
  const files = { "pan.mp4": [23, 5], "pan.webm": [38, 12], "turned.mov": [41, 30000 / 1001] };
  for (const [name, [count, fps]] of Object.entries(files)) {
    const found = await page.evaluate(async (url) => {
      const { openMovie } = await import("/ocellus/media/movie.js");
      const closing = new AbortController();
      const { count, fps, at } = await openMovie(await download(url), closing.signal);
      const seen = new Set();
      for (let index = 0; index < count; index++) {
        const frame = await at(index);
        const canvas = new OffscreenCanvas(frame.width, frame.height).getContext("2d");
        canvas.drawImage(frame, 0, 0);
        seen.add(canvas.getImageData(0, 0, frame.width, frame.height).data.join());
      }
      closing.abort();
      return { count, fps, different: seen.size };
    }, `/tests/fixtures/videos/${name}`);
    assert.deepEqual([found.count, found.different], [count, count], name);
    assert.ok(Math.abs(found.fps - fps) < 0.001, `${name} has ${found.fps} frames a second`);
  }
});

modelTest("video: a MediaRecorder's file, which states no duration, is read", FRAMES, async (page) => {
  const recording = async ([url]) => {
    const canvas = await canvasOf(url);
    const timer = setInterval(() => canvas.getContext("2d").drawImage(canvas, 1, 0), 30);
    const video = await record(canvas.captureStream());
    clearInterval(timer);
    return { type: "video", video };
  };
  const { answer, events } = await generateWith(page, FRAMES, recording, { max_new_tokens: 1 });
  assert.ok(
    events.some(({ stage }) => stage === "frames"),
    "no frame was decoded",
  );
  assert.equal(answer.token_ids.length, 1);
});

modelTest("video: what is no video is refused, after which the model still answers", FRAMES, async (page) => {
  await assertPartsRefused(page, [
    ["invalid_image", /cannot decode/, () => ({ type: "video", video: "/examples/cat.png" })],
    ["invalid_image", /cannot decode/, () => ({ type: "video", video: new Blob(["GIF89a"]) })],
    ["invalid_image", /no video track/, () => ({ type: "video", video: "short.opus" })],
    ["invalid_image", /no frames/, () => ({ type: "video", video: [] })],
    ["invalid_request", /video\[0\] is 3/, () => ({ type: "video", video: [3] })],
    ["invalid_request", /"fsp"; it takes fps/, () => ({ type: "video", video: [new ImageData(8, 8)], fsp: 2 })],
    ["invalid_request", /own rate/, () => ({ type: "video", video: new Blob(), fps: 2 })],
    ["invalid_request", /plays no file/, () => ({ type: "video", video: document.createElement("video") })],
  ]);
  assert.match(await assertRefused(page, "invalid_request", requestFor(GIF, { num_frames: 14 })), /13 frames/);
  const mixed = requestFor(FRAMES);
  mixed.messages[0].content[0].video.splice(-1, 1, `${SITE}examples/cat.png`);
  await assertRefused(page, "invalid_image", mixed);
  await assertAnswers(page, FRAMES);
});

modelTest("error: a video for a model that takes none", PICTURE_CASE, async (page) => {
  await assertRefused(page, "unsupported_input", requestFor(GIF));
});
