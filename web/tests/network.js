/** What is fetched, and when: everything at load, so that no request can tell of a prompt or an answer. */

import assert from "node:assert/strict";
import { assertAnswers, assertEachAnswers, assertRefused, load } from "./calls.js";
import { GEMMA, mediaPaths, named, PHI_MULTIMODAL, requestFor } from "./cases.js";
import { FULL, packageTest, SITE } from "./harness.js";

/** Lists the requests of the tab and of its worker from now on. */
function recordRequests(page) {
  const requests = [];
  page.context().on("request", (request) => requests.push({ url: request.url(), range: request.headers().range }));
  return requests;
}

function weightBytes(requests) {
  const ranges = requests.filter(({ url, range }) => url.endsWith(".safetensors") && range);
  const ends = ranges.map(({ range }) => range.match(/\d+/g).map(Number));
  return ends.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

const SILENT = [
  [GEMMA, ["gemma4-non-ascii", "gemma4-beams", "gemma4-audio-short", "gemma4-few-image-tokens"]],
  [PHI_MULTIMODAL, ["phi4-multimodal-text", "phi4-multimodal-short-audio", "phi4-multimodal-portrait"]],
];

for (const [all, names] of FULL ? SILENT : SILENT.slice(0, 1)) {
  const cases = names.map((name) => named(all, name));
  packageTest(`network: ${cases[0].model.split("/").at(-1)} makes no request once it is loaded`, async (page, t) => {
    const requests = recordRequests(page);
    await load(page, cases[0]);
    assert.ok(weightBytes(requests.splice(0)) > 0, "the worker's requests are not seen");
    await assertEachAnswers(page, t, cases);
    // The messages name their media by URL.
    const ownRequests = cases.flatMap(mediaPaths).map((path) => SITE + path);
    assert.deepEqual(requests.map(({ url }) => url).sort(), ownRequests.sort());
  });
}

packageTest("network: naming the inputs fetches less, and another input is then refused", async (page) => {
  const [seen, heard] = ["gemma4-few-image-tokens", "gemma4-audio-short"].map((name) => named(GEMMA, name));
  const requests = recordRequests(page);
  const fetched = [];
  for (const inputs of [undefined, ["text"], ["text", "image"]]) {
    await page.evaluate(async () => {
      globalThis.model?.dispose();
      for (const { id } of await ocellus.storedModels()) await ocellus.removeStoredModel(id);
    });
    await load(page, seen, { inputs });
    fetched.push(weightBytes(requests.splice(0)));
  }
  const [everything, text, textAndImage] = fetched;
  assert.ok(text < textAndImage && textAndImage < everything, `${fetched} bytes were fetched`);

  assert.match(await assertRefused(page, "unsupported_input", requestFor(heard)), /inputs/);
  await assertAnswers(page, seen);
  assert.equal(weightBytes(requests), 0);
});

/** Runs in the worker. */
function denyStorage() {
  navigator.storage.getDirectory = () => Promise.reject(new DOMException("denied", "SecurityError"));
  globalThis.refusals = 0;
  Response.prototype.blob = () => Promise.reject(new TypeError(`no room for blob ${++refusals}`));
}

packageTest("network: with neither storage nor room for blobs, a note says so and no request is made", async (page) => {
  const recorded = named(GEMMA, "gemma4-text");
  await page.context().route("**/ocellus/worker.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: `(${denyStorage})();${await response.text()}` });
  });
  const { progress } = await load(page, recorded);
  const [worker] = page.workers();
  assert.match(progress.at(-1).text, /was not kept/);
  assert.ok((await worker.evaluate(() => refusals)) > 0, "nothing was to be stored");
  const requests = recordRequests(page);
  await assertAnswers(page, recorded);
  assert.deepEqual(requests, []);
});
