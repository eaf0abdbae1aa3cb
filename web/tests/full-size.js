/** Asks one large model in Chromium and prints what it took, as JSON. `cargo xtask full-size` runs this and judges. */

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { chromium } from "playwright-core";

assert.ok(process.env.OCELLUS_TRIAL, "run this with `cargo xtask full-size`");
const trial = JSON.parse(process.env.OCELLUS_TRIAL);

/** A tab that hangs must not hold up the other models for ever. */
const TIMEOUT_MS = 90 * 60_000;

async function load(trial) {
  globalThis.ocellus = await import("/ocellus/index.js");
  let shown = 0;
  const onProgress = ({ stage, done, total, text }) => {
    if (stage === "note") return console.info(text);
    const percent = 10 * Math.floor((10 * done) / total);
    if (percent > shown) console.info(`${percent}% loaded`);
    shown = percent;
  };
  globalThis.model = await ocellus.load(trial.model, { quantize: trial.quantize, onProgress });
}

function generate([{ system, prompt, new_tokens }, image]) {
  const content = [...(image ? [{ type: "image", image: new Uint8Array(image) }] : []), { type: "text", text: prompt }];
  const messages = [{ role: "user", content }];
  if (system) messages.unshift({ role: "system", content: system });
  return model.generate(messages, { do_sample: false, num_beams: 1, max_new_tokens: new_tokens, logprobs: true });
}

/** Runs in the worker, where initialising again gives the running module's exports. A wasm heap never shrinks. */
async function heapBytes() {
  const { default: init } = await import(new URL("wasm/ocellus.js", location.href).href);
  return (await init()).memory.buffer.byteLength;
}

async function measure(page) {
  let requests = [];
  page.context().on("request", (request) => requests.push(request.url()));
  page.on("console", (message) => console.error(`${message.type()}: ${message.text()}`));
  // Any document of the site will do, but the demo page would add requests and storage of its own.
  await page.goto(`${trial.site}host.json`);
  await page.evaluate(load, trial);
  const seen = requests.some((url) => url.includes(".safetensors"));
  assert.ok(seen, "the worker's requests are not seen");

  requests = [];
  const answer = await page.evaluate(generate, [trial, trial.image && [...(await readFile(trial.image))]]);
  const counted = requests.length;
  const heap_bytes = await page.workers().at(-1).evaluate(heapBytes);
  const stored_bytes = await page.evaluate(async () => (await navigator.storage.estimate()).usage);
  const inspection = await page.evaluate(
    ([{ model, inputs }, context]) => ocellus.inspect(model, { inputs, context }),
    [trial, answer.prompt_token_ids.length + trial.new_tokens],
  );
  return { answer, inspection, heap_bytes, stored_bytes, requests: counted };
}

const args = ["--disable-quic", "--enable-unsafe-webgpu"];
const context = await chromium.launchPersistentContext(trial.profile, { executablePath: trial.chromium, args });
const timer = setTimeout(() => context.close({ reason: `no answer in ${TIMEOUT_MS / 60_000} minutes` }), TIMEOUT_MS);
try {
  console.log(JSON.stringify(await measure(await context.newPage())));
} finally {
  clearTimeout(timer);
  await context.close();
}
