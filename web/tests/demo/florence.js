/** Florence-2's menu, its drawings, and choosing a region. */

import assert from "node:assert/strict";
import { FOUND } from "./samples.js";
import {
  alertText,
  answered,
  button,
  CAT,
  clipboard,
  lastAnswer,
  lastCall,
  lastText,
  pageTest,
  pick,
  rescript,
  runTask,
  useModel,
} from "./visit.js";

const CAT_WIDTH = 451;

/** Where each shape lies on the screen, in pixels of the picture beneath it. */
async function drawn(page) {
  await lastAnswer(page).locator(".overlay").waitFor();
  const measure = (stage) => {
    const image = stage.querySelector("img");
    const { x, y, width } = image.getBoundingClientRect();
    const pixel = (length) => Math.round((length * image.naturalWidth) / width);
    return [...stage.querySelectorAll("polygon")].map((shape) => {
      const { left, top, right, bottom } = shape.getBoundingClientRect();
      return `${shape.classList} ${[left - x, top - y, right - x, bottom - y].map(pixel)}`;
    });
  };
  return lastAnswer(page).locator(".stage").evaluate(measure);
}

const NARROW = { viewport: { width: 380, height: 700 } };

pageTest(
  "draws Florence-2's boxes and masks over the picture",
  { script: { result: FOUND }, ...NARROW },
  async (page) => {
    await useModel(page, /Florence/);
    assert.equal(await page.getByLabel("Task").locator("option").count(), 15);
    await answered(page, () => button(page, "Find the eyes").click());
    const { task, image, options } = await lastCall(page, "task");
    assert.deepEqual([task, image.name, options], ["<OPEN_VOCABULARY_DETECTION>", "cat.png", { text: "eye" }]);
    assert.deepEqual(await drawn(page), ["box 134,85,210,148", "box 294,108,344,166", "mask 232,226,293,268"]);
    assert.deepEqual(await page.locator(".tag").allTextContents(), ["eye", "eye", "nose"]);
    await button(page, "Copy").click();
    assert.deepEqual(JSON.parse(await clipboard(page)), FOUND);

    await rescript(page, { result: { quad_boxes: [[10, 20, 90, 10, 100, 40, 20, 50]], labels: ["<b>OPEN</b>"] } });
    await page.getByLabel("Task").selectOption("Read and locate the text");
    await runTask(page);
    assert.deepEqual((await lastCall(page, "task")).options, {}, "the last task's phrase was sent");
    assert.deepEqual(await drawn(page), ["box 10,10,100,50"]);
    assert.equal(await lastAnswer(page).getByRole("listitem").textContent(), "<b>OPEN</b> 10, 10, 100, 50");

    await rescript(page, { result: { polygons: [[[]]], labels: [""] } });
    await runTask(page);
    assert.equal(await lastText(page), "Nothing was found.");
  },
);

pageTest("takes a region by dragging, or by its edges", { script: { result: "an *eye*" } }, async (page) => {
  await useModel(page, /Florence/);
  await page.getByLabel("Task").selectOption("Describe a region");
  await button(page, "Run").click();
  assert.equal(await alertText(page), "Add a picture first.");
  await button(page, "Dismiss").click();
  await pick(page, CAT);
  await button(page, "Run").click();
  assert.match(await alertText(page), /^Drag over the picture/);

  const { x, y, width } = await page.locator("#region-stage img").boundingBox();
  const at = (left, top) => [x + (left * width) / CAT_WIDTH, y + (top * width) / CAT_WIDTH];
  await page.mouse.move(...at(210, 150));
  await page.mouse.down();
  await page.mouse.move(...at(-40, 80), { steps: 3 });
  await page.mouse.up();
  await page.mouse.move(...at(300, 200));
  await runTask(page);
  assert.deepEqual((await lastCall(page, "task")).options, { region: [0, 80, 210, 150] });
  assert.equal(await lastText(page), "an *eye*");
  assert.deepEqual(await drawn(page), ["box 0,80,210,150"]);

  await page.getByLabel("Left").fill("130");
  await answered(page, () => page.keyboard.press("Enter"));
  assert.deepEqual((await lastCall(page, "task")).options, { region: [130, 80, 210, 150] });
});
