/** Second visits with the wasm module. store.js has the store's other cases, which need no model. */

import assert from "node:assert/strict";
import { assertAnswers, generate, load } from "./calls.js";
import { modelUrl, named, readCases, requestFor } from "./cases.js";
import { packageTest, SITE } from "./harness.js";

/** Reloads the page, and refuses and lists every later request for a model or an adapter. */
async function returnOffline(page) {
  const refused = [];
  await page.reload();
  await page.context().route(/fixtures\/(tiny-|adapters)/, (route) => {
    refused.push(route.request().url());
    return route.abort();
  });
  return refused;
}

const stored = (page) => page.evaluate(() => ocellus.storedModels());

function inspect(page, recorded) {
  return page.evaluate((url) => ocellus.inspect(url), modelUrl(recorded));
}

packageTest("visits: a model, its tower and an adapter load again without the network", async (page) => {
  const tuned = named(readCases("adapters.json"), "smolvlm-all-linear-images");
  const { adapter, ...options } = tuned.options;
  const recorded = { ...tuned, options };
  await load(page, recorded, { adapter: SITE + adapter });
  const entries = (await stored(page)).map(({ kind, quantize, whole }) => [kind, quantize, whole].join());
  assert.deepEqual(entries.sort(), ["adapter,none,true", "model,none,true"]);

  const refused = await returnOffline(page);
  await load(page, recorded, { adapter: SITE + adapter });
  await assertAnswers(page, recorded);
  assert.deepEqual(refused, []);
});

packageTest("visits: only the quantised weights are stored, and give the same answer", async (page) => {
  const recorded = named(readCases("mlx.json"), "wide-smolvlm-image");
  const inspection = await inspect(page, recorded);
  const sizes = inspection.memory.map(({ weight_bytes }) => weight_bytes);
  assert.ok(sizes[0] > sizes[1] && sizes[1] > sizes[2], `the weights take ${sizes} bytes`);
  assert.deepEqual(await stored(page), [], "inspecting stored something");

  await load(page, recorded, { quantize: "q4" });
  const { answer: first } = await generate(page, requestFor(recorded));
  assert.deepEqual(first.prompt_token_ids, recorded.expected.prompt_token_ids);
  const [{ quantize, whole, bytes }, ...others] = await stored(page);
  assert.deepEqual([quantize, whole, others], ["q4", true, []]);
  assert.ok(bytes < 0.75 * inspection.download_bytes, `${bytes} of ${inspection.download_bytes} bytes were stored`);

  const refused = await returnOffline(page);
  await load(page, recorded, { quantize: "q4" });
  assert.deepEqual((await generate(page, requestFor(recorded))).answer.logprobs, first.logprobs);
  assert.deepEqual(await inspect(page, recorded), inspection);
  assert.deepEqual(refused, []);
});
