/** The device, its self-test, its loss, and browsers without WebGPU. */

import assert from "node:assert/strict";
import { named, TINY } from "../cases.js";
import { lossInMidAnswer } from "../faults.js";
import {
  answered,
  ask,
  assertAccessible,
  button,
  clipboard,
  configure,
  lastAnswer,
  openModels,
  pageTest,
  rescript,
  screenshot,
  started,
  useModel,
} from "./visit.js";

pageTest(
  "runs the self-test, and gives a report to copy",
  { script: { software: true, holdAt: "self-test" } },
  async (page) => {
    assert.match(await page.locator("#footnote").textContent(), /Stand-in GPU.*slow/);
    await button(page, "Device").click();
    await button(page, "Run the self-test").click();
    assert.equal(await page.getByRole("progressbar", { name: "Self-test" }).evaluate((bar) => bar.position), 0.25);
    await button(page, "Stop the self-test").click();
    await page.getByText("Stopped.").waitFor();

    await rescript(page, { holdAt: null, kernelFailure: "off by 3" });
    await button(page, "Run the self-test").click();
    await page.getByText("Some kernels are wrong").waitFor();
    await button(page, "Copy the report").click();
    assert.deepEqual((await clipboard(page)).split("\n"), [
      "Ocellus self-test",
      "Device: Stand-in GPU",
      `Browser: ${await page.evaluate(() => navigator.userAgent)}`,
      "Checks passed: 1 of 2",
      "Reading weights: 181 GB/s",
      "Arithmetic: 2,410 GFLOP/s",
      "FAILED attention: off by 3",
    ]);

    await rescript(page, { failAt: "self-test" });
    await button(page, "Run the self-test").click();
    await page.getByRole("group", { name: "Report" }).getByText("FAILED <b>self-test</b> failed").waitFor();
  },
);

pageTest("says what to do without WebGPU", {}, async (page) => {
  await page.getByRole("alert").getByText("--enable-unsafe-webgpu").waitFor();
  assert.ok(await button(page, "Send").isDisabled());
  await assertAccessible(page, "no WebGPU");
  await screenshot(page, "no-webgpu");
  await openModels(page);
  assert.ok(await page.locator("#load").isDisabled());

  await page.addInitScript(() => delete Navigator.prototype.gpu);
  await page.reload();
  await started(page);
  await page.getByRole("alert").getByText("current Chrome").waitFor();
});

pageTest("says that the GPU was lost, and Retry loads the model again", { webgpu: true }, async (page) => {
  const { prompt, max_new_tokens, expected } = named(TINY, "llama-plain");
  await configure(page, { "Longest answer": max_new_tokens });
  await useModel(page, "./fixtures/tiny-llama");
  await page.workers().at(-1).evaluate(lossInMidAnswer);
  await ask(page, prompt);
  assert.match(await lastAnswer(page).getByRole("alert").textContent(), /^the GPU was lost/);
  assert.equal(await page.locator("#model-state.on").count(), 0);

  await answered(page, () => button(page, "Retry").click());
  await button(page, "Copy").click();
  assert.equal(await clipboard(page), expected.text);
});
