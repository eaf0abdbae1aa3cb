/** The store alone, with mocks on both sides of it. */

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BLANK, SITE } from "./harness.js";
import { loadOnce, visit } from "./mock-loader.js";
import { commitOf, weightsOf } from "./mock-server.js";
import { assertLoaded, assertOffline, list, MIB, storeTest, tree } from "./store-checks.js";

const Q4 = { quantize: "q4" };

const summary = async (page) => (await list(page)).map(({ quantize, whole }) => `${quantize} ${whole}`);

function remove(page, id) {
  return page.evaluate((id) => ocellus.removeStoredModel(id).catch(({ code }) => code), id);
}

function plant(page, path, text) {
  const write = async ([parts, text]) => {
    let folder = await navigator.storage.getDirectory();
    for (const part of parts.slice(0, -1)) folder = await folder.getDirectoryHandle(part, { create: true });
    const file = await (await folder.getFileHandle(parts.at(-1), { create: true })).createWritable();
    await file.write(text);
    await file.close();
  };
  return page.evaluate(write, [path.split("/"), text]);
}

async function limitQuota(page, quotaSize) {
  const session = await page.context().newCDPSession(page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: new URL(SITE).origin, quotaSize });
}

async function otherTab(page) {
  const [tab] = await Promise.all([page.waitForEvent("popup"), page.evaluate((url) => void open(url), BLANK)]);
  await tab.waitForURL(BLANK);
  return tab;
}

async function interrupt(page, model, options) {
  const { begin, end } = await visit(page);
  await begin(model, options);
  await end();
}

async function visitWithoutStorage(page, { blobs = true } = {}) {
  const tab = await visit(page);
  await tab.worker.evaluate((blobs) => {
    navigator.storage.getDirectory = () => Promise.reject(new DOMException("denied", "SecurityError"));
    if (!blobs) Response.prototype.blob = () => Promise.reject(new TypeError("no room"));
  }, blobs);
  return tab;
}

const downloads = (mock) => mock.requests.filter((request) => /^GET .*safetensors$/.test(request)).length;

storeTest("a second visit asks for nothing, not even an absent file", {}, async (page, mock) => {
  const job = { adapter: `${mock.hub}/adapter` };
  assertLoaded(await loadOnce(page, mock.url, job));
  assert.ok(mock.sent < 2.01 * MIB, `${mock.sent} bytes were sent`);
  assert.ok(!mock.requests.some((request) => request.startsWith("OPTIONS")), "a request needed a preflight");
  const entries = await list(page);
  assert.deepEqual(
    entries.map(({ model, kind, whole }) => [model, kind, whole]).sort(),
    [
      [job.adapter, "adapter", true],
      [mock.url, "model", true],
    ].sort(),
  );
  assert.ok(entries.every(({ bytes }) => bytes > MIB && bytes < 1.01 * MIB));
  await page.reload();
  await assertOffline(page, mock, `${mock.url}/`, job);
});

storeTest("the layout is the one that the docs describe", {}, async (page, mock) => {
  await loadOnce(page, mock.url, { spans: [[2000, 10]] });
  const copy = `ocellus/v1/models/${(await list(page))[0].id.split("/")[0]}/`;
  assert.deepEqual(
    (await tree(page)).map((path) => path.replace(copy, "")),
    [
      "copy.json",
      "files/config.json/0-2",
      "files/config.json/file.json",
      "files/extra.json/file.json",
      "files/model.safetensors/0-256",
      "files/model.safetensors/256-1024",
      "files/model.safetensors/file.json",
      "weights/original/files/model.safetensors/2000-2010",
      "weights/original/weights.json",
      "weights/original/whole-all",
    ],
  );
});

storeTest("of a view only its own bytes are stored, and each batch is fetched once", {}, async (page, mock) => {
  assertLoaded(await loadOnce(page, mock.url, Q4));
  assert.ok(mock.sent < 1.01 * MIB, `${mock.sent} bytes were sent`);
  const [{ bytes, quantize }, ...others] = await list(page);
  assert.deepEqual([quantize, others], ["q4", []]);
  assert.ok(bytes < 0.26 * MIB, `${bytes} bytes were stored`);
  await assertOffline(page, mock, mock.url, Q4);
});

