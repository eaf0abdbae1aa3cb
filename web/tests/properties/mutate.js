/** Small changes to a text, which a seed repeats. */

import { createHash } from "node:crypto";

const PIECES = [..."\0\n\xff %@#/.:=&;<>[]()*`|\\é\ud83d", "..", "🐈", "\0\0\0\0", "\xff\xff\xff\xff", "9".repeat(20)];

function mutated(seeds, seed) {
  const bytes = createHash("sha512").update(String(seed)).digest();
  let offset = -2;
  const below = (count) => {
    offset += 2;
    return bytes.readUInt16LE(offset) % count;
  };
  const pick = (items) => items[below(items.length)];
  let text = pick(seeds);
  for (let changes = 1 + below(3); changes > 0; changes--) {
    const [start, donor] = [below(text.length + 1), pick(seeds)];
    const borrowed = donor.slice(below(donor.length)).slice(0, below(24));
    const inserted = pick(["", pick(PIECES), String.fromCharCode(below(256)), borrowed]);
    text = text.slice(0, start) + inserted + text.slice(start + pick([0, 1, inserted.length, 8, text.length]));
  }
  return text;
}

/** Whether the parser accepted the mutation of this `seed`. */
export async function trial({ name, seeds, property }, seed) {
  const input = mutated(seeds, seed);
  try {
    return await property(input);
  } catch (cause) {
    throw new Error(`${name} fails with seed ${seed}, on ${JSON.stringify(input)}`, { cause });
  }
}
