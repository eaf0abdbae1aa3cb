/** Stands in for the wasm module: reads from the store, in a worker, in the ways that the loader does. */

import { SITE } from "./harness.js";
import { byteAt } from "./mock-server.js";

/** Runs in the worker. */
async function install(site, byteAt) {
  const { withSources } = await import(`${site}ocellus/store/session.js`);
  const { patience } = await import(`${site}ocellus/store/http.js`);
  Object.assign(patience, { pausesMs: [1, 1], silenceMs: 2000 });
  const FILE = "model.safetensors";
  const HEADER = 1024;

  /** The view has a quarter of the bytes: two halves, whose parts come from the same eighth of the original. */
  function quarter(files, size) {
    const [half, part] = [size / 8, size / 64];
    const origin = (offset) => HEADER + (((offset % half) * 8) % (size - size / 8));
    let recent;
    const compute = async (file, offset, length) => {
      const bytes = new Uint8Array(length);
      for (let index = 0; index < length; index++) {
        const start = origin(offset + index - ((offset + index) % part));
        if (recent?.start !== start) recent = { start, bytes: await files.read(file, start, size / 8 - HEADER) };
        const at = (offset + index) % part;
        bytes[index] = byteAt(offset + index, recent.bytes[at] - byteAt(start + at, 0));
      }
      return bytes;
    };
    const batches = Array.from({ length: 8 }, (_, index) => [0, half].map((base) => [base + index * part, part]));
    return files.storeView({ key: "quarter", file: FILE, batches }, compute);
  }

  async function revisionsIn(ranges, spans) {
    const found = new Set();
    for (const [offset, length] of spans) {
      const bytes = await ranges.read(FILE, offset, length);
      if (bytes.length !== length) throw new Error(`${bytes.length} bytes in place of ${length}`);
      for (let index = 0; index < length; index++) found.add((bytes[index] - byteAt(offset + index, 0)) & 255);
    }
    return [...found];
  }

  /** Gives the revisions that its bytes were of, and leaves `readKept` to do so for the part that is read later. */
  async function load(files, { quantize, inputs }, { stopAfter, spans }) {
    const config = new TextDecoder().decode(await files.read("config.json", 0, await files.size("config.json")));
    const hasExtra = (await files.size("extra.json")) !== null;
    const stored = await files.size(FILE);
    const header = await revisionsIn(files, [
      [0, 256],
      [8, HEADER - 8],
    ]);
    const [ranges, size] = quantize ? [quarter(files, stored), stored / 4] : [files, stored];
    const eighth = (index) => [index * (size / 8) || HEADER, size / 8 - (index ? 0 : HEADER)];
    const found = await revisionsIn(ranges, spans ?? [3, 0, 1, 7, 2, 4].slice(0, stopAfter).map(eighth));
    // The loader may find fault with a file after it has begun on the weights.
    if (config === "damaged") throw Object.assign(new Error("config.json is damaged"), { code: "invalid_checkpoint" });
    if (stopAfter !== undefined) {
      globalThis.stopped();
      await new Promise((resolve) => Object.assign(globalThis, { goOn: resolve }));
    }
    const kept = inputs || spans ? [] : [5, 6].map(eighth);
    for (const span of kept) await ranges.keep(FILE, ...span);
    const rows = kept.slice(1).map(([offset]) => [offset - 50, 100]);
    globalThis.readKept = () => revisionsIn(ranges, [...rows, ...kept]);
    globalThis.readUnkept = () => ranges.read(FILE, ...eighth(5)).catch(({ code }) => code);
    return { config, hasExtra, revisions: [...new Set([...header, ...found])] };
  }

  globalThis.run = async ({ model, adapter, purpose = "load", stopAfter, spans, ...options }) => {
    await globalThis.session?.close();
    globalThis.session = undefined;
    try {
      globalThis.session = await withSources(purpose, { model: model ?? picked, adapter, options }, async (...all) => {
        const plan = { stopAfter, spans };
        stopAfter = undefined;
        if (all[1]) await load(all[1], {}, {});
        return load(all[0], options, plan);
      });
    } catch (error) {
      return { code: error.code, message: error.message };
    }
    const { output, notes } = session;
    const later = purpose === "load" ? await readKept() : [];
    return { ...output, revisions: [...new Set([...output.revisions, ...later])], notes };
  };
  addEventListener("message", ({ data }) => Object.assign(globalThis, { picked: data }));
}

/** Starts a worker, as a visit does. */
export async function visit(page) {
  const started = page.waitForEvent("worker");
  const handle = await page.evaluateHandle(() => {
    const script = new Blob([""], { type: "text/javascript" });
    return new Worker(URL.createObjectURL(script), { type: "module" });
  });
  const worker = await started;
  await worker.evaluate(`(${install})(${JSON.stringify(SITE)}, ${byteAt})`);
  return {
    worker,
    handle,
    load: (model, options) => worker.evaluate((job) => run(job), { model, ...options }),
    /** Resolves when `stopAfter` eighths have been read. The load then waits for `goOn`. */
    begin: (model, options) =>
      worker.evaluate((job) => new Promise((stopped) => Object.assign(globalThis, { stopped, outcome: run(job) })), {
        model,
        stopAfter: 3,
        ...options,
      }),
    goOn: () => worker.evaluate(() => goOn() ?? outcome),
    /** As when the tab is closed. */
    end: () => handle.evaluate((worker) => worker.terminate()),
  };
}

/** Loads in a worker of its own. */
export async function loadOnce(page, model, options) {
  const { load, worker, end } = await visit(page);
  const outcome = await load(model, options);
  await worker.evaluate(() => globalThis.session?.close());
  await end();
  return outcome;
}
