/** Tries fresh seeds for as much CPU time as `cargo xtask fuzz` says, and reports in the words of the Rust targets. */

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { trial } from "./mutate.js";
import { PARSERS } from "./parsers.js";

/** The place of the parser that is being tried, and the seed. */
const running = new Float64Array(new SharedArrayBuffer(16));
const workerData = { names: PARSERS.map(({ name }) => name), running };
const watchdog = new Worker(new URL("watchdog.js", import.meta.url), { workerData });
await once(watchdog, "online");
watchdog.unref();

const budget = Number(process.env.OCELLUS_FUZZ_SECONDS);
const working = new Set(PARSERS);
let [executions, reported] = [0, 0];
for (let seed = 1000 * Date.now(); reported < budget && working.size > 0; seed++) {
  for (const parser of working) {
    executions++;
    running.set([PARSERS.indexOf(parser), seed]);
    await trial(parser, seed).catch((error) => {
      console.log(`find: ${error.message}\n`, error.cause);
      working.delete(parser);
    });
  }
  const { user, system } = process.cpuUsage();
  const spent = (user + system) / 1e6;
  if (spent >= Math.min(budget, reported + 5) || working.size === 0) {
    console.log(`stat::cpu_milliseconds: ${Math.ceil(1000 * (spent - reported))}`);
    console.log(`stat::number_of_executed_units: ${executions}`);
    [executions, reported] = [0, spent];
  }
}