storeTest("a view is made from stored weights offline, and each is removed alone", {}, async (page, mock) => {
  await loadOnce(page, mock.url);
  await assertOffline(page, mock, mock.url, Q4);
  assert.deepEqual(await summary(page), ["none true", "q4 true"]);
  await remove(page, (await list(page))[0].id);
  await assertOffline(page, mock, mock.url, Q4);
  const [{ id }] = await list(page);
  assert.equal(await remove(page, id), undefined);
  assert.deepEqual(await tree(page), []);
  for (const wrong of [id, "", "..", null]) assert.equal(await remove(page, wrong), "not_cached");
});

storeTest("further inputs fetch only what they add, and nothing is fetched after a load", {}, async (page, mock) => {
  const tab = await visit(page);
  await tab.load(mock.url, { inputs: ["text"] });
  assert.deepEqual((await list(page))[0].inputs, ["text"]);
  mock.sent = 0;
  assert.equal(await tab.worker.evaluate(() => readUnkept()), "io");
  assertLoaded(await tab.load(mock.url));
  assert.ok(mock.sent < 0.26 * MIB, `${mock.sent} bytes were sent`);
  assert.equal((await list(page))[0].inputs, null);
});

storeTest("an inspection stores nothing, and works offline once the model is stored", {}, async (page, mock) => {
  assertLoaded(await loadOnce(page, mock.url, { purpose: "inspect" }));
  assert.deepEqual(await tree(page), []);
  await loadOnce(page, mock.url);
  await assertOffline(page, mock, mock.url, { purpose: "inspect" });
});

for (const [name, options] of Object.entries({ weights: {}, "a view": Q4 })) {
  storeTest(`an interrupted download of ${name} resumes`, {}, async (page, mock) => {
    await interrupt(page, mock.url, options);
    assert.equal((await list(page))[0].whole, false);
    assertLoaded(await loadOnce(page, mock.url, options));
    assert.ok(mock.sent < 1.01 * MIB, `${mock.sent} bytes were sent`);
  });

  storeTest(`two tabs share one download of ${name}`, {}, async (page, mock) => {
    const tabs = [await visit(page), await visit(await otherTab(page))];
    for (const outcome of await Promise.all(tabs.map((tab) => tab.load(mock.url, options)))) assertLoaded(outcome);
    assert.ok(mock.sent < 1.01 * MIB, `${mock.sent} bytes were sent`);
    assert.equal((await list(page)).length, 1);
  });

  storeTest(`${name} can be read when the quota runs out, and a later visit completes it`, {}, async (page, mock) => {
    await limitQuota(page, 0.2 * MIB);
    assertLoaded(await loadOnce(page, mock.url, options), 1, /was not kept .* no room/);
    assert.equal((await list(page))[0].whole, false);
    await limitQuota(page, 100 * MIB);
    assertLoaded(await loadOnce(page, mock.url, options));
    await assertOffline(page, mock, mock.url, options);
  });
}

storeTest("a piece that was cut short is fetched again", {}, async (page, mock) => {
  await interrupt(page, mock.url);
  const piece = (await tree(page)).findLast((path) => /weights\/.*\d$/.test(path));
  await plant(page, piece, "short");
  assertLoaded(await loadOnce(page, mock.url));
  await assertOffline(page, mock, mock.url);
});

storeTest("a tab goes on when the one that was downloading is closed", {}, async (page, mock) => {
  const tabs = [await visit(page), await visit(await otherTab(page))];
  const stalled = new Promise((resolve) => {
    mock.intercept = ({ headers }) => headers.range?.startsWith("bytes=1024-") && !resolve();
  });
  tabs[0].load(mock.url).catch(() => {});
  await stalled;
  mock.intercept = () => false;
  const outcome = tabs[1].load(mock.url);
  await tabs[0].end();
  assertLoaded(await outcome);
});

