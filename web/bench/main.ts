/** Does one job of `cargo xtask bench` in Chromium, and prints its result as JSON. */

import assert from "node:assert/strict";
import type { Workload } from "ocellus";
import { type Place, withChromium } from "./chromium.js";
import { type Comparison, compare } from "./compare.js";
import { loadOurs } from "./ours.js";

type Job =
  /** Without a workload, the model is only loaded, which stores it. */
  { kind: "visit"; model: string; workload: Partial<Workload> | null } | ({ kind: "compare" } & Comparison);

assert.ok(process.env.OCELLUS_BENCH, "run this with `cargo xtask bench`");
const { place, job }: { place: Place; job: Job } = JSON.parse(process.env.OCELLUS_BENCH);

const result = await withChromium(place, async (chromium) => {
  if (job.kind === "compare") return compare(chromium, job);
  const benchmark = await loadOurs(chromium, job.model);
  return job.workload && benchmark(job.workload);
});
console.log(JSON.stringify(result));
