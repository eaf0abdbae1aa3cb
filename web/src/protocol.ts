/** The messages between the client and its worker. */

import type { Job } from "./store/session.js";
import type {
  Answer,
  Benchmark,
  GenerateEvent,
  GenerateOptions,
  Inspection,
  LoadProgress,
  Model,
  SelfTest,
  Workload,
} from "./types.js";

export type Description = Pick<Model, "device" | "family" | "inputs" | "tasks" | "converses" | "limits">;

/** A file that the wasm module decodes, pixels, or the samples of each channel. */
export type Media = Blob | ImageBitmap | Float32Array<ArrayBuffer>[];

/** The numbers index the request's media. */
export type RequestPart =
  | { type: "text"; text: string }
  | { type: "image"; index: number }
  | { type: "audio"; index: number; sample_rate?: number; channels?: number }
  | { type: "video"; frames: number[]; fps?: number };

export interface Settings {
  options: GenerateOptions;
  config?: Record<string, unknown>;
}

export interface Request extends Settings {
  messages: { role: "system" | "user" | "assistant"; content: RequestPart[] }[];
}

/** For each call: what it takes, what it reports on the way, and what it gives. */
export interface Calls {
  load: { input: Job; event: LoadProgress; output: Description };
  inspect: { input: Job & { context: number | null }; event: never; output: Inspection };
  sampledFrames: { input: { settings: Settings; count: number; fps: number }; event: never; output: number[] };
  generate: { input: { request: Request; media: Media[] }; event: GenerateEvent; output: Answer };
  benchmark: { input: Partial<Workload>; event: never; output: Benchmark };
  selfTest: { input: null; event: { done: number; total: number }; output: SelfTest };
}

export type Call = {
  [Name in keyof Calls]: { kind: "call"; id: number; name: Name; input: Calls[Name]["input"] };
}[keyof Calls];

export type ToWorker = Call | { kind: "cancel"; id: number };

/** An error as plain data, since copying an `Error` between threads drops its `code`. */
export interface Failure {
  code: string;
  message: string;
}

export type FromWorker =
  | { kind: "event"; id: number; event: unknown }
  | { kind: "done"; id: number; output: unknown }
  | { kind: "failed"; id: number; failure: Failure }
  /** The worker can do no more, after a trap or a failure of its device. */
  | { kind: "ended"; failure: Failure };
