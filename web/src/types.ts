/** What the package's functions take and give, apart from the types that are generated from Rust's. */

import type {
  Answer,
  Benchmark,
  Findings,
  GenerateOptions,
  Input,
  Limits,
  Precision,
  Stage,
  Workload,
} from "./generated.js";
import type { Task } from "./tasks.js";

export type * from "./generated.js";
export type * from "./tasks.js";

/**
 * A hub id, the URL of a folder (absolute, or starting with `/`, `./` or `../`), a folder from `showDirectoryPicker`,
 * the files of an `<input webkitdirectory>`, or the `model` of a `StoredModel`.
 */
export type ModelLocation = string | URL | FileSystemDirectoryHandle | FileList | readonly File[];

/** What decides which weights are loaded, and how. */
export interface LoadSettings {
  /** Which tile sizes to use. By default the adapter's kind decides. */
  kernels?: "hardware" | "software";
  /** Splits weights over buffers of at most this size. By default the device's limit applies. */
  max_buffer_bytes?: number;
  /** The kinds of input that will be used. Others are then refused, and their weights are not fetched. By default, all. */
  inputs?: Input[];
  /** Quantises the weights as they load. By default they stay as they are stored. */
  quantize?: Precision;
  /** The towers' own precision. By default they have 8 bits when the rest is quantised. */
  quantize_towers?: Precision;
  /** Raises or lowers the limits on the model's requests. */
  limits?: Partial<Limits>;
  /** A PEFT LoRA adapter to apply. */
  adapter?: ModelLocation;
  /** Asks the server for its present revision. By default a model that is stored whole loads without the network. */
  update?: boolean;
  /** Where hub ids are looked up. By default, https://huggingface.co. */
  hub?: string;
}

export interface LoadOptions extends LoadSettings {
  /** Without it, notes go to the console. */
  onProgress?: (progress: LoadProgress) => void;
  /** Aborting fails the load with "aborted". What was downloaded stays stored. */
  signal?: AbortSignal;
}

export interface InspectOptions extends LoadSettings {
  /** The tokens of prompt and answer to give the memory for. */
  context?: number;
  signal?: AbortSignal;
}

export interface SelfTestOptions {
  onProgress?: (progress: { done: number; total: number }) => void;
  signal?: AbortSignal;
}

export type LoadProgress =
  /** Counted in bytes. It starts again if the model changes on its server. */
  | { stage: "weights"; done: number; total: number }
  /** The model will run, but was not kept for the next visit, or a setting has no effect. */
  | { stage: "note"; text: string };

/** One precision of a model that the browser has stored. */
export interface StoredModel {
  /** What `removeStoredModel` takes. */
  id: string;
  /** What `load` takes: a hub id, a URL, or `folder:` and the name of a picked folder. */
  model: string;
  kind: "model" | "adapter";
  /** The hub's commit. */
  commit: string | null;
  /** When its download began, in milliseconds since 1970. */
  created: number;
  quantize: Precision;
  /** Null unless the load gave one. */
  quantize_towers: Precision | null;
  /** With the tokenizer and the configs, which the precisions of a model share. */
  bytes: number;
  /** Whether it loads without the network. */
  whole: boolean;
  /** If it is whole for only some inputs, those. */
  inputs: Input[] | null;
}

/** Why Ocellus cannot run here. */
export type UnsupportedCode =
  "no_worker" | "no_wasm" | "insecure_context" | "no_webgpu" | "no_adapter" | "no_timestamp_query";

export type Support =
  /** A `software` device is the CPU standing in for a GPU, and is very slow. */
  | { supported: true; device: string; software: boolean }
  /** `reason` is a sentence or two for the visitor, with the remedy. */
  | { supported: false; code: UnsupportedCode; reason: string };

/** A file: itself, its bytes, or its URL, which may be relative, `data:` or `blob:`. */
export type FileSource = Blob | ArrayBuffer | Uint8Array | URL | string;

/** A canvas or a video element gives what it shows when the call is made. */
export type ImageSource =
  | FileSource
  | ImageBitmap
  | ImageData
  | HTMLImageElement
  | HTMLCanvasElement
  | OffscreenCanvas
  | HTMLVideoElement
  | VideoFrame;

