/** The page with the real package, its service worker and tiny checkpoints. */

import assert from "node:assert/strict";
import { FLORENCE, named, repoPath, TINY } from "../cases.js";
import {
  answered,
  button,
  CAT,
  clipboard,
  configure,
  idle,
  lastAnswer,
  openModels,
  pageTest,
  pick,
  runTask,
  started,
  useModel,
} from "./visit.js";

const cachedUrls = (page) =>
  page.evaluate(async () => {
    const kept = await Promise.all((await caches.keys()).map(async (name) => (await caches.open(name)).keys()));
    return kept.flat().map(({ url }) => url);
  });

async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 300, `never true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

const controlled = (page) => page.waitForFunction(() => navigator.serviceWorker.controller?.state === "activated");
const releaseOf = (page) => page.locator("script").evaluate(({ src }) => src.match(/releases\/(\w+)/)[1]);

/** Makes the host serve the same files as a release of another name, and no longer as this one. */
function publishAgain(host, from, to) {
  const { read } = host;
  host.read = async (path) => {
    if (path.includes(from)) throw new Error("the old release is gone");
    const body = await read(path.replace(to, from));
    return path.includes(to) ? body : Buffer.from(body.toString().replaceAll(from, to));
  };
}

pageTest("answers about a picture as transformers does, and again offline", { webgpu: true }, async (page, host) => {
  const { prompt, max_new_tokens, expected } = named(TINY, "vlm-tile");
  const assertAnswers = async () => {
    await answered(page, () => button(page, prompt).click());
    assert.deepEqual(await lastAnswer(page).locator(".notice, .notes p").allTextContents(), []);
    await button(page, "Copy").click();
    assert.equal(await clipboard(page), expected.text);
    const figures = await page.locator(".figures span").allTextContents();
    assert.match(figures.join(), /^Reached the length limit,First token in [\d.]+ m?s,[\d.]+ tokens\/s,12 tokens$/);
  };
  await controlled(page);
  assert.deepEqual(
    host.requests.filter((path) => /\.(wasm|safetensors)$/.test(path)),
    [],
  );
  await configure(page, { "Longest answer": max_new_tokens });
  await useModel(page, "./fixtures/tiny-smolvlm");
  await assertAnswers();
  assert.match(await page.locator("#footnote").textContent(), /^Runs on \S/);
  await until(async () => (await cachedUrls(page)).some((url) => url.endsWith(".wasm")));
  assert.deepEqual(
    (await cachedUrls(page)).filter((url) => url.includes("fixtures")),
    [],
  );

  host.close();
  await page.reload();
  await page.getByText("tiny-smolvlm is stored in this browser").waitFor();
  await assertAnswers();

  await openModels(page);
  await page.getByRole("button", { name: /^Remove .*tiny-smolvlm/ }).click();
  await page.getByText("Nothing yet.").waitFor();
});

pageTest("draws the boxes that transformers finds, with a model from a folder", { webgpu: true }, async (page) => {
  const { model, options, expected } = named(FLORENCE, "florence2-od-greedy");
  await configure(page, { "Longest answer": options.max_new_tokens, Beams: options.num_beams });
  await openModels(page);
  await page.locator("#folder").setInputFiles(repoPath(model));
  await button(page, "Load").click();
  await idle(page);
  await pick(page, CAT);
  await page.getByLabel("Task").selectOption("Detect objects");
  await runTask(page);

  const { bboxes, labels } = expected.parsed["<OD>"];
  await page.locator(".overlay").waitFor();
  const corners = await page
    .locator("polygon")
    .evaluateAll((all) => all.map(({ points }) => [points[0], points[2]].flatMap(({ x, y }) => [x, y])));
  assert.deepEqual(corners, bboxes);
  assert.deepEqual(await page.locator(".tag").allTextContents(), labels);
});

pageTest("takes a new release whole, and then drops the old", {}, async (page, host) => {
  await controlled(page);
  const [old, next] = [await releaseOf(page), "0123456789ab"];
  await page.evaluate(() => navigator.serviceWorker.controller.postMessage("keep"));
  await until(async () => (await cachedUrls(page)).some((url) => url.endsWith(".wasm")));
  publishAgain(host, old, next);

  await page.reload();
  await started(page);
  const loaded = await page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  assert.equal(await releaseOf(page), next);
  assert.deepEqual(
    loaded.filter((url) => url.includes(old)),
    [],
  );
  await page.evaluate(async () => void (await (await navigator.serviceWorker.ready).update()));
  await until(() => page.evaluate(async () => Boolean((await navigator.serviceWorker.ready).waiting)));
  assert.ok(
    (await cachedUrls(page)).some((url) => url.includes(old)),
    "an open tab may still need the old release",
  );

  await page.goto(new URL("/elsewhere", host.url).href);
  await until(async () => !(await cachedUrls(page)).some((url) => url.includes(old)));
  assert.ok((await cachedUrls(page)).some((url) => url.includes(next) && url.endsWith(".wasm")));
  host.close();
  await page.goto(host.url);
  await started(page);
  assert.equal(await releaseOf(page), next);
});