storeTest("a model in use is not removed, and an update leaves it to its tab", {}, async (page, mock) => {
  const tab = await visit(await otherTab(page));
  await tab.load(mock.url);
  const [{ id }] = await list(page);
  assert.equal(await remove(page, id), "in_use");
  mock.revision = 2;
  assertLoaded(await loadOnce(page, mock.url, { update: true }), 2);
  assert.deepEqual(await tab.worker.evaluate(() => readKept()), [1]);
  await tab.end();
  assert.equal(await remove(page, id), undefined);
  await assertOffline(page, mock, mock.url, {}, 2);
});

const SERVERS = {
  "an ETag": { validators: ["ETag"] },
  "only what CORS shows by default": { exposed: "" },
  "no validators": { validators: [] },
};

for (const [name, settings] of Object.entries(SERVERS)) {
  storeTest(`with ${name}, revisions are not mixed between visits`, settings, async (page, mock) => {
    await interrupt(page, mock.url);
    mock.revision = 2;
    assertLoaded(await loadOnce(page, mock.url, { inputs: ["text"] }), 2);
    mock.revision = 3;
    await assertOffline(page, mock, mock.url, { inputs: ["text"] }, 2);
    assertLoaded(await loadOnce(page, mock.url), 3);
    mock.revision = 4;
    assertLoaded(await loadOnce(page, mock.url, { update: true }), 4);
    assert.deepEqual(await summary(page), ["none true"]);
  });
}

storeTest("two tabs load from a server without validators", { validators: [] }, async (page, mock) => {
  const tabs = [await visit(page), await visit(await otherTab(page))];
  await tabs[0].begin(mock.url);
  assertLoaded(await tabs[1].load(mock.url));
  assertLoaded(await tabs[0].goOn());
  await assertOffline(page, mock, mock.url);
});

storeTest("a load starts again if any file changes or appears during it", { exposed: "" }, async (page, mock) => {
  const tab = await visit(page);
  for (const [index, change] of [{ revision: 2 }, { config: "[]" }, { extras: ["extra.json"] }].entries()) {
    await tab.begin(`${mock.url}-${index}`);
    Object.assign(mock, change);
    const outcome = await tab.goOn();
    assertLoaded(outcome, 2);
    assert.deepEqual([outcome.config, outcome.hasExtra], [mock.config, mock.extras.length > 0]);
  }
  mock.intercept = () => !++mock.revision;
  assert.equal((await tab.load(mock.url)).code, "changed");
});

storeTest("an interrupted update leaves the old revision working, and resumes", {}, async (page, mock) => {
  await loadOnce(page, mock.url);
  Object.assign(mock, { revision: 2, sent: 0 });
  await interrupt(page, mock.url, { update: true });
  await assertOffline(page, mock, mock.url);
  for (const _ of ["resumes", "finds nothing new"]) assertLoaded(await loadOnce(page, mock.url, { update: true }), 2);
  assert.ok(mock.sent < 1.01 * MIB, `${mock.sent} bytes were sent`);
});

for (const api of [true, false]) {
  storeTest(`a hub ${api ? "with" : "without"} an API is pinned to a commit`, { api }, async (page, mock) => {
    const [tab, { hub }] = [await visit(page), mock];
    await tab.begin("owner/name", { hub, inputs: ["text"] });
    mock.revision = 2;
    assertLoaded(await tab.goOn());
    assertLoaded(await tab.load("owner/name@main", { hub }));
    await assertOffline(page, mock, "owner/name", { hub });
    assertLoaded(await tab.load("owner/name", { hub, update: true }), 2);
    assert.deepEqual(
      (await list(page)).map(({ model, commit }) => [model, commit]),
      [["owner/name", commitOf(2)]],
    );
    assertLoaded(await tab.load(`owner/name@${commitOf(1)}`, { hub }));
    assert.equal((await tab.load("owner/name@nothing", { hub })).code, "revision_not_found");
  });
}

