/** A worker that ends the fuzzer when one input has taken ten seconds of CPU time, and names the input. */

import { writeSync } from "node:fs";
import { workerData } from "node:worker_threads";

const DEADLINE_MICROSECONDS = 10e6;

const { names, running } = workerData;
let seen = {};
setInterval(() => {
  const { user, system } = process.cpuUsage();
  const trial = `${names[running[0]]} hangs with seed ${running[1]}`;
  if (trial !== seen.trial) seen = { trial, start: user + system };
  if (user + system - seen.start > DEADLINE_MICROSECONDS) {
    writeSync(1, `find: ${trial}\n`);
    process.kill(process.pid, "SIGKILL");
  }
}, 200);
