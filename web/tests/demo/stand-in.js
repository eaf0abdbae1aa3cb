/**
 * Takes the package's place in the page. It answers as `globalThis.script` says, and lists its calls in
 * `globalThis.calls`. Where `script.holdAt` names a stage, it waits there for `resume()` or an abort.
 */

const DEVICE = "Stand-in GPU";

const PROFILES = [
  [/florence/i, { family: "florence2", inputs: ["text", "image"], tasks: ["<OD>"] }],
  [/gemma/, { family: "gemma4", inputs: ["text", "image", "video", "audio"], tasks: [] }],
  [/bart/, { family: "bart", inputs: ["text"], tasks: [] }],
  [/SmolLM/, { family: "llama", inputs: ["text"], tasks: [] }],
  [/./, { family: "idefics3", inputs: ["text", "image"], tasks: [] }],
];

globalThis.calls = [];

/** Files become their names, types and sizes, and callbacks are left out. */
function note(name, details) {
  const plain = (_, value) =>
    value instanceof File ? { name: value.name, type: value.type, size: value.size } : value;
  calls.push(JSON.parse(JSON.stringify({ name, ...details }, plain)));
}

async function reach(stage, signal) {
  await new Promise((resolve) => setTimeout(resolve));
  if (script.failAt === stage) throw new Error(`<b>${stage}</b> failed`);
  if (script.holdAt !== stage || signal.aborted) return;
  await new Promise((resolve) => {
    globalThis.resume = resolve;
    signal.addEventListener("abort", resolve);
  });
}

async function answer({ signal, onEvent }) {
  onEvent({ type: "progress", stage: "prefill", done: 32, total: 80 });
  await reach("prefill", signal);
  const pieces = [];
  for (const text of script.pieces ?? ["A cat ", "with green ", "eyes."]) {
    if (signal.aborted) break;
    pieces.push(text);
    onEvent({ type: "progress", stage: "decode", done: pieces.length, total: 100 });
    onEvent({ type: "text", text });
    if (pieces.length === 1) await reach("decode", signal);
  }
  if (script.note) onEvent({ type: "note", text: script.note });
  return {
    text: pieces.join(""),
    finish_reason: signal.aborted ? "cancelled" : "stop",
    token_ids: pieces.map((_, index) => index),
    timings: { load_ms: 9000, preprocess_ms: 20, encode_ms: 300, prefill_ms: 100, decode_ms: 50 },
    ...script.answer,
  };
}

export async function load(model, { signal, onProgress, ...options }) {
  note("load", { model, options });
  onProgress({ stage: "weights", done: 129e6, total: 516e6 });
  if (script.loadNote) onProgress({ stage: "note", text: script.loadNote });
  await reach("load", signal);
  signal.throwIfAborted();
  return {
    ...PROFILES.find(([pattern]) => pattern.test(model))[1],
    device: DEVICE,
    converses: !/base|bart/.test(model),
    get usable() {
      return !script.crashed;
    },
    generate(messages, { signal, onEvent, ...options }) {
      note("generate", { messages, options });
      return answer({ signal, onEvent });
    },
    async task(task, image, { signal, onEvent, ...options }) {
      note("task", { task, image, options });
      const found = await answer({ signal, onEvent });
      signal.throwIfAborted();
      return { ...found, result: script.result };
    },
    dispose: () => note("dispose"),
  };
}

export async function inspect(model) {
  note("inspect", { model });
  const memory = [
    { quantize: "none", total_bytes: 4.9e9 },
    { quantize: "q4", total_bytes: 2.1e9 },
  ];
  return { family: "qwen2_vl", inputs: ["text", "image"], download_bytes: 4.4e9, memory };
}

export async function selfTest({ signal, onProgress }) {
  onProgress({ done: 1, total: 4 });
  await reach("self-test", signal);
  signal.throwIfAborted();
  const checks = [
    { name: "linear", failure: null },
    { name: "attention", failure: script.kernelFailure ?? null },
  ];
  return { device: DEVICE, checks, speed: { weight_gigabytes_per_second: 181.26, gigaflops: 2412.7 } };
}

export async function checkSupport() {
  return { supported: true, device: DEVICE, software: Boolean(script.software) };
}

export async function storedModels() {
  return script.stored ?? [];
}

export async function removeStoredModel(id) {
  note("remove", { id });
  await reach("remove");
  script.stored = script.stored.filter((entry) => entry.id !== id);
}
