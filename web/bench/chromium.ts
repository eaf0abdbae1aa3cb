/** The browser that both sides of a comparison run in. */

import { chromium, type Page } from "playwright-core";

export interface Place {
  program: string;
  /** On the disk, as a user's is. A private window would keep its storage in memory. */
  profile: string;
  site: string;
}

export interface Chromium {
  /** Its version and its WebGPU adapter. */
  name: string;
  hasFloat16: boolean;
  newTab(): Promise<Page>;
}

/** The watchdog would take a long dispatch on a software device for a hang. */
const FLAGS = ["--disable-quic", "--enable-unsafe-webgpu", "--disable-gpu-watchdog"];

/** A tab that hangs must not hold up the other parts for ever. */
const TIMEOUT_MS = 90 * 60_000;

async function adapter() {
  const found = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!found) throw new Error("this browser offers no WebGPU device");
  const { description, vendor, architecture } = found.info;
  return { device: description || `${vendor} ${architecture}`, hasFloat16: found.features.has("shader-f16") };
}

export async function withChromium<T>(
  place: Place,
  work: (chromium: Chromium) => Promise<T>,
  moreFlags: string[] = [],
): Promise<T> {
  const args = [...FLAGS, ...moreFlags];
  const context = await chromium.launchPersistentContext(place.profile, { executablePath: place.program, args });
  const timer = setTimeout(() => context.close({ reason: `no result in ${TIMEOUT_MS / 60_000} minutes` }), TIMEOUT_MS);
  async function newTab(): Promise<Page> {
    const page = await context.newPage();
    page.on("console", (message) => {
      // Ocellus asks for files that a model may lack.
      if (!message.text().includes("status of 404")) console.error(`${message.type()}: ${message.text()}`);
    });
    // Any document of the site will do, but the demo page would add work of its own.
    await page.goto(`${place.site}host.json`);
    return page;
  }
  try {
    // This also starts the GPU's process, which a visitor's browser has running.
    const { device, hasFloat16 } = await (await newTab()).evaluate(adapter);
    return await work({ name: `Chromium ${context.browser()?.version()} on ${device}`, hasFloat16, newTab });
  } finally {
    clearTimeout(timer);
    await context.close();
  }
}
