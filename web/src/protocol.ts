/** The messages between the client and its worker. */

import type { Job } from "./store/session.js";
import type { Answer, GenerateEvent, GenerateRequest, Inspection, KernelCheck, LoadProgress, Media } from "./types.js";

/** For each call: what it takes, what it reports on the way, and what it gives. */
export interface Calls {
  load: { input: Job; event: LoadProgress; output: string };
  inspect: { input: Job & { context: number | null }; event: never; output: Inspection };
  generate: { input: { request: GenerateRequest; media: Media[] }; event: GenerateEvent; output: Answer };
  checkKernels: { input: null; event: never; output: KernelCheck[] };
  constructorRuns: { input: null; event: never; output: number };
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
  | { kind: "crashed"; message: string };
