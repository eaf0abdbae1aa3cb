/** What the tests of the store share. */

import assert from "node:assert/strict";
import { packageTest } from "./harness.js";
import { loadOnce } from "./mock-loader.js";
import { mockServer } from "./mock-server.js";

export const MIB = 1 << 20;

export function storeTest(name, settings, body) {
  packageTest(`store: ${name}`, async (page, t) => body(page, await mockServer(t, settings), t), {
    flags: "no-webgpu",
  });
}

/** Every byte must be right, and of this revision. */
export function assertLoaded(outcome, revision = 1, note = /^$/) {
  assert.deepEqual(outcome.revisions, [revision], JSON.stringify(outcome));
  assert.match(outcome.notes.join(), note);
}

export async function assertOffline(page, mock, model, options, revision = 1) {
  mock.requests = [];
  assertLoaded(await loadOnce(page, model, options), revision);
  assert.deepEqual(mock.requests, []);
}

export const list = (page) => page.evaluate(() => ocellus.storedModels());

/** The path of every file in the origin's storage. */
export function tree(page) {
  return page.evaluate(async () => {
    const walk = async (folder) => {
      const paths = [];
      for await (const [name, handle] of folder) {
        paths.push(...(handle.kind === "file" ? [name] : (await walk(handle)).map((path) => `${name}/${path}`)));
      }
      return paths.sort();
    };
    return walk(await navigator.storage.getDirectory());
  });
}
