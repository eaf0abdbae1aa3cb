/** Carries out the orders of `cargo xtask soak` in Chromium: a line of JSON in, and a line out. xtask judges. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { JSHandle, Page, Worker } from "playwright-core";
import { type Chromium, type Place, withChromium } from "../bench/chromium.js";
import { type Probe, watchWorker } from "./probe.js";
import { type Ask, openTab, type Round, type Settings } from "./tab.js";

type Order =
  | { kind: "open"; settings: Settings }
  | { kind: "ask"; asks: Ask[] }
  | { kind: "round"; round: Round }
  | { kind: "measure" };

/** The probe collects the worker's garbage. */
const FLAGS = ["--js-flags=--expose-gc"];

assert.ok(process.env.OCELLUS_SOAK, "run this with `cargo xtask soak`");
const place: Place = JSON.parse(process.env.OCELLUS_SOAK);

async function processes(page: Page) {
  const session = await (page.context().browser() ?? assert.fail("the tab has no browser")).newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  await session.detach();
  const ids = (kind: string) => processInfo.filter(({ type }) => type.toLowerCase() === kind).map(({ id }) => id);
  return { renderers: ids("renderer"), gpu: ids("gpu") };
}

function closed(worker: Worker): Promise<unknown> {
  return new Promise((resolve) => worker.once("close", resolve));
}

async function serve(chromium: Chromium, orders: AsyncIterable<string>): Promise<void> {
  const page = await chromium.newTab();
  const uncaught: string[] = [];
  page.on("pageerror", (error) => uncaught.push(error.message));
  let tab: JSHandle<Awaited<ReturnType<typeof openTab>>> | undefined;
  let probe: JSHandle<Probe> | undefined;

  async function perform(order: Order): Promise<unknown> {
    if (order.kind === "open") {
      tab = await page.evaluateHandle(openTab, JSON.stringify(order.settings));
      return chromium.name;
    }
    assert.ok(tab, "the first order opens the tab");
    switch (order.kind) {
      case "ask":
        if (!probe) {
          const watching = page.waitForEvent("worker").then((worker) => worker.evaluateHandle(watchWorker));
          [probe] = await Promise.all([watching, tab.evaluate((tab) => tab.load())]);
        }
        return tab.evaluate((tab, asks) => tab.askAll(asks), order.asks);
      case "round": {
        const outcome = await tab.evaluate((tab, round) => tab.play(round), order.round);
        await Promise.all(page.workers().map(closed));
        return outcome;
      }
      case "measure": {
        const worker = await probe?.evaluate((probe) => probe.measure());
        await page.requestGC();
        return { ...(await processes(page)), worker };
      }
    }
  }

  for await (const order of orders) {
    const reply = await perform(JSON.parse(order));
    assert.deepEqual(uncaught, [], "the page had uncaught errors");
    console.log(`reply: ${JSON.stringify(reply)}`);
  }
}

const input = createInterface({ input: process.stdin });
// Lines that come before there is an iterator are lost, and the browser takes a while to start.
const orders = input[Symbol.asyncIterator]();
// xtask closes the input on a hang too, and the browser must not outlive it.
const dismissed = once(input, "close");
try {
  await withChromium(place, (chromium) => Promise.race([serve(chromium, orders), dismissed]), FLAGS);
} finally {
  input.close();
}
