/** Seeded property tests of the TypeScript parsers. `cargo xtask fuzz web` runs the same with other seeds. */

import assert from "node:assert/strict";
import { nodeTest } from "./harness.js";
import { trial } from "./properties/mutate.js";
import { PARSERS } from "./properties/parsers.js";

const ROUNDS = 2000;

for (const parser of PARSERS) {
  nodeTest(`properties: ${parser.name}`, async () => {
    for (const input of [...parser.seeds, ...(parser.finds ?? [])]) await parser.property(input);
    let accepted = 0;
    for (let seed = 1; seed <= ROUNDS; seed++) if (await trial(parser, seed)) accepted++;
    assert.ok(accepted > 0, "no mutation was accepted");
  });
}
