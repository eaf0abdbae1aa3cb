/** The size of all that a page loads of the package. Run, it prints that. */

import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

const PACKAGE = fileURLToPath(new URL("dist/ocellus", import.meta.url));

/** The bytes of each script and of the wasm module at gzip's default level, by their paths in the package. */
export function gzippedSizes() {
  const paths = readdirSync(PACKAGE, { recursive: true }).filter((path) => /\.(js|wasm)$/.test(path));
  return new Map(paths.map((path) => [path.replaceAll(sep, "/"), gzipSync(readFileSync(join(PACKAGE, path))).length]));
}

export function total(sizes) {
  return [...sizes.values()].reduce((sum, bytes) => sum + bytes, 0);
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const sizes = gzippedSizes();
  const [all, wasm] = [total(sizes), sizes.get("wasm/ocellus_bg.wasm")];
  const scripts = `${Math.round((all - wasm) / 1e3)} kB of it scripts`;
  console.log(`A page loads ${(all / 1e6).toFixed(2)} MB of the package, gzipped, ${scripts}.`);
}
