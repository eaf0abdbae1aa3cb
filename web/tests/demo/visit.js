/** Opening the demo page in a test, and the steps that its tests share. */

import assert from "node:assert/strict";
import { join, resolve } from "node:path";
import { after } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { repoPath } from "../cases.js";
import { browserTest, nodeTest } from "../harness.js";
import { staticHost } from "./static-host.js";

export const CAT = repoPath("examples/cat.png");

const STEP_TIMEOUT_MS = { standIn: 15_000, real: 180_000 };

/**
 * Opens the page as a new visitor. With a `script` the stand-in plays the package; without one the real package runs.
 * `problems` gathers uncaught errors and breaches of the page's security policy.
 */
async function visit(browser, t, { script, url, ...options } = {}) {
  const host = await staticHost(t);
  const context = await browser.newContext({
    serviceWorkers: script ? "block" : "allow",
    permissions: ["clipboard-read", "clipboard-write"],
    viewport: { width: 1100, height: 760 },
    ...options,
  });
  t.after(() => context.close());
  context.setDefaultTimeout(script ? STEP_TIMEOUT_MS.standIn : STEP_TIMEOUT_MS.real);
  if (script) {
    await context.route("**/ocellus/index.js", (route) =>
      route.fulfill({ path: repoPath("web/tests/demo/stand-in.js") }),
    );
    await context.addInitScript((script) => Object.assign(globalThis, { script }), script);
  }
  const page = await context.newPage();
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
  await page.goto(url ?? host.url);
  await started(page);
  return { page, host, problems };
}

export function started(page) {
  return page.locator("#footnote:not(:empty)").waitFor();
}

let plainBrowser;

after(async () => (await plainBrowser)?.close());

/**
 * Declares a test whose body gets the page and its host. `options` are those of `visit`. Unless it has `webgpu`, it
 * runs in a browser with no GPU, which draws pages faster than a software one, and with a fake camera and microphone.
 */
export function pageTest(name, { webgpu, ...options }, body) {
  const run = async (browser, t) => {
    const { page, host, problems } = await visit(browser, t, options);
    await body(page, host);
    assert.deepEqual(problems, []);
  };
  if (webgpu) return browserTest(`page: ${name}`, (tab, t) => run(tab.context().browser(), t));
  nodeTest(`page: ${name}`, async (t) => {
    const args = ["--disable-gpu", "--use-fake-device-for-media-stream"];
    plainBrowser ??= chromium.launch({ executablePath: process.env.CHROMIUM, args });
    await run(await plainBrowser, t);
  });
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const lastAnswer = (page) => page.locator(".answer").last();
export const lastText = (page) => lastAnswer(page).locator(".prose").textContent();
export const alertText = (page) => page.locator("#alert-text:not(:empty)").textContent();
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());
export const rescript = (page, changes) => page.evaluate((changes) => Object.assign(script, changes), changes);
export const callsOf = (page, name) => page.evaluate((name) => calls.filter((call) => call.name === name), name);
export const lastCall = async (page, name) => (await callsOf(page, name)).at(-1);

/** Waits until nothing is loading or answering. */
export function idle(page) {
  return page.locator("#send", { hasNotText: "Stop" }).waitFor();
}

/** Does something that starts an answer, and waits for the answer's end. */
export async function answered(page, start) {
  const finished = ".turn:last-child .answer[aria-busy=false]";
  await page.evaluate((selector) => document.querySelector(selector)?.setAttribute("data-old", ""), finished);
  await start();
  await page.locator(`${finished}:not([data-old])`).waitFor();
  await idle(page);
}

export async function type(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

export const ask = (page, text) => answered(page, () => type(page, text));
export const runTask = (page) => answered(page, () => button(page, "Run").click());

export async function pick(page, files) {
  const chooser = page.waitForEvent("filechooser");
  await button(page, "Add files").click();
  await (await chooser).setFiles(files);
  await page.locator("#tray li, #alert-text:not(:empty)").first().waitFor({ state: "attached" });
}

export const openModels = (page) => page.getByRole("button", { name: /^Model:/ }).click();

/** Loads the listed model whose name matches a pattern, or the one with an id. */
export async function useModel(page, model) {
  await openModels(page);
  if (model instanceof RegExp) await page.getByRole("radio", { name: model }).check();
  else await page.getByLabel("Hub id or URL").fill(model);
  await page.locator("#load").click();
  await idle(page);
}

/** Sets fields of the settings panel, by their labels. */
export async function configure(page, fields) {
  await button(page, "Settings").click();
  for (const [label, value] of Object.entries(fields)) {
    const field = page.locator("#settings").getByLabel(label).first();
    await (typeof value === "boolean" ? field.setChecked(value) : field.fill(String(value)));
  }
  await button(page, "Done").click();
}

export async function assertAccessible(page, state) {
  if (!(await page.evaluate(() => "axe" in globalThis))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false, resultTypes: ["violations"] }));
  const found = violations.flatMap(({ id, nodes }) => nodes.map(({ target }) => `${state}: ${id} at ${target}`));
  assert.deepEqual(found, []);
}

export async function screenshot(page, name) {
  const folder = process.env.OCELLUS_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(resolve(repoPath(""), folder), `${name}.png`) });
}
