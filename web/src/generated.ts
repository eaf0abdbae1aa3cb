/** The data that the wasm module takes and gives. Field names are those of `ocellus run --json`. */

import type { Box, Parsed } from "./tasks.js";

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
  memory: Footprint[];
}

export interface Footprint {
  quantize: Precision;
  weight_bytes: number;
  tower_bytes: number;
  cache_bytes: number;
  working_bytes: number;
  total_bytes: number;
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

export interface Alternative {
  token_id: number;
  token: string;
  bytes: number[];
  logprob: number;
}

export interface TokenLogprob extends Alternative {
  top: Alternative[];
}

export type FinishReason = "stop" | "length" | "time" | "cancelled";

export type Stage = "upload" | "encode" | "prefill" | "decode";

export type Timings = Record<"load_ms" | "preprocess_ms" | "encode_ms" | "prefill_ms" | "decode_ms", number>;

export interface Window extends Answer {
  start: number;
  end: number;
}

export interface Sequence {
  text: string;
  finish_reason: FinishReason;
  token_ids: number[];
  /** The answer to a task of Florence-2 as data. */
  parsed?: Parsed;
  logprobs?: TokenLogprob[];
  score: number;
}

export interface Answer extends Omit<Sequence, "score"> {
  prompt_token_ids: number[];
  /** If the model ended a thought, the start of `text` that is that thought. Leave it out of the next turn. */
  thought?: string;
  /** If several were asked for, all of them, best first. The answer's own fields repeat the best. */
  sequences?: Sequence[];
  /** With `audio_window`, each window's own answer. `text` has a line break between theirs. */
  windows?: Window[];
  /** How many of the prompt's tokens were in the cache from the last request, if any. */
  reused_tokens?: number;
  device: string;
  /** The most that the GPU's buffers have held since the device was opened. */
  peak_device_bytes?: number;
  timings: Timings;
}

/** One kernel variant compared with its definition. */
export interface KernelCheck {
  name: string;
  failure: string | null;
}

export interface SelfTest {
  device: string;
  checks: KernelCheck[];
  speed: { weight_gigabytes_per_second: number; gigaflops: number };
}
