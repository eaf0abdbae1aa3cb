/** The page, used as a person would. OCELLUS_SCREENSHOTS names a folder to keep pictures of it in. */

import assert from "node:assert/strict";
import { join, resolve } from "node:path";
import { modelUrl, PICTURE_CASE, repoPath } from "./cases.js";
import { browserTest, SITE } from "./harness.js";

const button = (page, name) => page.getByRole("button", { name, exact: true });
const field = (page, label) => page.getByLabel(label, { exact: true });
const answerText = (page) => page.locator("#answer").textContent();

async function fillIn(page) {
  await field(page, "Picture").setInputFiles(repoPath(PICTURE_CASE.images[0]));
  await field(page, "Question").fill(PICTURE_CASE.prompt);
  await field(page, "Model").fill(modelUrl(PICTURE_CASE));
  await field(page, "Longest answer, in tokens").fill(String(PICTURE_CASE.max_new_tokens));
  await page.getByRole("switch").setChecked(!PICTURE_CASE.no_image_splitting);
}

/** Waits until the page can be asked again, and gives its status and its error. */
async function outcome(page) {
  await page.locator("#ask:enabled").waitFor();
  return { status: await page.locator("#status").textContent(), error: await page.locator("#error").textContent() };
}

async function assertAnswers(page) {
  await button(page, "Ask").click();
  const { status, error } = await outcome(page);
  assert.equal(error, "");
  assert.match(status, PICTURE_CASE.expected.finish_reason === "stop" ? /^Done/ : /length limit/);
  assert.equal(await answerText(page), PICTURE_CASE.expected.text);
}

function recordRequests(page) {
  const urls = [];
  page.context().on("request", (request) => urls.push(request.url()));
  return urls;
}

async function screenshot(page, name) {
  const folder = process.env.OCELLUS_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(resolve(repoPath(""), folder), `${name}.png`), fullPage: true });
}

browserTest("page: streams an answer, and downloads nothing large until asked", async (page) => {
  const requests = recordRequests(page);
  const large = () => requests.filter((url) => /\.(wasm|safetensors)$/.test(url));
  await page.reload();
  assert.equal(await page.getByRole("switch").isChecked(), false);
  await fillIn(page);
  await page.getByAltText("Preview").waitFor();
  await outcome(page);
  assert.deepEqual(large(), []);

  await page.locator("#answer").evaluate((answer) => {
    globalThis.lengths = new Set();
    new MutationObserver(() => lengths.add(answer.textContent.length)).observe(answer, { childList: true });
  });
  await assertAnswers(page);
  assert.ok((await page.evaluate(() => lengths.size)) > 1, "the answer arrived in one piece");
  assert.match(await page.locator("#device").textContent(), /Running on \S/);

  const downloads = large().length;
  assert.ok(downloads > 0);
  await assertAnswers(page);
  assert.equal(large().length, downloads, "a second question loaded the model again");

  await screenshot(page, "wide-light");
  await page.setViewportSize({ width: 320, height: 640 });
  await page.emulateMedia({ colorScheme: "dark" });
  await screenshot(page, "phone-dark");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "too wide for a phone");
});

browserTest("page: Stop ends an answer, and the next one is whole", async (page) => {
  await fillIn(page);
  await field(page, "Longest answer, in tokens").fill("200");
  // A tiny model could finish during a round trip to the test, so the tab itself presses Stop at the first text.
  await page.locator("#answer").evaluate((answer) => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      document.getElementById("stop").click();
    });
    observer.observe(answer, { childList: true });
  });
  await button(page, "Ask").click();
  const { status, error } = await outcome(page);
  assert.equal(error, "");
  assert.match(status, /^Stopped/);
  assert.notEqual(await answerText(page), "");

  await fillIn(page);
  await assertAnswers(page);
});

browserTest("page: loads a picked folder, lists it, and removes it", async (page) => {
  const requests = recordRequests(page);
  await fillIn(page);
  await page.getByLabel("folder on this device").setInputFiles(repoPath(PICTURE_CASE.model));
  await assertAnswers(page);
  assert.ok(!requests.some((url) => url.includes(PICTURE_CASE.model)), "the model came from the server");

  await page.reload();
  await page.getByRole("listitem").getByText("as published, 1 MB, whole").waitFor();
  await page.getByRole("button", { name: /^Use / }).click();
  assert.equal(await field(page, "Model").inputValue(), "folder:tiny-smolvlm");
  await screenshot(page, "stored");
  await page.getByRole("button", { name: /^Remove folder:/ }).click();
  await page.locator("#stored").waitFor({ state: "hidden" });
  assert.equal((await outcome(page)).error, "");
});

browserTest("page: Stop ends a stalled download", async (page) => {
  await fillIn(page);
  const stalled = new Promise((resolve) => page.context().route("**/*.safetensors", resolve));
  await button(page, "Ask").click();
  await stalled;
  await button(page, "Stop").click();
  assert.deepEqual(await outcome(page), { status: "Stopped.", error: "" });

  await page.context().unrouteAll({ behavior: "ignoreErrors" });
  await assertAnswers(page);
});

browserTest("page: takes a hub id from its own server, and shows why a load failed", async (page) => {
  const requests = recordRequests(page);
  await page.context().route(/nobody\/nothing/, (route) => route.fulfill({ status: 404 }));
  await field(page, "Model").fill("nobody/nothing");
  await button(page, "Ask").click();
  assert.match((await outcome(page)).error, /nobody\/nothing/);
  const asked = requests.find((url) => url.includes("nobody/nothing"));
  assert.ok(asked.startsWith(`${SITE}models/nobody/nothing/`), asked);
});

browserTest(
  "page: says what to do without WebGPU",
  async (page) => {
    await page.getByRole("alert").getByText("--enable-unsafe-webgpu").waitFor();
    assert.ok(await button(page, "Ask").isDisabled());
    await screenshot(page, "no-webgpu");

    await page.addInitScript(() => delete Navigator.prototype.gpu);
    await page.reload();
    await page.getByRole("alert").getByText("current Chrome").waitFor();
  },
  { flags: "no-webgpu" },
);
