/** Calls of the package in a tab. */

import assert from "node:assert/strict";
import { assertAgrees, modelUrl, requestFor } from "./cases.js";
import { sharedTest } from "./harness.js";

/** Tile sizes and split weights that a software adapter and a tiny checkpoint would otherwise never get. */
export const AS_ON_A_GPU = { kernels: "hardware", max_buffer_bytes: 20000 };

/** Makes the case's checkpoint the tab's `model`. */
export function load(page, recorded, options = {}) {
  return page.evaluate(
    async ([url, options]) => {
      globalThis.model?.dispose();
      const progress = [];
      globalThis.model = await ocellus.load(url, { ...options, onProgress: (report) => progress.push(report) });
      return { device: model.device, progress };
    },
    [modelUrl(recorded), options],
  );
}

/**
 * Declares a test in a tab that has the case's model loaded. The tests of one model share that load, since compiling its
 * shaders takes longer than its answers. A `fresh` test gets a model that has answered nothing.
 */
export function modelTest(name, recorded, body, { options = {}, fresh } = {}) {
  const key = JSON.stringify([recorded.model, options]);
  sharedTest(name, { key, fresh, prepare: (page) => load(page, recorded, options) }, body);
}

/** Declares a test for each checkpoint among the cases. */
export function checkpointTests(topic, cases) {
  for (const model of new Set(cases.map(({ model }) => model))) {
    const own = cases.filter((recorded) => recorded.model === model);
    modelTest(`${topic}: ${model.split("/").at(-1)}`, own[0], (page, t) => assertEachAnswers(page, t, own));
  }
}

export function asOnAGpuTest(topic, recorded) {
  const name = `${topic}: ${recorded.name}, with hardware kernels and small buffers`;
  modelTest(name, recorded, (page, t) => assertEachAnswers(page, t, [recorded]), { options: AS_ON_A_GPU });
}

export function generate(page, request) {
  return page.evaluate((request) => ask(request), request);
}

/** Makes the request, and checks the answer and its streamed text against the recorded one. */
export async function assertAnswers(page, recorded, request = requestFor(recorded)) {
  const { answer, events, pieces } = await generate(page, request);
  const largest = assertAgrees(answer, recorded);
  assert.equal(pieces.join(""), answer.text, "the streamed text differs from the answer");
  return { answer, events, largest };
}

/** Asks the loaded model every case, so that a failure shows which of them share it. */
export async function assertEachAnswers(page, t, cases) {
  const failures = [];
  let largest = 0;
  for (const recorded of cases) {
    try {
      largest = Math.max(largest, (await assertAnswers(page, recorded)).largest);
    } catch (error) {
      failures.push(`${recorded.name}: ${error.message}`);
    }
  }
  assert.ok(failures.length === 0, failures.join("\n"));
  t.diagnostic(`${cases.length} cases; largest logprob difference ${largest.toExponential(1)}`);
}

/** Asks a case with its first part replaced by what `makePart` gives in the tab. That gets the original's URL. */
export function generateWith(page, recorded, makePart, options = {}) {
  const request = requestFor(recorded, options);
  const [part] = request.messages[0].content;
  const made = `await (${makePart})(${JSON.stringify(part[part.type])})`;
  return page.evaluate(`(async () => ask(withPart(${JSON.stringify(request)}, ${made})))()`);
}

/** Each of `forms` makes a part in the tab that must give the recorded answer. */
export async function assertEachFormAnswers(page, recorded, forms) {
  for (const [form, makePart] of Object.entries(forms)) {
    try {
      assertAgrees((await generateWith(page, recorded, makePart)).answer, recorded);
    } catch (error) {
      assert.fail(`${form}: ${error.message}`);
    }
  }
}

/** Runs `call` in the tab, and checks the error that it must end in. Gives its message. */
export async function assertFails(page, code, call, argument) {
  const error = await page.evaluate(
    `(${call})(${JSON.stringify(argument)}).then(
      () => ({ message: "it succeeded" }),
      (error) => ({ isOurs: error instanceof ocellus.OcellusError, code: error.code, message: error.message }),
    )`,
  );
  assert.deepEqual([error.isOurs, error.code], [true, code], `expected ${code}, got ${JSON.stringify(error)}: ${call}`);
  assert.match(error.message, /\w+ \w+/);
  return error.message;
}

export function assertRefused(page, code, request) {
  return assertFails(page, code, (request) => ask(request), request);
}

/** Each row has a code, a pattern for the message, and a function that makes in the tab a part that is refused so. */
export async function assertPartsRefused(page, rows) {
  for (const [code, pattern, makePart] of rows) {
    const call = `async () => model.generate([{ role: "user", content: [await (${makePart})()] }])`;
    assert.match(await assertFails(page, code, call), pattern);
  }
}
