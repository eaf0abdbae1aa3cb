/** The page by keyboard, on a phone, in light and dark, and under axe. */

import assert from "node:assert/strict";
import { FOUND, LOGPROBS, MARKDOWN, STORED } from "./samples.js";
import {
  answered,
  ask,
  assertAccessible,
  button,
  CAT,
  callsOf,
  configure,
  idle,
  lastCall,
  openModels,
  pageTest,
  pick,
  rescript,
  runTask,
  screenshot,
  type,
  useModel,
} from "./visit.js";

const LOOKS = {
  light: { colorScheme: "light" },
  "phone-dark": { colorScheme: "dark", viewport: { width: 320, height: 640 }, hasTouch: true, isMobile: true },
};

/** The elements that can be scrolled sideways, which only a table may. */
function tooWide() {
  const boxes = document.querySelectorAll("html, #scroller, #dock, dialog[open], dialog[open] .body");
  return [...boxes].filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id || box.className);
}

for (const [look, options] of Object.entries(LOOKS)) {
  pageTest(`every view passes axe and fits, ${look}`, { script: { pieces: [MARKDOWN] }, ...options }, async (page) => {
    const check = async (state) => {
      await screenshot(page, `${look}-${state}`);
      await assertAccessible(page, state);
      assert.deepEqual(await page.evaluate(tooWide), [], state);
    };
    const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    assert.equal(Number(background.match(/\d+/)) < 128, options.colorScheme === "dark");
    await check("welcome");

    await rescript(page, { stored: STORED, holdAt: "load" });
    await openModels(page);
    await page.getByText("partly downloaded").waitFor();
    await check("models");
    await page.keyboard.press("Escape");

    await pick(page, CAT);
    await type(page, "Describe this picture.");
    await page.getByText("129 MB of 516 MB").waitFor();
    await check("loading");
    await answered(page, () => page.evaluate(() => resume()));
    await check("answer");

    await configure(page, { "Colour tokens": true, Random: true });
    await rescript(page, { holdAt: null, answer: { logprobs: LOGPROBS } });
    await ask(page, "Where is it?");
    await pick(page, { name: "notes.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF") });
    await check("probabilities");
    await button(page, "Settings").click();
    await check("settings");
    await page.keyboard.press("Escape");

    await button(page, "Device").click();
    await button(page, "Run the self-test").click();
    await page.getByText("Every kernel is right").waitFor();
    await check("device");
    await page.keyboard.press("Escape");

    await useModel(page, /Florence/);
    await rescript(page, { result: FOUND, answer: {} });
    await pick(page, CAT);
    await runTask(page);
    await page.locator(".overlay").waitFor();
    await check("findings");
    await page.getByLabel("Task").selectOption("Describe a region");
    for (const [edge, value] of Object.entries({ Left: 120, Top: 70, Right: 360, Bottom: 180 })) {
      await page.getByLabel(edge, { exact: true }).fill(String(value));
    }
    await check("region");
  });
}

pageTest("works by keyboard alone", { script: {} }, async (page) => {
  const focused = () => page.evaluate(() => document.activeElement.textContent.trim() || document.activeElement.id);
  const tabTo = async (name, key = "Tab") => {
    for (let presses = 0; presses < 20; presses++) {
      await page.keyboard.press(key);
      if ((await focused()).includes(name)) return;
    }
    assert.fail(`${key} does not reach ${name}`);
  };

  await tabTo("What is in this picture?");
  await answered(page, () => page.keyboard.press("Enter"));
  assert.equal(await focused(), "message");
  assert.equal(await page.locator("#announcer").textContent(), "Answer: A cat with green eyes.");

  await page.keyboard.type("One");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("two");
  await rescript(page, { holdAt: "decode" });
  await page.keyboard.press("Enter");
  await page.locator("#amount", { hasText: "1 token" }).waitFor();
  await answered(page, () => page.keyboard.press("Escape"));
  assert.equal((await lastCall(page, "generate")).messages.at(-1).content[0].text, "One\ntwo");

  await rescript(page, { holdAt: null });
  await tabTo("Retry", "Shift+Tab");
  await answered(page, () => page.keyboard.press("Space"));
  assert.equal((await callsOf(page, "generate")).length, 3);

  await tabTo("Model:", "Shift+Tab");
  for (const key of ["Enter", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await idle(page);
  assert.match((await lastCall(page, "load")).model, /Florence/);
  assert.match(await focused(), /Florence/);
});
