/** The tiny Florence-2 and BART checkpoints. One tab serves each, since compiling the shaders takes the longest. */

import assert from "node:assert/strict";
import { assertAllAnswer, assertAnswers, assertRefused } from "./calls.js";
import { BART, FLORENCE, mediaPaths, named, requestFor } from "./cases.js";
import { browserTest, FULL } from "./harness.js";

const CASES = [...FLORENCE, ...BART];

/** These cases of a checkpoint, or all of them. */
function casesOf(checkpoint, names) {
  if (FULL) return CASES.filter(({ model }) => model.endsWith(`/tiny-${checkpoint}`));
  return names.map((name) => named(CASES, `${checkpoint}-${name}`));
}

function withSecondTurn(request) {
  const said = (role) => ({ role, content: [{ type: "text", text: "Go on." }] });
  return { ...request, messages: [...request.messages, said("assistant"), said("user")] };
}

browserTest("encoder-decoder: tiny-florence2", async (page, t) => {
  const names = ["od-greedy", "sequences", "quadrilaterals", "mask", "free-text", "region-turned", "turned"];
  await assertAllAnswer(page, t, casesOf("florence2", names));

  const [boxes, caption] = ["od", "caption"].map((name) => named(CASES, `florence2-${name}`));
  const [request, paths] = [requestFor(boxes), mediaPaths(boxes)];
  const asking = (...content) => ({ messages: [{ role: "user", content }] });
  const [image, tag] = request.messages[0].content;
  await assertRefused(page, "invalid_request", withSecondTurn(request), paths);
  await assertRefused(page, "invalid_request", asking(image, image, tag), paths);
  await assertRefused(page, "invalid_option", { ...request, options: { region: [1, 2, 3, 4] } }, paths);
  const unknown = asking(image, { type: "text", text: "<DETECT>" });
  assert.match(await assertRefused(page, "invalid_request", unknown, paths), /<OCR_WITH_REGION>/);

  const { events } = await assertAnswers(page, boxes);
  const notes = events.filter(({ type }) => type === "note").map(({ text }) => text);
  assert.match(notes.join("\n"), /cut off/);
  const { answer } = await assertAnswers(page, caption);
  assert.ok(answer.reused_tokens > 0, "the tower ran again on the same picture");
});

browserTest("encoder-decoder: tiny-florence2-microsoft", (page, t) =>
  assertAllAnswer(page, t, casesOf("florence2-microsoft", ["od-greedy", "od", "region-tokens", "encoder-repetition"])),
);

browserTest("encoder-decoder: tiny-bart", async (page, t) => {
  const cases = casesOf("bart", ["greedy-stop", "defaults", "sequences", "encoder-ngrams", "source-at-limit"]);
  await assertAllAnswer(page, t, cases);
  await assertRefused(page, "invalid_request", withSecondTurn(requestFor(cases[0])), []);
});

for (const name of FULL ? ["florence2-microsoft-od", "bart-defaults"] : []) {
  browserTest(`encoder-decoder: ${name}, with hardware kernels and small buffers`, (page, t) =>
    assertAllAnswer(page, t, [named(CASES, name)], { kernels: "hardware", max_buffer_bytes: 20000 }),
  );
}
