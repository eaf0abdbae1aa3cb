/** The store against a hub that refuses, redirects, or sends something else than the file. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { loadOnce, visit } from "./mock-loader.js";
import { commitOf, mockServer } from "./mock-server.js";
import { assertLoaded, assertOffline, MIB, storeTest, tree } from "./store-checks.js";

const MODEL = "owner/name";
const HTML = { "Content-Type": "text/html" };
const EXPOSED = { exposed: "*" };

function assertFailed({ code, message }, expected, pattern) {
  assert.equal(code, expected, message);
  assert.match(message, pattern);
}

const answering = (status, headers, body) => (_, response) => response.writeHead(status, headers).end(body);
const only = (isChosen, intercept) => (request, response) => isChosen(request) && intercept(request, response);
const named = (file) => (request) => request.url.endsWith(file);
const never = () => false;

storeTest("a hub's refusals give their remedy, and leave nothing", EXPOSED, async (page, mock) => {
  const [{ load }, { hub }] = [await visit(page), mock];
  const gated = answering(401, { "X-Error-Code": "GatedRepo" });
  const date = { Date: "Sun, 06 Nov 1994 08:00:00 GMT", "Retry-After": "Sun, 06 Nov 1994 08:05:00 GMT" };
  const cases = [
    [gated, "access_denied", /terms at https:\/\/huggingface.co\/owner\/name, .* pick its folder/],
    // The hub's API describes a gated model to anyone.
    [only(named(".json"), gated), "access_denied", /terms at https:\/\/huggingface.co\/owner\/name/],
    [answering(401, { "X-Error-Code": "RepoNotFound" }), "model_not_found", /spelling/],
    [answering(429, { "Retry-After": "600" }), "rate_limited", /wait 600 seconds/],
    [answering(429, date), "rate_limited", /wait 300 seconds/],
    [answering(429, { RateLimit: '"resolvers";r=0;t=55' }), "rate_limited", /wait 55 seconds/],
    [answering(503), "network", /503/],
    [answering(200, HTML, "<p>Sign in"), "network", /web page/],
    [answering(302, { Location: "/again" }), "network", /redirects/],
  ];
  for (const [intercept, code, remedy] of cases) {
    mock.intercept = intercept;
    assertFailed(await load(MODEL, { hub }), code, remedy);
    assert.deepEqual(await tree(page), []);
  }

  mock.requests = [];
  const secret = hub.replace("//", "//me:hf_secret@");
  for (const outcome of [await load(MODEL, { hub: secret }), await load(`${secret}/model`)]) {
    assertFailed(outcome, "invalid_name", /^(?!.*hf_secret).*token/);
  }
  assert.deepEqual(mock.requests, []);
});

storeTest("the pause that a hub asks for is kept", EXPOSED, async (page, mock) => {
  const times = [];
  const isFirst = ({ headers }) => headers.range === "bytes=0-255" && times.push(performance.now()) === 1;
  mock.intercept = only(isFirst, answering(429, { "Retry-After": "1" }));
  assertLoaded(await loadOnce(page, MODEL, { hub: mock.hub }));
  // The clocks of two processes need not tick alike.
  assert.ok(times[1] - times[0] > 900, `it was asked at ${times}`);
});

storeTest("redirects are followed within a hub and to another origin", {}, async (page, mock, t) => {
  const storage = await mockServer(t);
  mock.intercept = ({ url }, response) => {
    const Location = url.endsWith(".safetensors") ? storage.hub + url : `/moved${url}`;
    return url.startsWith("/owner") && response.writeHead(307, { Location }).end();
  };
  assertLoaded(await loadOnce(page, MODEL, { hub: mock.hub }));
  assert.ok(mock.sent === 0 && storage.sent >= MIB, `they sent ${mock.sent} and ${storage.sent} bytes`);
  await assertOffline(page, mock, MODEL, { hub: mock.hub });
});

const PAGE = answering(200, HTML, "<!doctype html>".padEnd(MIB));
const isLateRange = ({ headers }) => headers.range?.startsWith("bytes=1024-");
const gitHash = createHash("sha1").update("blob 2\0{}").digest("hex");
const TAGGED = { ETag: `W/"${gitHash}"`, "X-Repo-Commit": commitOf(1) };
const isFile = ({ url }) => url.includes("/resolve/");

/** Each with what the message says of it. */
const IMPOSTORS = {
  "a page in place of a text file": [() => only(named("extra.json"), PAGE), /web page/],
  "a page in place of some weights": [() => only(isLateRange, PAGE), /web page/],
  "a text file with the wrong hash": [() => only(named("config.json"), answering(200, TAGGED, "[]")), /hash/],
  "a gateway's 404 for every later file": [
    (files = 0) => only((request) => isFile(request) && ++files > 1, answering(404)),
    /404/,
  ],
};

for (const [name, [intercept, cause]] of Object.entries(IMPOSTORS)) {
  storeTest(`${name} is not kept`, { extras: ["extra.json"] }, async (page, mock) => {
    const [{ load }, { hub }] = [await visit(page), mock];
    mock.intercept = intercept();
    assertFailed(await load(MODEL, { hub }), "network", cause);
    mock.intercept = only(named("config.json"), answering(200, TAGGED, "{}"));
    const outcome = await load(MODEL, { hub });
    assertLoaded(outcome);
    assert.deepEqual([outcome.config, outcome.hasExtra], ["{}", true]);
    assert.ok(mock.sent < 1.01 * MIB, `${mock.sent} bytes were sent`);
  });
}

storeTest("what the loader refuses is fetched again, but not the tensors", {}, async (page, mock) => {
  const [{ load }, { hub }] = [await visit(page), mock];
  mock.config = "damaged";
  assertFailed(await load(MODEL, { hub }), "invalid_checkpoint", /damaged/);
  mock.config = "{}";
  assertLoaded(await load(MODEL, { hub }));
  assert.ok(mock.sent < 1.01 * MIB, `${mock.sent} bytes were sent`);
});

storeTest("a download that is ended again and again completes", {}, async (page, mock) => {
  const { hub } = mock;
  // Each visit ends at its nth request, which is answered: the end races the writing of that answer.
  for (const nth of [1, 2, 3, 4, 5, 6, 3, 4]) {
    const { load, end } = await visit(page);
    const reached = new Promise((resolve) => {
      mock.requests = [];
      mock.intercept = () => mock.requests.length === nth && resolve();
    });
    await Promise.race([reached, load(MODEL, { hub }).catch(never)]);
    await end();
  }
  Object.assign(mock, { intercept: never, sent: 0 });
  assertLoaded(await loadOnce(page, MODEL, { hub }));
  assert.ok(mock.sent < 0.9 * MIB, `${mock.sent} bytes were left to send`);
  await assertOffline(page, mock, MODEL, { hub });
});
