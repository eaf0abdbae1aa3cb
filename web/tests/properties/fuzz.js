/** Tries fresh seeds for as long as `cargo xtask fuzz` says, and reports in the words of the Rust targets. */

import { trial } from "./mutate.js";
import { PARSERS } from "./parsers.js";

const end = Date.now() + 1000 * Number(process.env.OCELLUS_FUZZ_SECONDS);
const working = new Set(PARSERS);
let executions = 0;
for (let seed = 1000 * Date.now(); Date.now() < end && working.size > 0; seed++) {
  for (const parser of working) {
    executions++;
    await trial(parser, seed).catch((error) => {
      console.log(`find: ${error.message}\n`, error.cause);
      working.delete(parser);
    });
  }
}
console.log(`stat::number_of_executed_units: ${executions}`);
