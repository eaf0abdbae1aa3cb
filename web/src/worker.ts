/** Runs the wasm module off the page's thread, one call at a time. */

import type { Call, Failure, FromWorker, ToWorker } from "./protocol.js";
import { type Job, withSources } from "./store/session.js";
import type { LoadProgress } from "./types.js";
import init, { checkKernels, constructorRuns, Model } from "./wasm/ocellus.js";

let model: Model | undefined;
let closeSources: (() => Promise<void>) | undefined;
/** The calls that have neither ended nor been cancelled. */
const wanted = new Set<number>();
/** Calls wait their turn, so that a load never frees a model that is still answering. */
let queue: Promise<unknown> = init().catch(crash);

function send(message: FromWorker): void {
  postMessage(message);
}

/** A trap leaves the module's memory in an unknown state, so nothing may run after one. */
function crash(cause: unknown): void {
  send({ kind: "crashed", message: String(cause) });
  close();
}

function isFailure(error: unknown): error is Failure {
  return error instanceof Error && "code" in error && typeof error.code === "string";
}

function free(): void {
  model?.free();
  model = undefined;
}

/** The options that are not the store's. */
function loaderOptions({ options: { update, hub, ...rest } }: Job): object {
  return rest;
}

async function load(job: Job, report: (progress: LoadProgress) => void): Promise<string> {
  // Freeing first keeps two models from sharing the device's memory.
  free();
  await closeSources?.();
  closeSources = undefined;
  try {
    const { output, notes, close } = await withSources("load", job, async (files, adapter) => {
      free();
      model = await Model.load(files, adapter, loaderOptions(job), report);
      return model.device;
    });
    closeSources = close;
    for (const text of notes) report({ stage: "note", text });
    return output;
  } catch (error) {
    if (isFailure(error)) free();
    throw error;
  }
}

async function inspect(job: Job, context: number | null): Promise<unknown> {
  const { output, close } = await withSources("inspect", job, (files, adapter) =>
    Model.inspect(files, adapter, loaderOptions(job), context),
  );
  await close();
  return output;
}

async function perform(call: Call): Promise<unknown> {
  const report = (event: unknown): boolean => {
    send({ kind: "event", id: call.id, event });
    return wanted.has(call.id);
  };
  switch (call.name) {
    case "load":
      return load(call.input, report);
    case "inspect":
      return inspect(call.input, call.input.context);
    case "generate":
      if (!model) throw Object.assign(new Error("No model is loaded; call load first."), { code: "no_model" });
      return model.generate(call.input.request, call.input.media, report);
    case "checkKernels":
      return checkKernels();
    case "constructorRuns":
      return constructorRuns();
  }
}

async function answer(call: Call): Promise<void> {
  try {
    send({ kind: "done", id: call.id, output: await perform(call) });
  } catch (error) {
    if (isFailure(error)) send({ kind: "failed", id: call.id, failure: { code: error.code, message: error.message } });
    else crash(error);
  } finally {
    wanted.delete(call.id);
  }
}

addEventListener("message", ({ data }: MessageEvent<ToWorker>) => {
  if (data.kind === "cancel") {
    wanted.delete(data.id);
  } else {
    wanted.add(data.id);
    queue = queue.then(() => answer(data));
  }
});

// A trap inside an asynchronous call is thrown outside that call's promise, which then never settles.
addEventListener("error", (event) => crash(event.error ?? event.message));
addEventListener("unhandledrejection", (event) => crash(event.reason));
