/**
 * Writes the demo's static files to web/dist, where the package must have been built.
 *
 * All that the page loads, its copy of the package included, goes into a folder named by a hash of the whole. No cache
 * can then mix two releases.
 */

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const DEMO = dirname(fileURLToPath(import.meta.url));
const DIST = join(DEMO, "../dist");
const PACKAGE = join(DIST, "ocellus");

async function bundle(entry, options) {
  const common = { bundle: true, minify: true, write: false, target: "es2022", format: "esm" };
  const { outputFiles } = await build({ ...common, entryPoints: [join(DEMO, entry)], ...options });
  return outputFiles[0].contents;
}

/** The package finds its worker and its wasm module beside itself, so it stays outside the bundle. */
const packageBesidePage = {
  name: "package-beside-page",
  setup: (plugin) => plugin.onResolve({ filter: /^ocellus$/ }, () => ({ path: "./ocellus/index.js", external: true })),
};

function packageFiles() {
  if (!existsSync(join(PACKAGE, "index.js"))) throw new Error("the package is not built; run `cargo xtask web`");
  const names = readdirSync(PACKAGE, { recursive: true }).filter((name) => /\.(js|wasm)$/.test(name));
  const paths = names.sort().map((name) => join(PACKAGE, name));
  return paths.map((path) => [relative(DIST, path).replaceAll(sep, "/"), readFileSync(path)]);
}

function write(name, content) {
  mkdirSync(dirname(join(DIST, name)), { recursive: true });
  writeFileSync(join(DIST, name), content);
}

const html = readFileSync(join(DEMO, "index.html"), "utf8");
const files = new Map([
  ["page.js", await bundle("src/main.ts", { plugins: [packageBesidePage] })],
  ["page.css", await bundle("style/index.css")],
  ["cat.png", readFileSync(join(DEMO, "../../examples/cat.png"))],
  ["marked-licence.txt", readFileSync(join(DEMO, "../node_modules/marked/LICENSE"))],
  ...packageFiles(),
]);

const hash = createHash("sha256").update(html);
for (const [name, content] of files) hash.update(name).update(content);
const release = `releases/${hash.digest("hex").slice(0, 12)}/`;
const define = { RELEASE: JSON.stringify(release), FILES: JSON.stringify([...files.keys()]) };

rmSync(join(DIST, "releases"), { recursive: true, force: true });
for (const [name, content] of files) write(release + name, content);
write("index.html", html.replaceAll("RELEASE/", release));
write("service-worker.js", await bundle("service-worker.ts", { define, format: "iife" }));
write("host.json", readFileSync(join(DEMO, "host.json")));
