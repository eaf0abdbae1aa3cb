/** The tiny Qwen, Mistral and Phi checkpoints. */

import assert from "node:assert/strict";
import { assertAllAnswer, assertAnswers, assertRefused, load } from "./calls.js";
import { FAMILIES, hasVideoFile, mediaPaths, named, requestFor } from "./cases.js";
import { browserTest, FULL } from "./harness.js";

/** One past the end of a windowed cache's ring, and one far past the longrope switch. */
const LONG_BUT_ALWAYS_RUN = ["mistral-long-answer", "phi3-long-prompt"];
const FRAMES = named(FAMILIES, "qwen2-vl-frames");

const isAffordable = ({ name }) => FULL || !name.includes("-long-") || LONG_BUT_ALWAYS_RUN.includes(name);
const runnable = FAMILIES.filter((recorded) => isAffordable(recorded) && !hasVideoFile(recorded));

for (const model of new Set(runnable.map(({ model }) => model))) {
  const cases = runnable.filter((recorded) => recorded.model === model);
  browserTest(`family: ${model.split("/").at(-1)}`, (page, t) => assertAllAnswer(page, t, cases));
}

for (const name of ["qwen2-vl-image-then-frames", "ministral3-fp8-two-images", "mistral-beams-across-window"]) {
  browserTest(`family: ${name}, with hardware kernels and small buffers`, (page, t) =>
    assertAllAnswer(page, t, [named(FAMILIES, name)], { kernels: "hardware", max_buffer_bytes: 20000 }),
  );
}

browserTest("family: a follow-up to Qwen2-VL reuses the turn with the image", async (page) => {
  const [first, second] = ["qwen2-vl-first", "qwen2-vl-follow-up"].map((name) => named(FAMILIES, name));
  await load(page, first);
  await assertAnswers(page, first);
  const { answer } = await assertAnswers(page, second);
  assert.ok(answer.reused_tokens >= first.expected.prompt_token_ids.length, `${answer.reused_tokens} were reused`);
});

browserTest("error: frames of different sizes, after which the model still answers", async (page) => {
  await load(page, FRAMES);
  const paths = mediaPaths(FRAMES).with(-1, "examples/cat.png");
  await assertRefused(page, "invalid_image", requestFor(FRAMES), paths);
  await assertAnswers(page, FRAMES);
});
