/** The answers recorded from transformers, and what it means to agree with one. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { SITE } from "./harness.js";

const TOP = 5;

export function repoPath(path) {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

function readCases(file) {
  const cases = JSON.parse(readFileSync(repoPath(`tests/fixtures/answers/${file}`), "utf8"));
  assert.ok(cases.length > 0, `${file} holds no cases`);
  return cases;
}

export const TINY = readCases("tiny.json");
const REAL = readCases("real.json");

export function realCase(name) {
  return REAL.find((recorded) => recorded.name === name) ?? assert.fail(`real.json has no case ${name}`);
}

/** One picture and a question, which is all that the page can ask. */
export const PICTURE_CASE =
  TINY.find(
    ({ model, images, system, max_image_tokens }) =>
      model === "tests/fixtures/tiny-smolvlm" && images.length === 1 && !system && !max_image_tokens,
  ) ?? assert.fail("tiny.json has no plain case of tiny-smolvlm with one image");

export function modelUrl({ model }) {
  return model.startsWith("tests/") ? SITE + model : `${SITE}models/${model}`;
}

export function requestFor({ prompt, system, images, max_new_tokens, max_image_tokens, no_image_splitting }) {
  const content = [...images.map((_, index) => ({ type: "image", index })), { type: "text", text: prompt }];
  const messages = [{ role: "user", content }];
  if (typeof system === "string") messages.unshift({ role: "system", content: [{ type: "text", text: system }] });
  const options = { max_new_tokens, logprobs: true, top_logprobs: TOP };
  if (max_image_tokens) options.max_image_tokens = max_image_tokens;
  if (no_image_splitting) options.image_splitting = false;
  return { messages, options };
}

/** Fails unless `answer` agrees with the recorded one. Returns the largest difference between logprobs. */
export function assertAgrees(answer, { expected, images }) {
  for (const field of ["prompt_token_ids", "token_ids", "text", "finish_reason"]) {
    assert.deepEqual({ [field]: answer[field] }, { [field]: expected[field] });
  }
  assert.equal(answer.logprobs.length, expected.top.length, "steps with logprobs");
  const tolerance = images.length > 0 ? 0.05 : 0.005;
  let largest = 0;
  for (const [step, pairs] of expected.top.entries()) {
    const theirs = new Map(pairs);
    const ours = new Map(answer.logprobs[step].top.map(({ token_id, logprob }) => [token_id, logprob]));
    assert.deepEqual([ours.size, theirs.size], [TOP, TOP], `top tokens at step ${step}`);
    // A token that only one side lists must tie with the other side's fifth.
    const logprobIn = (top, token) => (top.has(token) ? top.get(token) : Math.min(...top.values()));
    for (const token of new Set([...ours.keys(), ...theirs.keys()])) {
      const [got, wanted] = [logprobIn(ours, token), logprobIn(theirs, token)];
      const difference = Math.abs(got - wanted);
      assert.ok(Number.isFinite(got) && difference <= tolerance, `step ${step}, token ${token}: ${got}, not ${wanted}`);
      largest = Math.max(largest, difference);
    }
  }
  return largest;
}
