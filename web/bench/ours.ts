/** Ocellus in a tab. */

import type { Benchmark, LoadSettings, Model, Workload } from "ocellus";
import type { Chromium } from "./chromium.js";

export type Measure = (workload: Partial<Workload>) => Promise<Benchmark>;

/** The model stays loaded until the browser closes. */
export async function loadOurs(chromium: Chromium, url: string, settings: LoadSettings = {}): Promise<Measure> {
  const page = await chromium.newTab();
  const model = await page.evaluateHandle(
    async ({ module, url, settings }) => {
      const { load }: { load(url: string, settings: object): Promise<Model> } = await import(module);
      return load(url, settings);
    },
    { module: "/ocellus/index.js", url, settings },
  );
  return (workload) => model.evaluate((model, workload) => model.benchmark(workload), workload);
}
