/** The tiny Gemma 4, Phi-4-multimodal and Phi-3-vision checkpoints. */

import assert from "node:assert/strict";
import { assertAllAnswer, assertAnswers, load } from "./calls.js";
import { GEMMA, hasVideoFile, named, PHI_MULTIMODAL, PHI_WITHOUT_ADAPTERS } from "./cases.js";
import { browserTest, FULL } from "./harness.js";

const CASES = [...GEMMA, ...PHI_MULTIMODAL].filter((recorded) => !hasVideoFile(recorded));

/** Every kind of input and of decoding for each family. */
const ALWAYS_RUN = [
  "gemma4-thinking",
  "gemma4-beams-across-window",
  "gemma4-few-image-tokens",
  "gemma4-two-audios",
  "gemma4-audio-lookup",
  "gemma4-frames",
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
];

const runnable = FULL ? CASES : ALWAYS_RUN.map((name) => named(CASES, name));

/** Whether the follow-up reuses the first turn. One that changes the adapter must reuse nothing. */
const CONVERSATIONS = {
  gemma4: true,
  "phi4mm-text-then-audio": false,
  "phi4mm-audio-then-image": false,
  "phi4mm-image-then-audio": true,
  "phi3-v-image-then-image": true,
};

async function assertConverses(page, first, second, reuses) {
  await assertAnswers(page, first);
  const reused = (await assertAnswers(page, second)).answer.reused_tokens ?? 0;
  const shared = first.expected.prompt_token_ids.length;
  assert.ok(reuses ? reused >= shared : reused === 0, `${second.name} reused ${reused} of ${shared} tokens`);
}

// One tab serves each checkpoint, since compiling the shaders takes longer than the answers.
for (const model of new Set(runnable.map(({ model }) => model))) {
  const cases = runnable.filter((recorded) => recorded.model === model);
  browserTest(`multimodal: ${model.split("/").at(-1)}`, async (page, t) => {
    await assertAllAnswer(page, t, cases);
    for (const [name, reuses] of Object.entries(CONVERSATIONS)) {
      const [first, second] = ["first", "follow-up"].map((turn) => named(CASES, `${name}-${turn}`));
      if (first.model === model) await assertConverses(page, first, second, reuses);
    }
  });
}

for (const name of FULL ? ["gemma4-audio-then-image", "phi4mm-image-with-audio", "phi3-v-portrait"] : []) {
  browserTest(`multimodal: ${name}, with hardware kernels and small buffers`, (page, t) =>
    assertAllAnswer(page, t, [named(CASES, name)], { kernels: "hardware", max_buffer_bytes: 20000 }),
  );
}

browserTest("multimodal: without the adapters' folders, the base weights answer and a note says so", async (page) => {
  await page.context().route("**/*-lora/*", (route) => route.fulfill({ status: 404 }));
  const recorded = named(PHI_WITHOUT_ADAPTERS, "phi4-multimodal-short-audio");
  await load(page, recorded);
  const { events } = await assertAnswers(page, recorded);
  const notes = events.filter(({ type }) => type === "note").map(({ text }) => text);
  assert.match(notes.join("\n"), /speech-lora/);
});
