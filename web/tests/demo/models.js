/** Choosing, storing and removing models. */

import assert from "node:assert/strict";
import { repoPath } from "../cases.js";
import { SITE } from "../harness.js";
import { STORED } from "./samples.js";
import {
  alertText,
  button,
  callsOf,
  idle,
  lastCall,
  openModels,
  pageTest,
  rescript,
  started,
  useModel,
} from "./visit.js";

pageTest("lists sizes and what was checked, and loads only on a click", { script: {} }, async (page) => {
  await openModels(page);
  const options = page.locator("#model-list label");
  const checked = await options
    .filter({ hasText: /(?<!Not )Checked on real weights/ })
    .locator("strong")
    .allTextContents();
  assert.deepEqual(checked, ["SmolVLM 256M", "SmolLM2 135M", "BART large CNN"]);
  const sizes = await options.locator(".size").allTextContents();
  assert.deepEqual(sizes, ["517 MB", "463 MB", "4.4 GB", "10.3 GB", "271 MB", "1.6 GB"]);

  await page.getByRole("radio", { name: /Qwen2-VL/ }).check();
  await page.getByLabel("Look for a newer revision").check();
  assert.deepEqual(await page.evaluate(() => calls), []);
  await rescript(page, { loadNote: "The model was not kept." });
  await button(page, "Download 4.4 GB and load").click();
  await idle(page);
  const expected = { name: "load", model: "Qwen/Qwen2-VL-2B-Instruct", options: { quantize: "q4", update: true } };
  assert.deepEqual(await lastCall(page, "load"), expected);
  await page.getByText("The model was not kept.").waitFor();

  await page.reload();
  await started(page);
  assert.equal(await page.locator("#model-name").textContent(), "Qwen2-VL 2B");
  assert.deepEqual(await page.evaluate(() => calls), []);
});

pageTest("takes a hub id, a URL or a folder, and checks a size first", { script: {} }, async (page, host) => {
  await openModels(page);
  await page.getByLabel("Hub id or URL").fill(" someone/tune ");
  await button(page, "Check size").click();
  await page.getByText("4.4 GB, for text and pictures. GPU memory: 4.9 GB (as published), 2.1 GB (4 bits).").waitFor();
  assert.deepEqual(await page.evaluate(() => calls), [{ name: "inspect", model: "someone/tune" }]);

  const chooser = page.waitForEvent("filechooser");
  await button(page, "Pick a folder").click();
  await (await chooser).setFiles(repoPath("tests/fixtures/tiny-bart"));
  await page.waitForFunction(() => document.getElementById("model-id").value === "folder:tiny-bart");
  await button(page, "Load").click();
  await idle(page);
  assert.ok((await lastCall(page, "load")).model.some(({ name }) => name === "model.safetensors"));

  await useModel(page, "https://huggingface.co/someone/tune");
  assert.equal((await lastCall(page, "load")).model, "someone/tune");
  await rescript(page, { failAt: "load" });
  await useModel(page, "./mine");
  assert.equal((await lastCall(page, "load")).model, `${host.url}mine`);
  assert.equal(await alertText(page), "<b>load</b> failed");
});

pageTest("takes hub ids from the development server", { script: {}, url: SITE }, async (page) => {
  const model = `${SITE}models/HuggingFaceTB/SmolVLM-256M-Instruct`;
  await rescript(page, { stored: [{ ...STORED[0], model }] });
  await useModel(page, /SmolVLM/);
  assert.equal((await lastCall(page, "load")).model, model);
  assert.equal(await page.locator("#stored-list strong").textContent(), "SmolVLM 256M");
});

pageTest("lists stored models, and uses and removes them", { script: { stored: STORED } }, async (page) => {
  await page.getByText("SmolVLM 256M is stored in this browser").waitFor();
  await openModels(page);
  const details = await page.locator("#stored-list .hint").allTextContents();
  assert.deepEqual(details, ["As published · 517 MB · commit 7e3e67e", "4 bits · 1.3 GB · partly downloaded"]);
  await page.getByRole("button", { name: /^Use folder:my-tune/ }).click();
  await idle(page);
  const { model, options } = await lastCall(page, "load");
  assert.deepEqual([model, options.quantize], ["folder:my-tune", "q4"]);

  await openModels(page);
  await rescript(page, { failAt: "remove" });
  await page.getByRole("button", { name: /^Remove SmolVLM/ }).click();
  await page.getByRole("alert").getByText("remove</b> failed").waitFor();
  assert.deepEqual(await callsOf(page, "dispose"), [], "another model's removal unloaded this one");

  await rescript(page, { failAt: null });
  await page.getByRole("button", { name: /^Remove folder:my-tune/ }).click();
  await page.getByText("partly downloaded").waitFor({ state: "detached" });
  assert.deepEqual(await page.evaluate(() => calls.slice(-2)), [{ name: "dispose" }, { name: "remove", id: "b" }]);
});
