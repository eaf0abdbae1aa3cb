/** Calls of the client in a tab. */

import assert from "node:assert/strict";
import { assertAgrees, mediaPaths, modelUrl, requestFor } from "./cases.js";
import { startClient } from "./harness.js";

export async function load(page, recorded, options = {}) {
  await startClient(page);
  return page.evaluate(
    async ([url, options]) => {
      const progress = [];
      return { device: await client.load(url, options, (report) => progress.push(report)), progress };
    },
    [modelUrl(recorded), options],
  );
}

export function generate(page, recorded, request = requestFor(recorded)) {
  return page.evaluate(
    async ([request, paths]) => {
      const events = [];
      const files = await Promise.all(paths.map(download));
      return { answer: await client.generate(request, files, (event) => events.push(event)), events };
    },
    [request, mediaPaths(recorded)],
  );
}

/** Makes the request, and checks the answer and its streamed text against the recorded one. */
export async function assertAnswers(page, recorded, request) {
  const { answer, events } = await generate(page, recorded, request);
  const largest = assertAgrees(answer, recorded);
  const streamed = events.filter(({ type }) => type === "text").map(({ text }) => text);
  assert.equal(streamed.join(""), answer.text, "the streamed text differs from the answer");
  return { answer, events, largest };
}

/** Loads the model that the cases share and asks them all. */
export async function assertAllAnswer(page, t, cases, options) {
  await load(page, cases[0], options);
  await assertEachAnswers(page, t, cases);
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

/** Runs `call` in the tab, and checks the error that it must end in. */
export async function assertFails(page, code, call, argument) {
  const error = await page.evaluate(
    `(${call})(${JSON.stringify(argument)}).then(
      () => ({ message: "it succeeded" }),
      (error) => ({ isError: error instanceof Error, code: error.code, message: error.message }),
    )`,
  );
  assert.deepEqual([error.isError, error.code], [true, code], `expected ${code}, got ${JSON.stringify(error)}`);
  assert.match(error.message, /\w+ \w+/);
  return error.message;
}

/** Checks that a request with these files ends in an error, and gives its message. */
export function assertRefused(page, code, request, paths) {
  const withFiles = async ([request, paths]) => client.generate(request, await Promise.all(paths.map(download)));
  return assertFails(page, code, withFiles, [request, paths]);
}
