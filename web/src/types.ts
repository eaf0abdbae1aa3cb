/** The data that the wasm module takes and gives. Field names are those of `ocellus run --json`. */

import type { Box, Parsed, Task } from "./tasks.js";

export type * from "./tasks.js";

/**
 * A hub id, the absolute URL of a folder, a folder from `showDirectoryPicker`, the files of an `<input webkitdirectory>`,
 * or the `model` of a `StoredModel`.
 */
export type ModelLocation = string | FileSystemDirectoryHandle | FileList | File[];

export interface LoadOptions {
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
  /** A PEFT LoRA adapter to apply. */
  adapter?: ModelLocation;
  /** Asks the server for its present revision. By default a model that is stored whole loads without the network. */
  update?: boolean;
  /** Where hub ids are looked up. By default, https://huggingface.co. */
  hub?: string;
}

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

export type Input = "text" | "image" | "video" | "audio";

export type Precision = "none" | "q8" | "q4";

/** What `ocellus inspect --json` prints. */
export interface Inspection {
  model: string;
  family: string;
  inputs: Input[];
  download_bytes: number;
  max_context: number;
  /** The tokens of prompt and answer that the memory is given for. */
  context: number;
  /** The device memory at each precision, from the most to the least. */
  memory: ({ quantize: Precision } & Record<`${"weight" | "tower" | "cache" | "working" | "total"}_bytes`, number>)[];
}

export type LoadProgress =
  /** Counted in bytes. It starts again if the model changes on its server. */
  | { stage: "weights"; done: number; total: number }
  /** The model will run, but was not kept for the next visit, or a setting has no effect. */
  | { stage: "note"; text: string };

/** An encoded file, or a recording's samples with the channels interleaved. */
export type Media = Uint8Array | Float32Array;

/** Images, a video's frames and recordings name the media that go with the request, by their places among them. */
export type Part =
  | { type: "text"; text: string }
  | { type: "image"; index: number }
  /** `fps` is the frames' own rate. Without it, all of them are used. */
  | { type: "video"; frames: number[]; fps?: number }
  /** Samples need their rate, and have one channel by default. A file has neither field. */
  | { type: "audio"; index: number; sample_rate?: number; channels?: number };

export interface Message {
  role: "system" | "user" | "assistant";
  content: Part[];
}

/** Anything left out comes from the request's `config`, then the checkpoint's files, then transformers' defaults. */
export interface GenerateOptions {
  max_new_tokens?: number;
  max_length?: number;
  min_new_tokens?: number;
  min_length?: number;
  /** In seconds. */
  max_time?: number;
  exponential_decay_length_penalty?: [start: number, factor: number];
  do_sample?: boolean;
  temperature?: number;
  top_k?: number;
  top_p?: number;
  min_p?: number;
  typical_p?: number;
  epsilon_cutoff?: number;
  eta_cutoff?: number;
  seed?: number;
  repetition_penalty?: number;
  encoder_repetition_penalty?: number;
  presence_penalty?: number;
  frequency_penalty?: number;
  no_repeat_ngram_size?: number;
  encoder_no_repeat_ngram_size?: number;
  bad_words?: string[];
  bad_words_ids?: number[][];
  suppress_tokens?: number[];
  begin_suppress_tokens?: number[];
  sequence_bias?: [ids: number[], bias: number][];
  decoder_start_token_id?: number;
  forced_bos_token_id?: number;
  forced_eos_token_id?: number | number[];
  num_beams?: number;
  num_return_sequences?: number;
  length_penalty?: number;
  early_stopping?: boolean | "never";
  renormalize_logits?: boolean;
  eos_token_id?: number | number[];
  stop_words?: string[];
  drop_stop_word?: boolean;
  regex?: string;
  json_schema?: Record<string, unknown>;
  choices?: string[];
  prompt_lookup_num_tokens?: number;
  max_matching_ngram_size?: number;
  max_image_tokens?: number;
  max_soft_tokens?: 70 | 140 | 280 | 560 | 1120;
  image_splitting?: boolean;
  min_pixels?: number;
  max_pixels?: number;
  /** For Florence-2's region tasks, in pixels of the upright image. */
  region?: Box;
  fps?: number;
  num_frames?: number;
  /** In seconds. */
  audio_window?: number;
  enable_thinking?: boolean;
  logprobs?: boolean;
  top_logprobs?: number;
}

export interface GenerateRequest {
  messages: Message[];
  options: GenerateOptions;
  /** The parsed JSON of another runtime's config. Its model, prompts and images are for the command only. */
  config?: Record<string, unknown>;
}

export type GenerateEvent =
  | { type: "progress"; stage: "upload" | "encode" | "prefill" | "decode"; done: number; total: number }
  | { type: "heartbeat" }
  /** With `audio_window`, the text that follows is about these seconds of the recording. */
  | { type: "window"; start: number; end: number }
  /** The text that follows answers this task of Florence-2, and the answer will have it `parsed`. */
  | { type: "task"; task: Task }
  | { type: "note"; text: string }
  | { type: "text"; text: string };

export interface TokenLogprob {
  token_id: number;
  token: string;
  bytes: number[];
  logprob: number;
}

export interface Sequence {
  text: string;
  finish_reason: "stop" | "length" | "time" | "cancelled";
  token_ids: number[];
  /** The answer to a task of Florence-2 as data. */
  parsed?: Parsed;
  logprobs?: (TokenLogprob & { top: TokenLogprob[] })[];
}

export interface Answer extends Sequence {
  prompt_token_ids: number[];
  /** If the model ended a thought, the start of `text` that is that thought. Leave it out of the next turn. */
  thought?: string;
  /** If several were asked for, all of them, best first. The answer's own fields repeat the best. */
  sequences?: (Sequence & { score: number })[];
  /** With `audio_window`, each window's own answer. `text` has a line break between theirs. */
  windows?: (Answer & { start: number; end: number })[];
  /** How many of the prompt's tokens were in the cache from the last request, if any. */
  reused_tokens?: number;
  device: string;
  /** The most that the GPU's buffers have held since the device was opened. */
  peak_device_bytes: number;
  timings: Record<"load_ms" | "preprocess_ms" | "encode_ms" | "prefill_ms" | "decode_ms", number>;
}

/** One kernel variant compared with its definition. */
export interface KernelCheck {
  name: string;
  failure: string | null;
}
