/** The tiny Florence-2 and BART checkpoints. */

import assert from "node:assert/strict";
import { asOnAGpuTest, assertAnswers, assertFails, assertRefused, checkpointTests, modelTest } from "./calls.js";
import { assertAgrees, BART, chosen, FLORENCE, named, requestFor } from "./cases.js";
import { FULL } from "./harness.js";

const CASES = [...FLORENCE, ...BART];
const EVERYDAY = ["florence2-sequences", "florence2-region-turned", "bart-defaults", "bart-source-at-limit"];
const [BOXES, CAPTION, SUMMARY] = ["florence2-od", "florence2-caption", "bart-defaults"].map((name) =>
  named(CASES, name),
);

function withSecondTurn(request) {
  const said = (role) => ({ role, content: "Go on." });
  return { ...request, messages: [...request.messages, said("assistant"), said("user")] };
}

checkpointTests("encoder-decoder", chosen(CASES, EVERYDAY));

modelTest(
  "encoder-decoder: Florence-2's refusals, its note on a cut answer, and its kept picture",
  BOXES,
  async (page) => {
    const request = requestFor(BOXES);
    const asking = (...content) => ({ messages: [{ role: "user", content }] });
    const [image, tag] = request.messages[0].content;
    await assertRefused(page, "invalid_request", withSecondTurn(request));
    await assertRefused(page, "invalid_request", asking(image, image, tag));
    await assertRefused(page, "invalid_option", { ...request, options: { region: [1, 2, 3, 4] } });
    const unknown = asking(image, { type: "text", text: "<DETECT>" });
    assert.match(await assertRefused(page, "invalid_request", unknown), /<OCR_WITH_REGION>/);

    const { events } = await assertAnswers(page, BOXES);
    const notes = events.filter(({ type }) => type === "note").map(({ text }) => text);
    assert.match(notes.join("\n"), /cut off/);
    const { answer } = await assertAnswers(page, CAPTION);
    assert.ok(answer.reused_tokens > 0, "the tower ran again on the same picture");
  },
);

modelTest("encoder-decoder: task gives Florence-2's results", BOXES, async (page) => {
  const run = ([task, image, options]) => model.task(task, image, options);
  for (const name of ["od-greedy", "grounding-stop", "quadrilaterals", "mask", "region-pixels"]) {
    const recorded = named(CASES, `florence2-${name}`);
    const { messages, options } = requestFor(recorded);
    const [{ image }, { text }] = messages[0].content;
    const [[task, result]] = Object.entries(recorded.expected.parsed);
    const answer = await page.evaluate(run, [task, image, { ...options, text: text.slice(task.length) }]);
    assertAgrees(answer, recorded);
    assert.deepEqual(answer.result, result);
  }

  const { image } = requestFor(BOXES).messages[0].content[0];
  assert.match(await assertFails(page, "invalid_request", run, ["OD", image]), /<OD>.*<OCR>|<OCR>.*<OD>/);
  await assertFails(page, "invalid_option", run, ["<CAPTION_TO_PHRASE_GROUNDING>", image, { text: 3 }]);
  const abortOnceBegun = (image) => {
    const controller = new AbortController();
    const options = { min_new_tokens: 100, max_new_tokens: 100 };
    return model.task("<OD>", image, { ...options, signal: controller.signal, onEvent: () => controller.abort() });
  };
  await assertFails(page, "aborted", abortOnceBegun, image);
});

modelTest("encoder-decoder: BART takes one turn", SUMMARY, async (page) => {
  await assertRefused(page, "invalid_request", withSecondTurn(requestFor(SUMMARY)));
});

for (const name of FULL ? ["florence2-microsoft-od", "bart-defaults"] : []) {
  asOnAGpuTest("encoder-decoder", named(CASES, name));
}
