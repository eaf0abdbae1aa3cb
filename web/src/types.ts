/** The data that the wasm module takes and gives. Field names are those of `ocellus run --json`. */

export interface LoadOptions {
  /** Which tile sizes to use. By default the adapter's kind decides. */
  kernels?: "hardware" | "software";
  /** Splits weights over buffers of at most this size. By default the device's limit applies. */
  max_buffer_bytes?: number;
}

/** Counted in bytes. */
export interface LoadProgress {
  stage: "weights";
  done: number;
  total: number;
}

/** An image part names one of the files that go with the request, by its place among them. */
export type Part = { type: "text"; text: string } | { type: "image"; index: number };

export interface Message {
  role: "system" | "user" | "assistant";
  content: Part[];
}

/** Anything left out comes from the checkpoint's own files. */
export interface GenerateOptions {
  max_new_tokens?: number;
  temperature?: number;
  top_k?: number;
  top_p?: number;
  seed?: number;
  logprobs?: boolean;
  top_logprobs?: number;
  max_image_tokens?: number;
  image_splitting?: boolean;
}

export interface GenerateRequest {
  messages: Message[];
  options: GenerateOptions;
}

export type GenerateEvent =
  | { type: "progress"; stage: "encode" | "prefill"; done: number; total: number }
  | { type: "note"; text: string }
  | { type: "text"; text: string };

export interface TokenLogprob {
  token_id: number;
  token: string;
  bytes: number[];
  logprob: number;
}

export interface Answer {
  text: string;
  finish_reason: "stop" | "length" | "time" | "cancelled";
  prompt_token_ids: number[];
  token_ids: number[];
  logprobs?: (TokenLogprob & { top: TokenLogprob[] })[];
  device: string;
  timings: Record<"load_ms" | "preprocess_ms" | "encode_ms" | "prefill_ms" | "decode_ms", number>;
}

/** One kernel variant compared with its definition. */
export interface KernelCheck {
  name: string;
  failure: string | null;
}
