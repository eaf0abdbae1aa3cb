/** The wasm module, through the same client and worker as the page. */

import assert from "node:assert/strict";
import { assertAnswers, assertFails, generate, load } from "./calls.js";
import { modelUrl, named, PICTURE_CASE, REAL, requestFor, TINY } from "./cases.js";
import { browserTest, FULL, SITE, startClient } from "./harness.js";

function agreementTest(name, recorded, options) {
  browserTest(name, async (page, t) => {
    const { device, progress } = await load(page, recorded, options);
    const { answer, events, largest } = await assertAnswers(page, recorded);

    const { done, total } = progress.findLast(({ stage }) => stage === "weights") ?? {};
    assert.ok(total > 0 && done === total, `load progress ended at ${done} of ${total}`);
    const encoded = events.some(({ stage }) => stage === "encode");
    assert.ok(encoded || recorded.images.length === 0, "no progress was reported while encoding");

    const timings = Object.entries(answer.timings).map(([stage, ms]) => `${stage} ${Math.round(ms)}`);
    t.diagnostic(`largest logprob difference ${largest.toExponential(1)}; ${timings.join(", ")}; on ${device}`);
  });
}

browserTest("every kernel equals its definition", async (page, t) => {
  await startClient(page);
  const checks = await page.evaluate(() => client.checkKernels());
  assert.ok(checks.length > 0, "no kernel was checked");
  const failed = checks.filter(({ failure }) => failure !== null);
  assert.deepEqual(failed, []);
  t.diagnostic(`${checks.length} kernel variants`);
});

browserTest("static constructors run once", async (page) => {
  await load(page, PICTURE_CASE);
  await generate(page, PICTURE_CASE);
  const runs = await page.evaluate(() => Promise.all(Array.from({ length: 50 }, () => client.constructorRuns())));
  assert.deepEqual(new Set(runs), new Set([1]));
});

for (const recorded of TINY) agreementTest(`tiny: ${recorded.name}`, recorded);

// A software adapter would otherwise never run the tile sizes meant for GPUs, nor a tiny weight be split.
agreementTest(`tiny: ${PICTURE_CASE.name}, with hardware kernels and split weights`, PICTURE_CASE, {
  kernels: "hardware",
  max_buffer_bytes: 1024,
});

browserTest("error: a missing model", async (page) => {
  await startClient(page);
  await assertFails(page, "model_not_found", (url) => client.load(url), `${SITE}tests/fixtures/no-such-model`);
  await assertFails(page, "no_model", (request) => client.generate(request), requestFor(PICTURE_CASE));
});

browserTest("error: a bad image or option, after which the model still answers", async (page) => {
  await load(page, PICTURE_CASE);
  const request = requestFor(PICTURE_CASE);
  const withTextAsImage = (request) => client.generate(request, [new TextEncoder().encode("not a picture")]);
  await assertFails(page, "invalid_image", withTextAsImage, request);
  const withImage = async ([request, path]) => client.generate(request, [await download(path)]);
  const negative = { ...request, options: { temperature: -1 } };
  await assertFails(page, "invalid_option", withImage, [negative, PICTURE_CASE.images[0]]);
  await assertAnswers(page, PICTURE_CASE);
});

browserTest(
  "error: no device",
  async (page) => {
    await startClient(page);
    await assertFails(page, "no_device", (url) => client.load(url), modelUrl(PICTURE_CASE));
  },
  { flags: "no-webgpu" },
);

browserTest("error: the wasm module does not load", async (page) => {
  await page.context().route("**/*.wasm", (route) => route.fulfill({ status: 404 }));
  await startClient(page);
  await assertFails(page, "crashed", (url) => client.load(url), modelUrl(PICTURE_CASE));
});

for (const name of ["smollm2-short", "smolvlm-tile-short", ...(FULL ? ["smollm2", "smolvlm-tile"] : [])]) {
  agreementTest(`real: ${name}`, named(REAL, name));
}
