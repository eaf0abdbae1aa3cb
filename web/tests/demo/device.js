/** The device, its self-test, and browsers without WebGPU. */

import assert from "node:assert/strict";
import { assertAccessible, button, clipboard, openModels, pageTest, rescript, screenshot, started } from "./visit.js";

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
