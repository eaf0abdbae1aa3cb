/** A worker behind promises. */

import { is } from "./arguments.js";
import { crashed, messageOf, OcellusError } from "./error.js";
import { jobOf } from "./job.js";
import type { Calls, Description, Failure, FromWorker, Media, Request, Settings, ToWorker } from "./protocol.js";
import type {
  Answer,
  Benchmark,
  GenerateEvent,
  Inspection,
  LoadProgress,
  LoadSettings,
  ModelLocation,
  SelfTest,
  Workload,
} from "./types.js";

interface Pending {
  onEvent?(event: unknown): void;
  resolve(output: unknown): void;
  reject(error: OcellusError): void;
}

interface CallOptions<Event> {
  onEvent?: (event: Event) => void;
  signal?: AbortSignal;
  transfer?: Transferable[];
}

function startWorker(): Worker {
  try {
    // Bundlers find the worker by this very expression.
    return new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  } catch (error) {
    const remedy = "serve the package from the page's own origin";
    throw new OcellusError("no_worker", `cannot start a worker: ${messageOf(error)}; ${remedy}`);
  }
}

function errorOf({ code, message }: Failure): OcellusError {
  return new OcellusError(code, message);
}

function showNote(progress: LoadProgress): void {
  if (progress.stage === "note") console.warn(progress.text);
}

/** Creating a client starts its worker, which downloads the wasm module. Make one call at a time. */
export class Client {
  readonly #worker = startWorker();
  readonly #pending = new Map<number, Pending>();
  readonly #ending = new AbortController();
  #nextId = 0;

  /** Aborts when the client is closed, crashes or loses its GPU, with the error that every call then fails with. */
  readonly ended = this.#ending.signal;

  constructor() {
    this.#worker.addEventListener("message", ({ data }: MessageEvent<FromWorker>) => this.#receive(data));
    // The event has no message when the worker's scripts could not be fetched.
    this.#worker.addEventListener("error", ({ message }) => {
      this.#end(errorOf(crashed(message || "its scripts did not load")));
    });
  }

  load(model: ModelLocation, settings: LoadSettings, onEvent = showNote): Promise<Description> {
    return this.#call("load", jobOf(model, settings), { onEvent });
  }

  inspect(model: ModelLocation, settings: LoadSettings, context?: number): Promise<Inspection> {
    return this.#call("inspect", { ...jobOf(model, settings), context: context ?? null });
  }

  /** The frames that the model would look at, of a video with so many at this rate. */
  sampledFrames(settings: Settings, count: number, fps: number): Promise<number[]> {
    return this.#call("sampledFrames", { settings, count, fps });
  }

  /** The worker takes `media` over. Aborting `signal` gives the answer so far, as "cancelled". */
  generate(
    request: Request,
    media: Media[],
    onEvent: (event: GenerateEvent) => void,
    signal: AbortSignal,
  ): Promise<Answer> {
    const transfer = media.flatMap((item): Transferable[] => {
      if (Array.isArray(item)) return item.map(({ buffer }) => buffer);
      return is(item, "ImageBitmap") ? [item] : [];
    });
    return this.#call("generate", { request, media }, { onEvent, signal, transfer });
  }

  benchmark(workload: Partial<Workload>): Promise<Benchmark> {
    return this.#call("benchmark", workload);
  }

  selfTest(onEvent?: (progress: Calls["selfTest"]["event"]) => void): Promise<SelfTest> {
    return this.#call("selfTest", null, { onEvent });
  }

  /** Ends the worker at once, with its downloads and its model. Unfinished calls fail with "closed". */
  close(): void {
    this.#end(new OcellusError("closed", "the model has been disposed of; load it again"));
  }

  async #call<Name extends keyof Calls>(
    name: Name,
    input: Calls[Name]["input"],
    { onEvent, signal, transfer = [] }: CallOptions<Calls[Name]["event"]> = {},
  ): Promise<Calls[Name]["output"]> {
    this.ended.throwIfAborted();
    const id = this.#nextId++;
    const cancel = () => this.#worker.postMessage({ kind: "cancel", id } satisfies ToWorker);
    try {
      this.#worker.postMessage({ kind: "call", id, name, input }, transfer);
    } catch (error) {
      throw new OcellusError("invalid_request", `cannot send that to a worker: ${messageOf(error)}; give plain data`);
    }
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => this.#pending.set(id, { onEvent, resolve, reject }));
    } finally {
      this.#pending.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  #receive(message: FromWorker): void {
    if (message.kind === "ended") {
      this.#end(errorOf(message.failure));
      return;
    }
    const call = this.#pending.get(message.id);
    if (message.kind === "event") call?.onEvent?.(message.event);
    else if (message.kind === "done") call?.resolve(message.output);
    else call?.reject(errorOf(message.failure));
  }

  #end(reason: OcellusError): void {
    this.#ending.abort(reason);
    this.#worker.terminate();
    for (const call of this.#pending.values()) call.reject(this.ended.reason);
  }
}
