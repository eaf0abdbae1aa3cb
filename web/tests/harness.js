/** Starts Chromium for the tests. `cargo xtask test` builds the package, serves it and sets the variables read here. */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

export const SITE = process.env.OCELLUS_TEST_URL;
assert.ok(SITE && process.env.CHROMIUM, "run these tests with `cargo xtask test --browser`");

/** An empty page, with the package as `ocellus` and the helpers of tab/globals.js. */
export const BLANK = `${SITE}web/tests/tab/index.html`;

export const FULL = Boolean(process.env.OCELLUS_TEST_FULL);
const PATTERN = new RegExp(process.env.OCELLUS_TEST_PATTERN ?? "");

/** Generous, since one real tile takes a minute on a software device that has the processor to itself. */
const TEST_TIMEOUT_MS = 20 * 60_000;
const STEP_TIMEOUT_MS = 3 * 60_000;

/** Playwright already turns off the sandbox and background networking. */
const FLAGS = { webgpu: ["--enable-unsafe-webgpu"], "no-webgpu": ["--disable-gpu"] };

const browsers = new Map();
const names = [];
/** The tests that share a tab, by what it is prepared with. */
const groups = new Map();

function browserWith(flags) {
  if (!browsers.has(flags)) {
    const args = ["--disable-quic", ...FLAGS[flags]];
    browsers.set(flags, chromium.launch({ executablePath: process.env.CHROMIUM, args }));
  }
  return browsers.get(flags);
}

after(() => Promise.allSettled([...browsers.values()].map(async (browser) => (await browser).close())));

function isChosen(name) {
  names.push(name);
  return PATTERN.test(name);
}

async function openTab(flags) {
  const page = await (await browserWith(flags)).newPage();
  page.setDefaultTimeout(STEP_TIMEOUT_MS);
  const logged = [];
  page.on("console", (message) => logged.push(`${message.type()}: ${message.text()}`));
  page.on("pageerror", (error) => logged.push(`uncaught: ${error.message}`));
  return { page, logged };
}

/** Chromium's console is printed if `work` fails. */
async function showingConsole(t, { logged }, work) {
  try {
    await work();
  } catch (error) {
    for (const line of logged.slice(0, 40)) t.diagnostic(`console ${line}`);
    throw error;
  }
}

/** Declares a test that needs no browser. */
export function nodeTest(name, body) {
  if (isChosen(name)) test(name, { timeout: TEST_TIMEOUT_MS }, body);
}

/** Declares a test that gets a tab of its own, open by default at the demo page. */
export function browserTest(name, body, { flags = "webgpu", at = SITE, timeout = TEST_TIMEOUT_MS } = {}) {
  if (!isChosen(name)) return;
  test(name, { timeout }, async (t) => {
    const tab = await openTab(flags);
    t.after(() => tab.page.close());
    await showingConsole(t, tab, async () => {
      await tab.page.goto(at);
      await body(tab.page, t);
    });
  });
}

/** The same, at the blank page. */
export function packageTest(name, body, options) {
  browserTest(name, body, { at: BLANK, ...options });
}

/**
 * Declares a test that shares a blank page with the others of its `key`. `prepare` runs once in it, and `body` gets what
 * that gave. A `fresh` test is the first in its tab.
 */
export function sharedTest(name, { key, prepare, fresh = false }, body) {
  if (isChosen(name)) groups.set(key, [...(groups.get(key) ?? []), { name, prepare, fresh, body }]);
}

function declareGroup(members) {
  let tab;
  const ordered = members.toSorted((one, other) => other.fresh - one.fresh);
  for (const [index, { name, prepare, body }] of ordered.entries()) {
    test(name, { timeout: TEST_TIMEOUT_MS }, async (t) => {
      // A failure may leave the tab in any state.
      let isReusable = false;
      t.after(async () => {
        if (isReusable) return;
        await tab?.page.close();
        tab = undefined;
      });
      const isNew = !tab;
      tab ??= await openTab("webgpu");
      await showingConsole(t, tab, async () => {
        if (isNew) {
          await tab.page.goto(BLANK);
          tab.prepared = await prepare(tab.page);
        }
        await body(tab.page, t, tab.prepared);
        const uncaught = tab.logged.splice(0).filter((line) => line.startsWith("uncaught"));
        assert.deepEqual(uncaught, []);
      });
      isReusable = ordered[index + 1]?.fresh === false;
    });
  }
}

/** Call it once every test is known. A mistyped pattern must not look like success. */
export function declareSharedTests() {
  const matched = names.some((name) => PATTERN.test(name));
  assert.ok(matched, `no test matches ${PATTERN}; some need --full. The tests are:\n${names.join("\n")}`);
  for (const members of groups.values()) declareGroup(members);
}
