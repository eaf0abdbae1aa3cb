/** Starts Chromium for the tests. `cargo xtask test` builds the page, serves it and sets the variables read here. */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

export const SITE = process.env.OCELLUS_TEST_URL;
assert.ok(SITE && process.env.CHROMIUM, "run these tests with `cargo xtask test --browser`");

export const FULL = Boolean(process.env.OCELLUS_TEST_FULL);
const PATTERN = new RegExp(process.env.OCELLUS_TEST_PATTERN ?? "");

/** Generous, since one real tile takes a minute on a software device that has the processor to itself. */
const TEST_TIMEOUT_MS = 20 * 60_000;
const STEP_TIMEOUT_MS = 3 * 60_000;

/** Playwright already turns off the sandbox and background networking. */
const FLAGS = { webgpu: ["--enable-unsafe-webgpu"], "no-webgpu": ["--disable-gpu"] };

const browsers = new Map();
const names = [];

function browserWith(flags) {
  if (!browsers.has(flags)) {
    const args = ["--disable-quic", ...FLAGS[flags]];
    browsers.set(flags, chromium.launch({ executablePath: process.env.CHROMIUM, args }));
  }
  return browsers.get(flags);
}

after(() => Promise.allSettled([...browsers.values()].map(async (browser) => (await browser).close())));

/** Declares a test that gets a tab of its own, open at the page. Chromium's console is printed if it fails. */
export function browserTest(name, body, { flags = "webgpu" } = {}) {
  names.push(name);
  if (!PATTERN.test(name)) return;
  test(name, { timeout: TEST_TIMEOUT_MS }, async (t) => {
    const page = await (await browserWith(flags)).newPage();
    t.after(() => page.close());
    page.setDefaultTimeout(STEP_TIMEOUT_MS);
    const logged = [];
    page.on("console", (message) => logged.push(`${message.type()}: ${message.text()}`));
    page.on("pageerror", (error) => logged.push(`uncaught: ${error.message}`));
    try {
      await page.goto(SITE);
      await body(page, t);
    } catch (error) {
      for (const line of logged.slice(0, 40)) t.diagnostic(`console ${line}`);
      throw error;
    }
  });
}

/** A mistyped pattern must not look like success. */
export function requireAMatch() {
  const matched = names.some((name) => PATTERN.test(name));
  assert.ok(matched, `no test matches ${PATTERN}; some need --full. The tests are:\n${names.join("\n")}`);
}

/** Gives the tab a `client`, and a `download` for the bytes of a file that the server has. */
export function startClient(page) {
  return page.evaluate(async () => {
    const { Client } = await import("/client.js");
    globalThis.client = new Client();
    globalThis.download = async (path) => {
      const response = await fetch(`/${path}`);
      if (!response.ok) throw new Error(`${path} is missing`);
      return new Uint8Array(await response.arrayBuffer());
    };
  });
}
