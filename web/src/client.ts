/** Ocellus for a page: a model in a worker, behind promises. */

import { OcellusError } from "./error.js";
import type { Calls, FromWorker, ToWorker } from "./protocol.js";
import type { Wanted } from "./store/place.js";
import type { Job } from "./store/session.js";
import type {
  Answer,
  GenerateEvent,
  GenerateRequest,
  Inspection,
  KernelCheck,
  LoadOptions,
  LoadProgress,
  Media,
  ModelLocation,
} from "./types.js";

export { removeStoredModel, storedModels } from "./store/catalog.js";
export { OcellusError };

/** Files that were picked one by one have no folder, and are given one. */
function forWorker(location: ModelLocation): Wanted {
  if (!(location instanceof FileList || Array.isArray(location))) return location;
  const files = [...location].filter((file) => file instanceof File);
  return new Map(files.map((file) => [file.webkitRelativePath || `files/${file.name}`, file]));
}

function jobOf(model: ModelLocation, given: LoadOptions): Job {
  const { adapter, ...options } = { ...given };
  return { model: forWorker(model), adapter: adapter == null ? undefined : forWorker(adapter), options };
}

interface Pending {
  onEvent(event: unknown): void;
  resolve(output: unknown): void;
  reject(error: OcellusError): void;
}

/** Holds one model at a time. Creating a client starts its worker, which downloads the wasm module. */
export class Client {
  readonly #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  readonly #pending = new Map<number, Pending>();
  #nextId = 0;
  #ended: OcellusError | undefined;

  constructor() {
    this.#worker.addEventListener("message", ({ data }: MessageEvent<FromWorker>) => this.#receive(data));
    // The event has no message when the worker's scripts could not be fetched.
    this.#worker.addEventListener("error", (event) => this.#crash(event.message || "its scripts did not load"));
  }

  /** False once the client has been closed or has crashed; every call then fails. */
  get usable(): boolean {
    return !this.#ended;
  }

  /** Loads a model in place of the current one, and stores it for the next visit. Gives the device's name. */
  load(
    model: ModelLocation,
    options: LoadOptions = {},
    onProgress?: (progress: LoadProgress) => void,
  ): Promise<string> {
    const warn = (progress: LoadProgress) => progress.stage === "note" && console.warn(progress.text);
    return this.#call("load", jobOf(model, options), onProgress ?? warn);
  }

  /** Says what a model is, and what memory it needs for a `context` of so many tokens, without fetching its weights. */
  inspect(model: ModelLocation, options: LoadOptions = {}, context?: number): Promise<Inspection> {
    return this.#call("inspect", { ...jobOf(model, options), context: context ?? null });
  }

  /** Answers a request; its parts index `media`. Aborting `signal` gives the answer so far, as "cancelled". */
  generate(
    request: GenerateRequest,
    media: Media[] = [],
    onEvent?: (event: GenerateEvent) => void,
    signal?: AbortSignal,
  ): Promise<Answer> {
    return this.#call("generate", { request, media }, onEvent, signal);
  }

  /** Compares every kernel variant with its definition, on this browser's device. */
  checkKernels(): Promise<KernelCheck[]> {
    return this.#call("checkKernels", null);
  }

  /** How often the module's static constructors have run. More than once means that every call is slow. */
  constructorRuns(): Promise<number> {
    return this.#call("constructorRuns", null);
  }

  /** Ends the worker at once, with its downloads and its model. Unfinished calls fail with "closed". */
  close(): void {
    this.#end(new OcellusError("closed", "The client is closed; create a new one."));
  }

  async #call<Name extends keyof Calls>(
    name: Name,
    input: Calls[Name]["input"],
    onEvent: (event: Calls[Name]["event"]) => void = () => {},
    signal?: AbortSignal,
  ): Promise<Calls[Name]["output"]> {
    if (this.#ended) throw this.#ended;
    const id = this.#nextId++;
    const cancel = () => this.#worker.postMessage({ kind: "cancel", id } satisfies ToWorker);
    this.#worker.postMessage({ kind: "call", id, name, input });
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
    if (message.kind === "crashed") {
      this.#crash(message.message);
      return;
    }
    const call = this.#pending.get(message.id);
    if (message.kind === "event") call?.onEvent(message.event);
    else if (message.kind === "done") call?.resolve(message.output);
    else call?.reject(new OcellusError(message.failure.code, message.failure.message));
  }

  #crash(cause: string): void {
    this.#end(new OcellusError("crashed", `The worker stopped: ${cause}. The browser's console may say more.`));
  }

  #end(reason: OcellusError): void {
    this.#ended ??= reason;
    this.#worker.terminate();
    for (const call of this.#pending.values()) call.reject(this.#ended);
  }
}
