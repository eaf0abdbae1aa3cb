/** Ocellus for a page: vision and audio language models on WebGPU, each in a worker. */

import { abortable } from "./abort.js";
import { callbackOf, optionsOf, signalOf } from "./arguments.js";
import { Client } from "./client.js";
import { OcellusError } from "./error.js";
import { modelOf } from "./model.js";
import { checkSupport } from "./support.js";
import type {
  Inspection,
  InspectOptions,
  LoadOptions,
  Model,
  ModelLocation,
  SelfTest,
  SelfTestOptions,
} from "./types.js";

export { removeStoredModel, storedModels } from "./store/catalog.js";
export type * from "./types.js";
export { checkSupport, OcellusError };

/** Loads a model onto the GPU, and stores it for the next visit. */
export async function load(model: ModelLocation, options?: LoadOptions): Promise<Model> {
  const { onProgress, signal, ...settings } = optionsOf(options);
  const report = callbackOf(onProgress, "onProgress");
  return inNewWorker(signal, requireSupport, async (client) =>
    modelOf(client, await client.load(model, settings, report)),
  );
}

/** Says what a model is, and what it would download and need of the GPU's memory, without fetching its weights. */
export async function inspect(model: ModelLocation, options?: InspectOptions): Promise<Inspection> {
  const { context, signal, ...settings } = optionsOf(options);
  return inNewWorker(signal, requireWorker, (client) =>
    client.inspect(model, settings, context).finally(() => client.close()),
  );
}

/** Compares every kernel with its definition on this browser's GPU, and measures that GPU's speed. */
export async function selfTest(options?: SelfTestOptions): Promise<SelfTest> {
  const { onProgress, signal } = optionsOf(options);
  const report = callbackOf(onProgress, "onProgress");
  return inNewWorker(signal, requireSupport, (client) => client.selfTest(report).finally(() => client.close()));
}

/** Failing here spares a browser that cannot run the wasm module its download. */
async function requireSupport(): Promise<void> {
  const support = await checkSupport();
  if (!support.supported) throw new OcellusError(support.code, support.reason);
}

async function requireWorker(): Promise<void> {
  if (typeof Worker === "undefined") await requireSupport();
}

/** A failure or an abort ends the worker, and with it every download and buffer of the work. */
async function inNewWorker<T>(
  givenSignal: AbortSignal | undefined,
  check: () => Promise<void>,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const signal = signalOf(givenSignal);
  await abortable(check(), signal);
  const client = new Client();
  try {
    return await abortable(work(client), signal);
  } catch (error) {
    client.close();
    throw error;
  }
}
