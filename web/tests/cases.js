/** The answers recorded from transformers, and what it means to agree with one. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { FULL, SITE } from "./harness.js";

const TOP = 5;

export function repoPath(path) {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export function readCases(file) {
  const cases = JSON.parse(readFileSync(repoPath(`tests/fixtures/answers/${file}`), "utf8"));
  assert.ok(cases.length > 0, `${file} holds no cases`);
  return cases;
}

export const TINY = readCases("tiny.json");
export const CONTROLS = readCases("controls.json");
export const CONVERSATIONS = readCases("conversations.json");
export const FAMILIES = readCases("families.json");
export const GEMMA = readCases("gemma4.json");
export const PHI_MULTIMODAL = readCases("phi-multimodal.json");
export const PHI_WITHOUT_ADAPTERS = readCases("phi-multimodal-base.json");
export const FLORENCE = readCases("florence2.json");
export const BART = readCases("bart.json");
export const REAL = readCases("real.json");

export function named(cases, name) {
  return cases.find((recorded) => recorded.name === name) ?? assert.fail(`no case is named ${name}`);
}

/** The cases that are named, or under `--full` all of them. */
export function chosen(cases, everyday) {
  const few = everyday.map((name) => named(cases, name));
  return FULL ? cases : few;
}

/** A browser turns a video's colours into RGB in its own way, so these are compared apart. */
export function hasVideoFile({ messages }) {
  return messages.some(({ content }) => content.some(({ type, path }) => type === "video" && path));
}

/** One picture and a question. */
export const PICTURE_CASE =
  TINY.find(
    ({ model, images, system, max_image_tokens }) =>
      model === "tests/fixtures/tiny-smolvlm" && images.length === 1 && !system && !max_image_tokens,
  ) ?? assert.fail("tiny.json has no plain case of tiny-smolvlm with one image");

export function modelUrl({ model }) {
  return model.startsWith("tests/") ? SITE + model : `${SITE}models/${model}`;
}

/** A case that records one question, in the form of those that record messages and options. */
function asConversation({ prompt, system, images, max_new_tokens, max_image_tokens, no_image_splitting }) {
  const content = [...images.map((path) => ({ type: "image", path })), { type: "text", text: prompt }];
  const messages = [{ role: "user", content }];
  if (typeof system === "string") messages.unshift({ role: "system", content: [{ type: "text", text: system }] });
  const options = { max_new_tokens };
  if (max_image_tokens) options.max_image_tokens = max_image_tokens;
  if (no_image_splitting) options.image_splitting = false;
  return { messages, options };
}

export function mediaPaths({ images, messages }) {
  return images ?? messages.flatMap(({ content }) => content.flatMap(({ path, frames }) => frames ?? path ?? []));
}

/** The case's messages, with the URLs of its media, and its options under any `more`. */
export function requestFor(recorded, more = {}) {
  const { messages, options } = recorded.messages ? recorded : asConversation(recorded);
  const linked = ({ type, text, path, frames }) => ({
    type,
    [type]: text ?? frames?.map((frame) => SITE + frame) ?? SITE + path,
  });
  return {
    messages: messages.map(({ role, content }) => ({ role, content: content.map(linked) })),
    options: { ...options, logprobs: true, top_logprobs: TOP, ...more },
  };
}

/** Fails unless `answer` agrees with the recorded one. Returns the largest difference between logprobs. */
export function assertAgrees(answer, recorded) {
  const { expected } = recorded;
  const tolerance = mediaPaths(recorded).length > 0 ? 0.05 : 0.005;
  let largest = 0;
  const assertClose = (got, wanted, what) => {
    const difference = Math.abs(got - wanted);
    assert.ok(Number.isFinite(got) && difference <= tolerance, `${what}: ${got}, not ${wanted}`);
    largest = Math.max(largest, difference);
  };

  assert.deepEqual(answer.prompt_token_ids, expected.prompt_token_ids);
  const [found, wanted] = [answer, expected].map((best) => [best, ...(best.sequences ?? [])]);
  assert.equal(found.length, wanted.length, "sequences");
  for (const [index, sequence] of wanted.entries()) assertSameSequence(found[index], sequence, assertClose);

  for (const [step, pairs] of expected.top.entries()) {
    const theirs = new Map(pairs);
    const ours = new Map(answer.logprobs[step].top.map(({ token_id, logprob }) => [token_id, logprob]));
    assert.deepEqual([ours.size, theirs.size], [TOP, TOP], `top tokens at step ${step}`);
    // A token that only one side lists must tie with the other side's fifth.
    const logprobIn = (top, token) => (top.has(token) ? top.get(token) : Math.min(...top.values()));
    for (const token of new Set([...ours.keys(), ...theirs.keys()])) {
      assertClose(logprobIn(ours, token), logprobIn(theirs, token), `step ${step}, token ${token}`);
    }
  }
  return largest;
}

function assertSameSequence(found, expected, assertClose) {
  for (const field of ["token_ids", "text", "finish_reason", "parsed"]) {
    assert.deepEqual({ [field]: found[field] }, { [field]: expected[field] });
  }
  const scored = found.logprobs.map(({ token_id }) => token_id);
  assert.deepEqual(scored, expected.token_ids, "the tokens in logprobs differ from the answer");
  for (const [step, logprob] of (expected.logprobs ?? []).entries()) {
    assertClose(found.logprobs[step].logprob, logprob, `step ${step}`);
  }
  if ("score" in expected) assertClose(found.score, expected.score, "the score");
}
