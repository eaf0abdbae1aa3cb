/** The tiny Gemma 4, Phi-4-multimodal and Phi-3-vision checkpoints. */

import assert from "node:assert/strict";
import { asOnAGpuTest, assertAnswers, checkpointTests, load, modelTest } from "./calls.js";
import { chosen, GEMMA, hasVideoFile, named, PHI_MULTIMODAL, PHI_WITHOUT_ADAPTERS } from "./cases.js";
import { FULL, packageTest } from "./harness.js";

const CASES = [...GEMMA, ...PHI_MULTIMODAL].filter((recorded) => !hasVideoFile(recorded));

/** Every kind of input for each family. */
const EVERYDAY = [
  "gemma4-thinking",
  "gemma4-beams-across-window",
  "gemma4-few-image-tokens",
  "gemma4-frames",
  "phi4mm-text",
  "phi4mm-image-with-audio",
  "phi3-v-image-beams",
];

/** Whether the follow-up reuses the first turn. One that changes the adapter must reuse nothing. */
const CONVERSATIONS = {
  gemma4: true,
  "phi4mm-text-then-audio": false,
  ...(FULL && { "phi4mm-audio-then-image": false, "phi4mm-image-then-audio": true, "phi3-v-image-then-image": true }),
};

checkpointTests("multimodal", chosen(CASES, EVERYDAY));

for (const [name, reuses] of Object.entries(CONVERSATIONS)) {
  const [first, second] = ["first", "follow-up"].map((turn) => named(CASES, `${name}-${turn}`));
  modelTest(`multimodal: the conversation ${name}`, first, async (page) => {
    await assertAnswers(page, first);
    const reused = (await assertAnswers(page, second)).answer.reused_tokens ?? 0;
    const shared = first.expected.prompt_token_ids.length;
    assert.ok(reuses ? reused >= shared : reused === 0, `${second.name} reused ${reused} of ${shared} tokens`);
  });
}

for (const name of FULL ? ["gemma4-audio-then-image", "phi4mm-image-with-audio", "phi3-v-portrait"] : []) {
  asOnAGpuTest("multimodal", named(CASES, name));
}

packageTest("multimodal: without the adapters' folders, the base weights answer and a note says so", async (page) => {
  await page.context().route("**/*-lora/*", (route) => route.fulfill({ status: 404 }));
  const recorded = named(PHI_WITHOUT_ADAPTERS, "phi4-multimodal-short-audio");
  await load(page, recorded);
  const { events } = await assertAnswers(page, recorded);
  const notes = events.filter(({ type }) => type === "note").map(({ text }) => text);
  assert.match(notes.join("\n"), /speech-lora/);
});
