/** The examples, each in a folder outside the checkout with the package installed as a user would. */

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify, stripVTControlCharacters } from "node:util";
import { PICTURE_CASE, repoPath } from "./cases.js";
import { FULL, nodeTest, packageTest } from "./harness.js";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

/** No eval, no inline script and no other origin. The worker takes its policy from its own response. */
const POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'";

/** The settings of the npm that started these tests are not a user's. */
const ENVIRONMENT = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_prefix|loglevel))/.test(name)),
);

async function run(cwd, program, ...args) {
  try {
    return (await promisify(execFile)(program, args, { cwd, env: ENVIRONMENT, maxBuffer: 1 << 26 })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

const npm = (cwd, ...args) => run(cwd, process.execPath, process.env.npm_execpath, ...args);

let scratch;
let tarball;

function scratchFolder() {
  if (!scratch) {
    scratch = mkdtempSync(join(tmpdir(), "ocellus-examples-"));
    process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
  }
  return mkdtempSync(join(scratch, "folder-"));
}

/** The package is built already. */
async function pack() {
  const folder = scratchFolder();
  await npm(repoPath(""), "pack", "--ignore-scripts", "--pack-destination", folder);
  return join(folder, readdirSync(folder)[0]);
}

function packed() {
  tarball ??= pack();
  return tarball;
}

async function install(example, source) {
  const folder = scratchFolder();
  cpSync(repoPath(`examples/${example}`), folder, { recursive: true });
  await npm(folder, "install", "--no-audit", "--no-fund", "--prefer-offline", source ?? (await packed()));
  return folder;
}

function addModel(folder) {
  cpSync(repoPath(PICTURE_CASE.model), join(folder, "model"), { recursive: true });
}

/** The plainest of servers. It knows no ranges. */
async function serve(t, folder) {
  addModel(folder);
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://localhost");
    const path = pathname.endsWith("/") ? `${pathname}index.html` : pathname;
    const body = await readFile(join(folder, path)).catch(() => undefined);
    const type = TYPES[extname(path)] ?? "application/octet-stream";
    const headers = { "Content-Type": type, "Content-Length": body?.length ?? 0, "Content-Security-Policy": POLICY };
    response.writeHead(body ? 200 : 404, headers).end(body);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

function startVite(t, cwd) {
  addModel(join(cwd, "public"));
  const args = ["node_modules/vite/bin/vite.js", "--host", "127.0.0.1"];
  const vite = spawn(process.execPath, args, { cwd, env: ENVIRONMENT, stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => vite.kill());
  return new Promise((resolve, reject) => {
    let printed = "";
    vite.stdout.on("data", (text) => {
      printed += text;
      const [url] = /http:\/\/127\.0\.0\.1:\d+\//.exec(stripVTControlCharacters(printed)) ?? [];
      if (url) resolve(url);
    });
    vite.on("exit", () => reject(new Error(`Vite ended: ${printed}`)));
  });
}

async function assertAnswersAt(page, site) {
  const elsewhere = [];
  page.context().on("request", (request) => request.url().includes(site) || elsewhere.push(request.url()));
  await page.goto(site);
  await page.getByLabel("Model").fill("./model");
  await page.getByLabel("Picture").setInputFiles(repoPath(PICTURE_CASE.images[0]));
  await page.getByLabel("Question").fill(PICTURE_CASE.prompt);
  await page.getByLabel("Longest answer").fill(String(PICTURE_CASE.max_new_tokens));
  await page.getByRole("button", { name: "Ask" }).click();
  await page.locator("button:enabled").waitFor();
  assert.equal(await page.locator("[role=alert]").textContent(), "");
  assert.equal(await page.locator("output").textContent(), PICTURE_CASE.expected.text);
  assert.equal(await page.evaluate(() => crossOriginIsolated), false);
  assert.deepEqual(elsewhere, []);
}

packageTest("example: a module script", async (page, t) => {
  await assertAnswersAt(page, await serve(t, await install("module")));
});

packageTest("example: Vite, built and in development", async (page, t) => {
  const folder = await install("vite");
  await npm(folder, "run", "build");
  await assertAnswersAt(page, await serve(t, join(folder, "dist")));
  page.context().removeAllListeners("request");
  await assertAnswersAt(page, await startVite(t, folder));
});

packageTest("example: webpack", async (page, t) => {
  const folder = await install("webpack");
  await npm(folder, "run", "build");
  await assertAnswersAt(page, await serve(t, folder));
});

nodeTest(
  "example: the installed package imports in Node, and its types accept the docs and refuse mistakes",
  async () => {
    const folder = await install("module");
    const script = 'import { checkSupport } from "ocellus"; console.log((await checkSupport()).code)';
    assert.equal(await run(folder, process.execPath, "--input-type=module", "--eval", script), "no_worker\n");

    const docs = readFileSync(repoPath("docs/browser.md"), "utf8");
    const snippets = [...docs.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);
    assert.ok(snippets.length > 0, "docs/browser.md has no example");
    const files = snippets.map((code, index) => {
      writeFileSync(join(folder, `docs-${index}.mts`), `${code}\nexport {};`);
      return `docs-${index}.mts`;
    });
    cpSync(repoPath("web/tests/usage.mts"), join(folder, "usage.mts"));
    const tsc = [repoPath("web/node_modules/typescript/bin/tsc"), "--noEmit", "--strict", "--target", "es2022"];
    await run(folder, process.execPath, ...tsc, "--module", "nodenext", "usage.mts", ...files);
  },
);

if (FULL) {
  const fromGit = async (page, t) => {
    const folder = await install("module", `git+${pathToFileURL(repoPath(".")).href.replace(/\/$/, "")}`);
    await assertAnswersAt(page, await serve(t, folder));
  };
  packageTest("example: installed from a git URL, which builds the last commit", fromGit, { timeout: 60 * 60_000 });
}
