/** Runs in a tab: one graph of tests/peers/to_onnx.py on onnxruntime-web. */

/** The little that is used of onnxruntime-web, which is not installed where this is checked. */
interface Runtime {
  env: { wasm: { wasmPaths: { wasm: string } } };
  Tensor: new (type: string, data: ArrayBufferView, shape: number[]) => Tensor;
  InferenceSession: { create(url: string, options: object): Promise<Session> };
}

interface Session {
  inputMetadata: { name: string; type: string; shape: number[] }[];
  run(inputs: Tensors): Promise<Tensors>;
}

interface Tensor {
  data: Float32Array;
  dispose(): void;
}

type Tensors = Record<string, Tensor>;

export type Work = "prefill" | "decode" | "tile";

export interface Lengths {
  prompt_tokens: number;
  new_tokens: number;
}

export interface Trial extends Lengths {
  work: Work;
  /** URLs. */
  script: string;
  wasm: string;
  graph: string;
}

/** Loads the graph, and gives a function that does the work once and returns its milliseconds. Refers to nothing outside itself. */
export async function prepare(trial: Trial): Promise<() => Promise<number>> {
  const ort: Runtime = await import(trial.script);
  ort.env.wasm.wasmPaths = { wasm: trial.wasm };
  const layers = Array.from({ length: 100 }, (_, layer) => [`present.${layer}.keys`, `present.${layer}.values`]);
  const session = await ort.InferenceSession.create(trial.graph, {
    executionProviders: [{ name: "webgpu", validationMode: "wgpuOnly" }],
    externalData: [{ path: `${trial.graph.split("/").at(-1)}.data`, data: `${trial.graph}.data` }],
    preferredOutputLocation: Object.fromEntries(layers.flat().map((name) => [name, "gpu-buffer"])),
    extra: { session: { disable_cpu_ep_fallback: "1" } },
  });

  const product = (shape: number[]) => shape.reduce((size, length) => size * length, 1);
  const integers = (values: number[], shape: number[]) => new ort.Tensor("int32", Int32Array.from(values), shape);
  function arbitrary(type: string, shape: number[]): Tensor {
    const values = Array.from({ length: product(shape) }, (_, index) => Math.sin(index));
    return new ort.Tensor(type, type === "float16" ? Float16Array.from(values) : Float32Array.from(values), shape);
  }

  /** The index of the largest value. A setting that computes nonsense must not win. */
  function largest(output: Tensor | undefined): number {
    const values = output?.data ?? new Float32Array();
    let best = 0;
    for (let index = 1; index < values.length; index++) if (Number(values[index]) > Number(values[best])) best = index;
    if (!(Number(values[best]) > 0) || values.includes(Number.NaN)) throw new Error("the output is not valid");
    return best;
  }

  const timed = (work: () => Promise<unknown>) => async () => {
    const start = performance.now();
    await work();
    return performance.now() - start;
  };

  if (trial.work === "tile") {
    const inputs = Object.fromEntries(
      session.inputMetadata.map(({ name, type, shape }) => [name, arbitrary(type, shape)]),
    );
    return timed(async () => largest((await session.run(inputs)).embeddings));
  }

  function cacheOf(length: number): Tensors {
    const caches = session.inputMetadata.filter(({ name }) => name.startsWith("past."));
    return Object.fromEntries(caches.map(({ name, type, shape }) => [name, arbitrary(type, shape.with(2, length))]));
  }

  function free(cache: Tensors): void {
    for (const tensor of Object.values(cache)) tensor.dispose();
  }

  /** `length` includes the new tokens. The cache stays on the device. */
  async function step(tokens: number[], past: Tensors, length: number): Promise<{ token: number; cache: Tensors }> {
    const lengths = { last_position: integers([length - 1], [1]), length: integers([length], []) };
    const { logits, ...present } = await session.run({
      tokens: integers(tokens, [1, tokens.length]),
      ...lengths,
      ...past,
    });
    const cache = Object.entries(present).map(([name, tensor]) => [name.replace("present", "past"), tensor]);
    return { token: largest(logits), cache: Object.fromEntries(cache) };
  }

  const { prompt_tokens, new_tokens } = trial;
  if (trial.work === "prefill") {
    const [prompt, empty] = [Array.from({ length: prompt_tokens }, (_, index) => index), cacheOf(0)];
    return timed(async () => free((await step(prompt, empty, prompt_tokens)).cache));
  }

  // One step puts a cache of the prompt's length on the device far sooner than a prefill, and every run starts from it.
  const first = await step([0], cacheOf(prompt_tokens - 1), prompt_tokens);
  return timed(async () => {
    let last = first;
    for (let made = 1; made <= new_tokens; made++) {
      const next = await step([last.token], last.cache, prompt_tokens + made);
      if (last !== first) free(last.cache);
      last = next;
    }
    free(last.cache);
  });
}