storeTest("with no quota or no storage the model is read, and a note says so", {}, async (page, mock) => {
  await limitQuota(page, 1);
  const tabs = [await visit(page), await visitWithoutStorage(page), await visitWithoutStorage(page, { blobs: false })];
  for (const [index, tab] of tabs.entries()) {
    for (const options of [{}, Q4]) {
      assertLoaded(await tab.load(mock.url, options), 1, index ? /not kept .* no storage/ : /not kept .* no room/);
    }
  }
  assert.deepEqual(await list(page), []);
});

for (const lengths of [true, false]) {
  const settings = { ranges: false, lengths, size: 10 * MIB };
  storeTest(`a server ignores Range, ${lengths ? "with" : "without"} a length`, settings, async (page, mock) => {
    assertLoaded(await loadOnce(page, mock.url, lengths ? {} : Q4));
    // The first finds the size, and the last is dropped once its validators have been seen.
    assert.equal(downloads(mock), 3);
    assert.ok(!(await tree(page)).some((path) => path.includes("scratch")), "temporary files were left");
    await assertOffline(page, mock, mock.url, lengths ? {} : Q4);
  });
}

storeTest("a server ignores Range, and the browser has little or no room", { ranges: false }, async (page, mock) => {
  assertLoaded(await (await visitWithoutStorage(page)).load(mock.url), 1, /not kept/);
  assert.equal(downloads(mock), 3);
  assertLoaded(await (await visitWithoutStorage(page, { blobs: false })).load(mock.url), 1, /not kept/);
  // The view fits, but not beside the temporary files.
  await limitQuota(page, 0.8 * MIB);
  assertLoaded(await loadOnce(page, mock.url, Q4));
});

storeTest("offsets pass 4 GiB", { size: 10e9 }, async (page, mock) => {
  const spans = [2 ** 31, 2 ** 32, 2 ** 33, 10e9 - 500].map((offset) => [offset - 500, 1000]);
  assertLoaded(await loadOnce(page, mock.url, { spans }));
  await assertOffline(page, mock, mock.url, { spans: spans.map(([offset]) => [offset + 499, 2]) });
});

storeTest("broken connections, silence and server errors are retried", { breaksAfter: 100_000 }, async (page, mock) => {
  let count = 0;
  mock.intercept = ({ headers }, response) => {
    if (++count % 4 === 0) return response.writeHead(count % 8 ? 503 : 429).end();
    if (headers.range !== "bytes=0-255" || mock.wasSilent) return false;
    mock.wasSilent = true;
    response.writeHead(206, { "Content-Length": 256 }).write(weightsOf(1, 0, 10));
    return true;
  };
  assertLoaded(await loadOnce(page, mock.url));
});

storeTest("a request that gets no headers is made again", {}, async (page, mock) => {
  let ignored = 0;
  mock.intercept = ({ headers }) => headers.range === "bytes=0-255" && ignored++ === 0;
  assertLoaded(await loadOnce(page, mock.url));
  assert.equal(ignored, 2);
});

storeTest("a host's page in place of a missing file counts as no file", {}, async (page, mock) => {
  mock.intercept = ({ url }, response) =>
    url.endsWith("extra.json") && response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>");
  assert.equal((await loadOnce(page, mock.url)).hasExtra, false);
});

storeTest("a model and an adapter of one name are stored apart", {}, async (page, mock) => {
  assertLoaded(await loadOnce(page, mock.url, { adapter: mock.url }));
  assert.deepEqual((await list(page)).map(({ kind }) => kind).sort(), ["adapter", "model"]);
  await assertOffline(page, mock, mock.url, { adapter: mock.url });
});

storeTest("part of an old revision gives up its room to the new one", {}, async (page, mock) => {
  await interrupt(page, mock.url);
  mock.revision = 2;
  await interrupt(page, mock.url);
  assert.deepEqual(await summary(page), ["none false"]);
});

