/** GPUs that are missing, weak, full or lost, and loading again afterwards in the same page. */

import assert from "node:assert/strict";
import { assertAnswers, assertFails, assertRefused, load } from "./calls.js";
import { modelUrl, named, requestFor, TINY } from "./cases.js";
import * as faults from "./faults.js";
import { packageTest } from "./harness.js";

const CASE = named(TINY, "llama-plain");

const isUsable = (page) => page.evaluate(() => model.usable);

async function loadInWorker(page) {
  const [worker] = await Promise.all([page.waitForEvent("worker"), load(page, CASE)]);
  return worker;
}

packageTest("device: each fault at load has its own error", async (page) => {
  for (const [fault, code, told] of [
    [faults.noAdapter, "no_device", /no WebGPU device/],
    [faults.lowLimits, "unsupported_device", /allows 128 invocations a workgroup/],
    [faults.noTimestamps, "unsupported_device", /timestamp-query/],
    [faults.corruptShaders, "shader_failed", /refused a shader/],
    [faults.uncompilableShaders, "shader_failed", /too complex/],
    [faults.noMemory, "out_of_memory", /the GPU was full/],
  ]) {
    const refusal = () => assertFails(page, code, (url) => ocellus.load(url), modelUrl(CASE));
    assert.match(await faults.withFault(page, fault, refusal), told);
  }
});

packageTest("device: a loss fails the answer and those behind it, and the model loads again", async (page) => {
  await (await loadInWorker(page)).evaluate(faults.lossInMidAnswer);
  const { text, errors } = await page.evaluate(async ({ messages }) => {
    let text = "";
    const onEvent = (event) => {
      if (event.type === "text") text += event.text;
    };
    const options = { min_new_tokens: 50, max_new_tokens: 50, onEvent };
    const answers = [model.generate(messages, options), model.generate(messages)];
    const errors = (await Promise.allSettled(answers)).map(({ reason }) => `${reason?.code}: ${reason?.message}`);
    return { text, errors };
  }, requestFor(CASE));
  for (const error of errors) assert.match(error, /^device_failed: the GPU was lost/);
  assert.ok(text && CASE.expected.text.startsWith(text), `${JSON.stringify(text)} does not begin the answer`);
  assert.equal(await isUsable(page), false);

  await load(page, CASE);
  await assertAnswers(page, CASE);
});

packageTest("device: a model outlives another's loss, and hears of its own while idle", async (page) => {
  const own = await loadInWorker(page);
  await own.evaluate(faults.exposeDevice);
  await page.evaluate(() => void Object.assign(globalThis, { kept: model, model: undefined }));
  await (await loadInWorker(page)).evaluate(faults.lossInMidAnswer);
  await assertRefused(page, "device_failed", requestFor(CASE, { min_new_tokens: 50, max_new_tokens: 50 }));

  await page.evaluate(() => void Object.assign(globalThis, { model: kept }));
  await assertAnswers(page, CASE);
  await own.evaluate(() => void setTimeout(() => usedDevice.destroy(), 100));
  await page.waitForFunction(() => !model.usable);
  assert.match(await assertRefused(page, "device_failed", requestFor(CASE)), /was lost/);
});

packageTest("device: running out of memory in an answer ends the model", async (page) => {
  await (await loadInWorker(page)).evaluate(faults.noMemory);
  assert.match(await assertRefused(page, "out_of_memory", requestFor(CASE)), /ran out of memory/);
  assert.equal(await isUsable(page), false);
});
