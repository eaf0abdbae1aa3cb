/** The tiny Qwen, Mistral and Phi checkpoints. */

import assert from "node:assert/strict";
import { asOnAGpuTest, assertAnswers, checkpointTests, modelTest } from "./calls.js";
import { chosen, FAMILIES, hasVideoFile, named } from "./cases.js";
import { FULL } from "./harness.js";

/** What each family does that the others do not. */
const EVERYDAY = [
  "qwen2-vl-two-images",
  "qwen2-vl-image-beams",
  "qwen2-vl-frames",
  "qwen2-across-window",
  "mistral-lookup-across-window",
  "mistral-long-answer",
  "ministral3-fp8-two-images",
  "ministral3-fp8-prompt-past-query-scaling",
  "phi3-across-switch",
  "phi3-long-prompt",
];

const runnable = FAMILIES.filter((recorded) => !hasVideoFile(recorded));
checkpointTests("family", chosen(runnable, EVERYDAY));

for (const name of [
  "qwen2-vl-image-then-frames",
  ...(FULL ? ["ministral3-fp8-two-images", "mistral-beams-across-window"] : []),
]) {
  asOnAGpuTest("family", named(FAMILIES, name));
}

const [FIRST, SECOND] = ["qwen2-vl-first", "qwen2-vl-follow-up"].map((name) => named(FAMILIES, name));

modelTest("family: a follow-up to Qwen2-VL reuses the turn with the image", FIRST, async (page) => {
  await assertAnswers(page, FIRST);
  const { answer } = await assertAnswers(page, SECOND);
  assert.ok(answer.reused_tokens >= FIRST.expected.prompt_token_ids.length, `${answer.reused_tokens} were reused`);
});