/** A media element gives the whole file that it plays. A `Float32Array` has samples, with the channels interleaved. */
export type AudioSource = FileSource | AudioBuffer | HTMLMediaElement | Float32Array;

/** A video element gives the whole file that it plays. A list has the frames. */
export type VideoSource = FileSource | HTMLVideoElement | readonly ImageSource[];

export type Part =
  | { type: "text"; text: string }
  | { type: "image"; image: ImageSource }
  /** A `Float32Array` needs its `sample_rate`, and has one channel by default. */
  | { type: "audio"; audio: AudioSource; sample_rate?: number; channels?: number }
  /** `fps` is the own rate of a list of frames. */
  | { type: "video"; video: VideoSource; fps?: number }
  /** `detail` has no effect; use `max_image_tokens`. */
  | { type: "image_url"; image_url: string | { url: string; detail?: string } }
  /** `data` is a file in base64. Its content tells its format. */
  | { type: "input_audio"; input_audio: { data: string; format?: string } }
  | { type: "video_url"; video_url: string | { url: string } };

export interface Message {
  /** "developer" is OpenAI's newer name for "system". */
  role: "system" | "developer" | "user" | "assistant";
  content: string | readonly Part[];
}

/** A conversation, or the text of one user turn. */
export type Prompt = readonly Message[] | string;

export interface AnswerOptions extends GenerateOptions {
  /** The parsed JSON of another runtime's config, whose settings lie under these. */
  config?: Record<string, unknown>;
  onEvent?: (event: GenerateEvent) => void;
  /** Aborting ends the answer, which then has what was said so far and the `finish_reason` "cancelled". */
  signal?: AbortSignal;
}

export interface TaskOptions extends AnswerOptions {
  /** What to look for, in the tasks that take a phrase. */
  text?: string;
  /** Aborting fails the task with "aborted", since half a result would pass for a whole one. */
  signal?: AbortSignal;
}

export type GenerateEvent =
  /** At the stage "frames" the browser is decoding a video. */
  | { type: "progress"; stage: Stage | "frames"; done: number; total: number }
  | { type: "heartbeat" }
  /** With `audio_window`, the text that follows is about these seconds of the recording. */
  | { type: "window"; start: number; end: number }
  /** The text that follows answers this task of Florence-2, and the answer will have it `parsed`. */
  | { type: "task"; task: Task }
  | { type: "note"; text: string }
  | { type: "text"; text: string };

/** The pieces of an answer, which join to its `text`. Leaving a loop over them cancels it. */
export interface AnswerStream extends AsyncIterable<string> {
  /** Settles whether or not the pieces are read. */
  readonly answer: Promise<Answer>;
}

export type TaskAnswer<T extends Task> = Answer & { result: Findings[T] };

/** A loaded model, in a worker of its own. Calls that overlap are answered in the order that they were made. */
export interface Model {
  /** The adapter that runs it. */
  readonly device: string;
  readonly family: string;
  /** What its messages may hold. */
  readonly inputs: readonly Input[];
  /** Florence-2's tags. Other families have none. */
  readonly tasks: readonly Task[];
  /** Whether it takes several turns. Encoder-decoders and models without a chat template take one message. */
  readonly converses: boolean;
  /** What a request may bring: the load's `limits`, over the defaults. */
  readonly limits: Readonly<Limits>;
  /** False once it has been disposed of, or its worker or the GPU has failed; every call then fails. */
  readonly usable: boolean;
  /** Starts an answer, and gives its text as it comes. */
  stream(messages: Prompt, options?: AnswerOptions): AnswerStream;
  /** Gives the whole answer. */
  generate(messages: Prompt, options?: AnswerOptions): Promise<Answer>;
  /** Runs one of Florence-2's tasks. The answer's `result` is what was found, in pixels of the upright image. */
  task<T extends Task>(task: T, image: ImageSource, options?: TaskOptions): Promise<TaskAnswer<T>>;
  /** Measures it as `ocellus bench --json` does. The next turn of a conversation then starts without its cache. */
  benchmark(workload?: Partial<Workload>): Promise<Benchmark>;
  /** Ends its worker and frees its memory. Unfinished calls fail with "closed". It stays stored. */
  dispose(): void;
}
