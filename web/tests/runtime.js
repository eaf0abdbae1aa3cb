/** The wasm module: its kernels, the first checkpoints, the real ones, and browsers that cannot run it. */

import assert from "node:assert/strict";
import { assertAnswers, assertFails, assertRefused, checkpointTests, modelTest } from "./calls.js";
import { chosen, modelUrl, named, PICTURE_CASE, REAL, requestFor, TINY } from "./cases.js";
import { FULL, packageTest, SITE } from "./harness.js";

/** Each stored type, a prompt and an answer past the first chunk, and split pictures. */
const EVERYDAY = [
  "llama-control-tokens",
  "llama-long-prompt",
  "llama-stop",
  "f16-plain",
  "f32-plain",
  "vlm-system",
  "vlm-two-images",
];

function agreementTest(name, recorded, options) {
  const body = async (page, t, { device, progress }) => {
    const { answer, events, largest } = await assertAnswers(page, recorded);

    const { done, total } = progress.findLast(({ stage }) => stage === "weights") ?? {};
    assert.ok(total > 0 && done === total, `load progress ended at ${done} of ${total}`);
    const encoded = events.some(({ stage }) => stage === "encode");
    assert.ok(encoded || recorded.images.length === 0, "no progress was reported while encoding");

    const timings = Object.entries(answer.timings).map(([stage, ms]) => `${stage} ${Math.round(ms)}`);
    t.diagnostic(`largest logprob difference ${largest.toExponential(1)}; ${timings.join(", ")}; on ${device}`);
  };
  modelTest(name, recorded, body, { options, fresh: true });
}

packageTest("every kernel equals its definition", async (page, t) => {
  const { device, checks, speed, progress } = await page.evaluate(async () => {
    const progress = [];
    return { ...(await ocellus.selfTest({ onProgress: (report) => progress.push(report) })), progress };
  });
  assert.ok(checks.length > 0, "no kernel was checked");
  const failed = checks.filter(({ failure }) => failure !== null);
  assert.deepEqual(failed, []);
  assert.ok(progress.length > 1 && progress.every(({ done, total }) => done <= total), JSON.stringify(progress));
  assert.ok(speed.gigaflops > 0 && speed.weight_gigabytes_per_second > 0, JSON.stringify(speed));
  t.diagnostic(`${checks.length} kernel variants; ${JSON.stringify(speed)}; on ${device}`);
});

modelTest("static constructors run once", PICTURE_CASE, async (page) => {
  await assertAnswers(page, PICTURE_CASE);
  const runs = await page.workers()[0].evaluate(async () => {
    const { constructorRuns } = await import(new URL("wasm/ocellus.js", location.href).href);
    return Array.from({ length: 50 }, constructorRuns);
  });
  assert.deepEqual(new Set(runs), new Set([1]));
});

checkpointTests("tiny", chosen(TINY, EVERYDAY));

// A software adapter would otherwise never run the tile sizes meant for GPUs, nor a tiny weight be split.
agreementTest(`tiny: ${PICTURE_CASE.name}, with hardware kernels and split weights`, PICTURE_CASE, {
  kernels: "hardware",
  max_buffer_bytes: 1024,
});

packageTest("error: a missing model", async (page) => {
  await assertFails(page, "model_not_found", (url) => ocellus.load(url), `${SITE}tests/fixtures/no-such-model`);
});

modelTest("error: a bad image or option, after which the model still answers", PICTURE_CASE, async (page) => {
  const withTextAsImage = (request) => ask(withPart(request, { type: "image", image: new Blob(["not a picture"]) }));
  await assertFails(page, "invalid_image", withTextAsImage, requestFor(PICTURE_CASE));
  await assertRefused(page, "invalid_option", requestFor(PICTURE_CASE, { temperature: -1 }));
  await assertAnswers(page, PICTURE_CASE);
});

packageTest(
  "error: a browser that cannot run it says why, and downloads no module",
  async (page) => {
    const requests = [];
    page.context().on("request", (request) => requests.push(request.url()));
    const lacks = {
      no_adapter: () => {},
      no_timestamp_query: () => Object.assign(navigator.gpu, { requestAdapter: async () => ({ features: new Set() }) }),
      no_webgpu: () => delete Navigator.prototype.gpu,
      insecure_context: () => Object.defineProperty(globalThis, "isSecureContext", { value: false }),
      no_wasm: () => delete globalThis.WebAssembly,
      no_worker: () => delete globalThis.Worker,
    };
    for (const [code, takeAway] of Object.entries(lacks)) {
      await page.evaluate(takeAway);
      const reason = await assertFails(page, code, (url) => ocellus.load(url), modelUrl(PICTURE_CASE));
      assert.deepEqual(await page.evaluate(() => ocellus.checkSupport()), { supported: false, code, reason });
    }
    assert.deepEqual(requests, []);
  },
  { flags: "no-webgpu" },
);

packageTest("error: the wasm module does not load", async (page) => {
  await page.context().route("**/*.wasm", (route) => route.fulfill({ status: 404 }));
  await assertFails(page, "crashed", (url) => ocellus.load(url), modelUrl(PICTURE_CASE));
});

for (const name of ["smollm2-short", ...(FULL ? ["smolvlm-tile-short", "smollm2", "smolvlm-tile"] : [])]) {
  agreementTest(`real: ${name}`, named(REAL, name));
}
