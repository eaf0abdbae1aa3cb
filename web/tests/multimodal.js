/** The tiny Gemma 4, Phi-4-multimodal and Phi-3-vision checkpoints. */

import assert from "node:assert/strict";
import { assertAllAnswer, assertAnswers, load } from "./calls.js";
import { GEMMA, hasVideoFile, named, PHI_MULTIMODAL, PHI_WITHOUT_ADAPTERS } from "./cases.js";
import { browserTest, FULL } from "./harness.js";

const CASES = [...GEMMA, ...PHI_MULTIMODAL].filter((recorded) => !hasVideoFile(recorded));

/** Every kind of input and of decoding for each family, and every checkpoint. */
const ALWAYS_RUN = [
  "gemma4-thinking",
  "gemma4-beams-across-window",
  "gemma4-few-image-tokens",
  "gemma4-two-audios",
  "gemma4-audio-lookup",
  "gemma4-frames",
  "gemma4-e4b-image-then-audio",
  "gemma4-dense-beams",
  "phi4mm-text",
  "phi4mm-two-images",
  "phi4mm-image-with-audio",
  "phi4mm-audio-lookup",
  "phi4mm-audio-beams-across-switch",
  "phi4-multimodal-audio-with-image",
  "phi4-multimodal-audio-past-chunk",
  "phi3-v-text",
  "phi3-v-image-beams",
  "phi3-v-image-repetition",
  "phi3-v-configured-two-images",
];

const runnable = FULL ? CASES : ALWAYS_RUN.map((name) => named(CASES, name));

for (const model of new Set(runnable.map(({ model }) => model))) {
  const cases = runnable.filter((recorded) => recorded.model === model);
  browserTest(`multimodal: ${model.split("/").at(-1)}`, (page, t) => assertAllAnswer(page, t, cases));
}

for (const name of FULL ? ["gemma4-audio-then-image", "phi4mm-image-with-audio", "phi3-v-portrait"] : []) {
  browserTest(`multimodal: ${name}, with hardware kernels and small buffers`, (page, t) =>
    assertAllAnswer(page, t, [named(CASES, name)], { kernels: "hardware", max_buffer_bytes: 20000 }),
  );
}

/** Asks both turns of a conversation. Gives the length of the first prompt, and how much the follow-up reused. */
async function converse(page, name) {
  const [first, second] = ["first", "follow-up"].map((turn) => named(CASES, `${name}-${turn}`));
  await assertAnswers(page, first);
  const { answer } = await assertAnswers(page, second);
  return { shared: first.expected.prompt_token_ids.length, reused: answer.reused_tokens ?? 0 };
}

for (const name of ["gemma4", "phi4mm-image-then-audio", "phi3-v-image-then-image"]) {
  browserTest(`multimodal: the follow-up of ${name} reuses the first turn`, async (page) => {
    await load(page, named(CASES, `${name}-first`));
    const { shared, reused } = await converse(page, name);
    assert.ok(reused >= shared, `${reused} of ${shared} tokens were reused`);
  });
}

browserTest("multimodal: a follow-up that changes the adapter reuses nothing", async (page) => {
  await load(page, named(CASES, "phi4mm-text"));
  for (const name of ["phi4mm-text-then-audio", "phi4mm-audio-then-image"]) {
    assert.equal((await converse(page, name)).reused, 0, name);
  }
});

browserTest("multimodal: without the adapters' folders, the base weights answer and a note says so", async (page) => {
  await page.context().route("**/*-lora/*", (route) => route.fulfill({ status: 404 }));
  const recorded = named(PHI_WITHOUT_ADAPTERS, "phi4-multimodal-short-audio");
  await load(page, recorded);
  const { events } = await assertAnswers(page, recorded);
  const notes = events.filter(({ type }) => type === "note").map(({ text }) => text);
  assert.match(notes.join("\n"), /speech-lora/);
});
