/** Runs the wasm module off the page's thread. A worker serves one model, one inspection or one self-test. */

import { DeviceWatch } from "./device-watch.js";
import { crashed, OcellusError } from "./error.js";
import { GpuCounter } from "./gpu-counter.js";
import { encode } from "./media/encode.js";
import type { Call, Description, Failure, FromWorker, ToWorker } from "./protocol.js";
import { type Job, withSources } from "./store/session.js";
import type { LoadProgress } from "./types.js";
import init, { Model, selfTest } from "./wasm/ocellus.js";

let model: Model | undefined;
/** The calls that have neither ended nor been cancelled. */
const wanted = new Set<number>();
let isEnding = false;
const device = new DeviceWatch((failure) => void end(failure));
const ready = init();

function send(message: FromWorker): void {
  if (!isEnding) postMessage(message);
}

/** Tells the page that this worker can do no more. Only a new one gets another device. */
async function end(failure: Failure | Promise<Failure>): Promise<void> {
  if (isEnding) return;
  isEnding = true;
  postMessage({ kind: "ended", failure: await failure } satisfies FromWorker);
  close();
}

/** A trap leaves the module's memory in an unknown state, so nothing that it says after one is passed on. */
function crash(cause: unknown): void {
  void end(device.explain(crashed(String(cause))));
}

function fail(id: number, { code, message }: Failure): void {
  if (code === "device_failed") void end(device.explain({ code, message }));
  else if (device.hasFailed) void end({ code, message });
  else send({ kind: "failed", id, failure: { code, message } });
}

function isFailure(error: unknown): error is Failure {
  return error instanceof Error && "code" in error && typeof error.code === "string";
}

function loaded(): Model {
  if (!model) throw new OcellusError("internal", "this worker has no model");
  return model;
}

/** The options that are not the store's. */
function loaderOptions({ options: { update, hub, ...rest } }: Job): object {
  return rest;
}

/** The sources stay open until the worker ends, since towers and tables are read later. */
async function load(job: Job, report: (progress: LoadProgress) => void): Promise<Description> {
  const { output, notes } = await withSources("load", job, async (files, adapter) => {
    // An attempt at an older revision must not share the device's memory.
    model?.free();
    model = undefined;
    model = await Model.load(files, adapter, loaderOptions(job), report);
    return { device: model.device, ...model.description };
  });
  for (const text of notes) report({ stage: "note", text });
  return output;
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
  await ready;
  switch (call.name) {
    case "load":
      return load(call.input, report);
    case "inspect":
      return inspect(call.input, call.input.context);
    case "sampledFrames": {
      const { settings, count, fps } = call.input;
      return [...loaded().sampledFrames({ ...settings, messages: [] }, count, fps)];
    }
    case "generate": {
      const media = [];
      for (const item of call.input.media) media.push(await encode(item));
      return loaded().generate(call.input.request, media, report);
    }
    case "benchmark": {
      const counter = new GpuCounter();
      // A failure may come in the middle of a count.
      return loaded()
        .benchmark(call.input, counter)
        .finally(() => counter.stop());
    }
    case "selfTest":
      return selfTest(report);
  }
}

async function answer(call: Call): Promise<void> {
  wanted.add(call.id);
  try {
    send({ kind: "done", id: call.id, output: await perform(call) });
  } catch (error) {
    if (isFailure(error)) fail(call.id, error);
    else crash(error);
  } finally {
    wanted.delete(call.id);
  }
}

addEventListener("message", ({ data }: MessageEvent<ToWorker>) => {
  if (data.kind === "cancel") wanted.delete(data.id);
  else void answer(data);
});

// A trap inside an asynchronous call is thrown outside that call's promise, which then never settles.
addEventListener("error", (event) => {
  // Otherwise the page would hear of it before its cause is known.
  event.preventDefault();
  console.error(event.error ?? event.message);
  crash(event.error ?? event.message);
});
addEventListener("unhandledrejection", (event) => crash(event.reason));