storeTest("failures have codes, and are not remembered", {}, async (page, mock) => {
  const { load } = await visit(page);
  const codes = { 404: "model_not_found", 403: "access_denied", 429: "rate_limited", 500: "network" };
  for (const [status, code] of Object.entries(codes)) {
    mock.intercept = (_, response) => response.writeHead(Number(status)).end();
    assert.equal((await load(mock.url)).code, code);
  }
  for (const name of ["", "gpt2", "a/b/c", "../a", "a/b@..", 7]) assert.equal((await load(name)).code, "invalid_name");
  assert.equal((await load(mock.url, { update: "yes" })).code, "invalid_option");
  assert.equal((await load("folder:unknown")).code, "not_cached");
  assert.deepEqual(await tree(page), []);

  mock.intercept = ({ headers }, response) =>
    headers.range?.startsWith("bytes=1024-") && response.writeHead(206, { "Content-Range": "bytes 0-0/*" }).end("a");
  assert.match((await load(mock.url)).message, /another range/);
  mock.intercept = ({ url }, response) => url.endsWith("extra.json") && response.writeHead(403).end();
  assertLoaded(await load(mock.url));
});

storeTest("another version's data is left alone, and this one's leftovers are swept", {}, async (page, mock) => {
  const foreign = ["ocellus/v2/models/a/copy.json", "other.txt"];
  for (const path of foreign) await plant(page, path, JSON.stringify({ model: mock.url }));
  for (const path of ["scratch/a/0", "models/b/files/c/0-1"]) await plant(page, `ocellus/v1/${path}`, "a");
  assert.deepEqual(await list(page), []);
  assertLoaded(await loadOnce(page, mock.url));
  await remove(page, (await list(page))[0].id);
  assert.deepEqual(await tree(page), foreign);
});

storeTest("a copy with a damaged record is replaced", {}, async (page, mock) => {
  await loadOnce(page, mock.url);
  const record = (await tree(page)).find((path) => path.endsWith("safetensors/file.json"));
  await plant(page, record, "{");
  mock.revision = 2;
  assertLoaded(await loadOnce(page, mock.url), 2);
  assert.deepEqual(await summary(page), ["none true"]);
});

storeTest("a folder's files are stored, found by name, and replaced when they change", {}, async (page, _, t) => {
  const parent = mkdtempSync(join(tmpdir(), "ocellus-"));
  t.after(() => rmSync(parent, { recursive: true }));
  const folder = join(parent, "mine");
  mkdirSync(folder);
  for (const revision of [1, 2]) {
    writeFileSync(join(folder, "config.json"), "{}");
    writeFileSync(join(folder, "model.safetensors"), weightsOf(revision, 0, MIB));
    utimesSync(join(folder, "model.safetensors"), revision, revision);
    await page.reload();
    await page.locator("#folder").setInputFiles(folder);
    const tab = await visit(page);
    await tab.handle.evaluate((worker) => {
      const files = [...document.getElementById("folder").files];
      worker.postMessage(new Map(files.map((file) => [file.webkitRelativePath, file])));
    });
    assertLoaded(await tab.load(undefined, Q4), revision);
    await tab.worker.evaluate(() => session.close());
  }
  rmSync(folder, { recursive: true });
  assertLoaded(await loadOnce(page, "folder:mine", Q4), 2);
  assert.deepEqual(await summary(page), ["q4 true"]);
  assert.equal((await loadOnce(page, "folder:mine")).code, "not_cached");
});

storeTest("a directory handle is a folder too", {}, async (page, mock) => {
  const tab = await visit(page);
  await tab.worker.evaluate(async (url) => {
    globalThis.picked = await (await navigator.storage.getDirectory()).getDirectoryHandle("mine", { create: true });
    for (const name of ["config.json", "model.safetensors"]) {
      const file = await picked.getFileHandle(name, { create: true });
      await (await fetch(`${url}/${name}`)).body.pipeTo(await file.createWritable());
    }
  }, mock.url);
  assertLoaded(await tab.load());
  assertLoaded(await loadOnce(page, "folder:mine"));
});
