// Generated from the Rust types by crates/ocellus/src/typescript.rs, which says how to update it.

import type { Boxes, BoxesOrMasks, Masks, Parsed, Quads } from "./tasks.js";

export type Input = "text" | "image" | "video" | "audio";

export type Precision = "none" | "q8" | "q4";

/** Anything left out comes from the request's `config`, then the checkpoint's files, then transformers' defaults. */
export interface GenerateOptions {
  /** The longest answer, in tokens */
  max_new_tokens?: number;
  /** The most tokens of the prompt and the answer together */
  max_length?: number;
  /** The fewest tokens before the model may end the answer */
  min_new_tokens?: number;
  /** The same, counting the prompt too */
  min_length?: number;
  /** End the answer once this many seconds have passed */
  max_time?: number;
  /** After START tokens, make the end likelier by FACTOR with each token */
  exponential_decay_length_penalty?: [number, number];
  /** Draw tokens at random, in place of taking the likeliest */
  do_sample?: boolean;
  /** 0 turns sampling off; a positive value turns it on */
  temperature?: number;
  /** Sample among this many of the likeliest tokens; 0 keeps all */
  top_k?: number;
  /** Sample among the fewest likeliest tokens whose probabilities reach this */
  top_p?: number;
  /** Drop tokens less likely than this share of the likeliest */
  min_p?: number;
  /** Sample among the most typical tokens whose probabilities reach this */
  typical_p?: number;
  /** Drop tokens less likely than this */
  epsilon_cutoff?: number;
  /** The same, with a lower bar where the model is unsure */
  eta_cutoff?: number;
  /** Repeat a sampled answer on the same device */
  seed?: number;
  /** Above 1, make the tokens of the prompt and of the answer so far less likely */
  repetition_penalty?: number;
  /** Above 1, make the tokens of the prompt likelier */
  encoder_repetition_penalty?: number;
  /** Subtract this from the logit of each token that the answer has used */
  presence_penalty?: number;
  /** Subtract this once for each use */
  frequency_penalty?: number;
  /** Repeat no run of this many tokens, of the prompt or of the answer */
  no_repeat_ngram_size?: number;
  /** Repeat no run of this many tokens of the prompt */
  encoder_no_repeat_ngram_size?: number;
  /** Ban the tokens that spell this text, with and without a space before it */
  bad_words?: Array<string>;
  /** Ban these runs of token ids */
  bad_words_ids?: Array<Array<number>>;
  /** Ban these token ids */
  suppress_tokens?: Array<number>;
  /** Ban these token ids as the answer's first */
  begin_suppress_tokens?: Array<number>;
  /** Add a bias to the logit of the token that completes a run of ids */
  sequence_bias?: Array<[Array<number>, number]>;
  /** The token that the decoder of an encoder-decoder starts from */
  decoder_start_token_id?: number;
  /** Force this token after a sequence of one token, such as a decoder's start */
  forced_bos_token_id?: number;
  /** Force one of these tokens at the length limit */
  forced_eos_token_id?: number | Array<number>;
  /** Search with this many beams */
  num_beams?: number;
  /** Return this many beams, or this many samples */
  num_return_sequences?: number;
  /** Divide a sequence's score by its length to this power */
  length_penalty?: number;
  /** End the search once enough beams have ended (true), once no better one is likely (false), or possible (never) */
  early_stopping?: EarlyStopping;
  /** Make the scores log probabilities again after the penalties, before beams are compared */
  renormalize_logits?: boolean;
  /** The token ids that end an answer */
  eos_token_id?: number | Array<number>;
  /** End the answer right after this text */
  stop_words?: Array<string>;
  /** Leave the stop word out of the answer */
  drop_stop_word?: boolean;
  /** Make the whole answer match this regular expression */
  regex?: string;
  /** Make the answer JSON that follows this schema */
  json_schema?: Record<string, unknown>;
  /** Make the answer one of these texts */
  choices?: Array<string>;
  /** Draft up to this many tokens from the text so far, and check them in one step; 0 drafts none */
  prompt_lookup_num_tokens?: number;
  /** Find a draft by at most this many of the last tokens */
  max_matching_ngram_size?: number;
  /** The most tokens that one image, or one step of a video, may become */
  max_image_tokens?: number;
  /** The tokens that Gemma 4 scales an image or a frame to fill */
  max_soft_tokens?: number;
  /** Cut images into tiles, in models that do; one tile is much faster, with less detail */
  image_splitting?: boolean;
  /** The least area that an image is scaled to */
  min_pixels?: number;
  /** The largest area that an image is scaled to */
  max_pixels?: number;
  /** The part of the image that a region task of Florence-2 is about, in pixels */
  region?: [number, number, number, number];
  /** Take this many frames from each second of a video */
  fps?: number;
  /** Take this many frames from a video, evenly spaced */
  num_frames?: number;
  /** Ask the prompt of each part of the recording in turn. Parts are at most this long, and end at a quiet point */
  audio_window?: number;
  /** Have the model think before it answers, where its template has that switch */
  enable_thinking?: boolean;
  /** Read control tokens that messages spell, such as the end of a turn, as those tokens. For trusted text only */
  allow_control_tokens?: boolean;
  /** Report each token's log probability */
  logprobs?: boolean;
  /** With logprobs, also report this many of the likeliest tokens at each step */
  top_logprobs?: number;
}

/**
 * When a beam search ends. In JSON these are transformers' `true`, `false` and `"never"`.
 */
export type EarlyStopping = boolean | "never";

/**
 * The most that one request may bring. Past a limit it is refused with the code "limit_exceeded".
 */
export type Limits = {
/**
 * The size of a picture, or of a video's frame.
 */
megapixels: number,
/**
 * The length of a recording.
 */
audio_seconds: number,
/**
 * The length of a video.
 */
video_seconds: number,
/**
 * The images, recordings and videos of all messages.
 */
media_count: number,
/**
 * One attached file or URL that is read whole.
 */
file_megabytes: number,
/**
 * The pixels of all images and the samples of all recordings, once decoded.
 */
decoded_megabytes: number,
/**
 * The text of all messages, the body of a request to the server, or a row of a batch.
 */
request_megabytes: number,
/**
 * The levels of a JSON schema, through its references too.
 */
schema_depth: number,
/**
 * The sequences of one request: num_beams, or num_return_sequences.
 */
beams: number,
/**
 * The tokens of prompt and answer. The model's positions and the device's buffers bound them too.
 */
context: number, };

/** What each task of Florence-2 gives. */
export interface Findings {
  "<OCR>": string;
  "<OCR_WITH_REGION>": Quads;
  "<CAPTION>": string;
  "<DETAILED_CAPTION>": string;
  "<MORE_DETAILED_CAPTION>": string;
  "<OD>": Boxes;
  "<DENSE_REGION_CAPTION>": Boxes;
  "<REGION_PROPOSAL>": Boxes;
  "<CAPTION_TO_PHRASE_GROUNDING>": Boxes;
  "<REFERRING_EXPRESSION_SEGMENTATION>": Masks;
  "<REGION_TO_SEGMENTATION>": Masks;
  "<OPEN_VOCABULARY_DETECTION>": BoxesOrMasks;
  "<REGION_TO_CATEGORY>": string;
  "<REGION_TO_DESCRIPTION>": string;
  "<REGION_TO_OCR>": string;
}

/**
 * A finished generation.
 */
export type Answer = {
/**
 * The answer, without control tokens. The streamed pieces join to exactly this.
 */
text: string,
/**
 * If the model ended a thought, the start of `text` that is that thought. Leave it out of the next turn.
 */
thought?: string,
/**
 * Why it ended.
 */
finish_reason: FinishReason,
/**
 * The prompt as transformers' `input_ids`, media placeholders included. Phi-3-vision's are negative.
 */
prompt_token_ids: Array<number>,
/**
 * The generated tokens, without a decoder's start token, and with the stop token if there was one.
 */
token_ids: Array<number>,
/**
 * An entry for each generated token, if asked for.
 */
logprobs?: Array<TokenLogprob>,
/**
 * The answer to a task of Florence-2 as data, in pixels of the upright picture.
 */
parsed?: Parsed,
/**
 * If several were asked for, all of them, best first. The fields above repeat the best.
 */
sequences?: Array<Sequence>,
/**
 * With `audio_window`, each window's own answer. The text above has a line break between theirs, the tokens and
 * times are those of all, and the prompt is the first's.
 */
windows?: Array<Window>,
/**
 * How many of the prompt's tokens were in the cache from the model's last request.
 */
reused_tokens?: number,
/**
 * The device that ran the model.
 */
device: string,
/**
 * The most that the GPU's buffers have held since the device was opened; `None` on the CPU.
 */
peak_device_bytes?: number,
/**
 * How long each stage took.
 */
timings: Timings, };

/**
 * The answer about one part of a recording.
 */
export type Window = {
/**
 * Where the part begins, in seconds.
 */
start: number,
/**
 * Where it ends.
 */
end: number,
/**
 * The answer, without control tokens. The streamed pieces join to exactly this.
 */
text: string,
/**
 * If the model ended a thought, the start of `text` that is that thought. Leave it out of the next turn.
 */
thought?: string,
/**
 * Why it ended.
 */
finish_reason: FinishReason,
/**
 * The prompt as transformers' `input_ids`, media placeholders included. Phi-3-vision's are negative.
 */
prompt_token_ids: Array<number>,
/**
 * The generated tokens, without a decoder's start token, and with the stop token if there was one.
 */
token_ids: Array<number>,
/**
 * An entry for each generated token, if asked for.
 */
logprobs?: Array<TokenLogprob>,
/**
 * The answer to a task of Florence-2 as data, in pixels of the upright picture.
 */
parsed?: Parsed,
/**
 * If several were asked for, all of them, best first. The fields above repeat the best.
 */
sequences?: Array<Sequence>,
/**
 * With `audio_window`, each window's own answer. The text above has a line break between theirs, the tokens and
 * times are those of all, and the prompt is the first's.
 */
windows?: Array<Window>,
/**
 * How many of the prompt's tokens were in the cache from the model's last request.
 */
reused_tokens?: number,
/**
 * The device that ran the model.
 */
device: string,
/**
 * The most that the GPU's buffers have held since the device was opened; `None` on the CPU.
 */
peak_device_bytes?: number,
/**
 * How long each stage took.
 */
timings: Timings, };

/**
 * One of several answers to a request.
 */
export type Sequence = {
/**
 * Its text, without control tokens.
 */
text: string,
/**
 * Its tokens, with the stop token if there was one.
 */
token_ids: Array<number>,
/**
 * Why it ended.
 */
finish_reason: FinishReason,
/**
 * An entry for each token, if asked for.
 */
logprobs?: Array<TokenLogprob>,
/**
 * It as data, if it answers a task of Florence-2.
 */
parsed?: Parsed,
/**
 * The sum of its log probabilities over its length to the power of the length penalty. A beam's are taken after the
 * penalties, as in transformers, and a sample's before.
 */
score: number, };

/**
 * Why an answer ended.
 */
export type FinishReason = "stop" | "length" | "time" | "cancelled";

/**
 * A token with its log probability: the log-softmax of the model's logits, before any penalty, mask or temperature.
 */
export type Alternative = {
/**
 * The token's id.
 */
token_id: number,
/**
 * Its bytes as text, with replacement characters where they are not whole characters.
 */
token: string,
/**
 * Its bytes.
 */
bytes: Array<number>,
/**
 * The natural logarithm of its probability.
 */
logprob: number, };

/**
 * One step of an answer.
 */
export type TokenLogprob = {
/**
 * The likeliest tokens, best first.
 */
top: Array<Alternative>,
/**
 * The token's id.
 */
token_id: number,
/**
 * Its bytes as text, with replacement characters where they are not whole characters.
 */
token: string,
/**
 * Its bytes.
 */
bytes: Array<number>,
/**
 * The natural logarithm of its probability.
 */
logprob: number, };

/**
 * Milliseconds by stage. Each ends when the device has finished that stage.
 */
export type Timings = {
/**
 * Loading the model, with any download, and compiling its shaders; also any tower that this request was the first to need.
 */
load_ms: number,
/**
 * Resizing images, rendering and tokenising the prompt, and compiling a pattern.
 */
preprocess_ms: number,
/**
 * Running the vision and audio towers.
 */
encode_ms: number,
/**
 * Running the prompt, or the encoder, up to the first token.
 */
prefill_ms: number,
/**
 * Every token after the first.
 */
decode_ms: number, };

/**
 * The kinds of work, in their order.
 */
export type Stage = "upload" | "encode" | "prefill" | "decode";

/**
 * What the configs and the headers of the weights say of a model.
 */
export type Inspection = {
/**
 * Its hub id, folder or URL.
 */
model: string,
/**
 * The `model_type` of its config.
 */
family: string,
/**
 * The kinds of input that it takes, of those that were asked for.
 */
inputs: Array<Input>,
/**
 * What is fetched of its weights. The tokenizer and the configs add a few megabytes.
 */
download_bytes: number,
/**
 * The most tokens that it takes.
 */
max_context: number,
/**
 * The tokens of prompt and answer that the memory is given for.
 */
context: number,
/**
 * The device memory at each precision, from the most to the least.
 */
memory: Array<Footprint>, };

/**
 * The device memory of one sequence at one precision.
 */
export type Footprint = {
/**
 * The setting that gives it.
 */
quantize: Precision,
/**
 * The language model.
 */
weight_bytes: number,
/**
 * The towers and built-in adapters, each of which goes to the device when it is first needed.
 */
tower_bytes: number,
/**
 * The keys and values.
 */
cache_bytes: number,
/**
 * An estimate of the activations. Where the cost of an image varies, a large one needs more while it is encoded.
 */
working_bytes: number,
/**
 * All of those.
 */
total_bytes: number, };

/**
 * Whether a device computes what it should, and how fast.
 */
export type SelfTest = {
/**
 * The device that was tested.
 */
device: string,
/**
 * Every variant of every kernel.
 */
checks: Array<KernelCheck>,
/**
 * The speed of the two kernels that take most of a model's time.
 */
speed: Speed, };

/**
 * One kernel variant compared with its definition.
 */
export type KernelCheck = {
/**
 * The operation, its variant and its shape.
 */
name: string,
/**
 * What was wrong, if anything.
 */
failure: string | null, };

/**
 * The speed of products with 16-bit weights.
 */
export type Speed = {
/**
 * How fast one token passes through 256 MiB of weights. Divided by a model's size, it bounds the tokens a second.
 */
weight_gigabytes_per_second: number,
/**
 * The arithmetic of a product of 256 tokens, which sets the time of prompts and images.
 */
gigaflops: number, };

/**
 * What a benchmark runs.
 */
export type Workload = {
/**
 * Tokens in the prompt.
 */
prompt_tokens: number,
/**
 * Decode steps after it.
 */
new_tokens: number,
/**
 * Repetitions, of which the median counts.
 */
runs: number,
/**
 * Sequences in a step.
 */
num_beams: number,
/**
 * Time the towers too.
 */
media: boolean,
/**
 * Count what a step asks of the graphics API.
 */
counts: boolean,
/**
 * Time each kernel. Measuring the device's bandwidth takes 256 MiB beside the model.
 */
profile: boolean, };

/**
 * The figures of a benchmark.
 */
export type Benchmark = {
/**
 * The model's hub id or folder.
 */
model: string,
/**
 * The device that ran it.
 */
device: string,
/**
 * Loading it and compiling its shaders.
 */
load_ms: number,
/**
 * The stages of that, and the first prompt.
 */
startup: Startup,
/**
 * Encoding an image of one tile, if the model sees.
 */
image_ms: number | null,
/**
 * Encoding five seconds of sound, if it hears.
 */
audio_ms: number | null,
/**
 * Tokens in the prompt.
 */
prompt_tokens: number,
/**
 * The prompt's tokens over the time to the first generated one.
 */
prefill_tokens_per_s: number,
/**
 * Decode steps.
 */
new_tokens: number,
/**
 * Sequences in a step.
 */
num_beams: number,
/**
 * The steps over their time.
 */
decode_tokens_per_s: number,
/**
 * Reading one token's per-layer row, which each step waits for, if the model has such rows.
 */
row_ms: number | null,
/**
 * The weights and cache that decoding reads in a second, in 10^9 bytes.
 */
bandwidth_gb_per_s: number,
/**
 * The most that the GPU's buffers held; `None` on the CPU.
 */
peak_device_bytes: number | null,
/**
 * On a GPU, if calls were counted.
 */
steps: StepCounts | null,
/**
 * If it was asked for.
 */
profile: Profile | null, };

/**
 * The time to the first token, by stage. The first four make up the load.
 */
export type Startup = {
/**
 * Opening the device.
 */
device_ms: number,
/**
 * Reading the configs, the tokenizer and the template.
 */
files_ms: number,
/**
 * Reading and uploading the weights. The layers' shaders compile meanwhile.
 */
weights_ms: number,
/**
 * Compiling the other shaders.
 */
shaders_ms: number,
/**
 * From the start of the benchmark's first prompt to its first token.
 */
first_token_ms: number, };

/**
 * What one token costs in steady decode. One sequence is sampled with top-k and top-p, which is greedy's path and more.
 */
export type StepCounts = {
/**
 * Kernels launched.
 */
dispatches: number,
/**
 * Those for a layer: all but the embedding, the head and the choice of token, over the layers.
 */
layer_dispatches: number,
/**
 * Submissions to the queue.
 */
submits: number,
/**
 * Buffers created.
 */
buffers: number,
/**
 * Bind groups created.
 */
bind_groups: number,
/**
 * Shaders compiled.
 */
shaders: number,
/**
 * Bytes read back.
 */
bytes_read_back: number,
/**
 * Steps that were queued only after the last had been read.
 */
waits: number,
/**
 * The passes that the step's products make over their weights, from the tiles of the kernels that it launches.
 */
weight_reads: number,
/**
 * The median time for which the host is busy.
 */
host_ms: number,
/**
 * Shaders compiled, in all, by prompts of four new lengths.
 */
new_length_shaders: number, };

/**
 * Where a model's time goes.
 */
export type Profile = {
/**
 * How fast a kernel that does nothing else reads memory, in 10^9 bytes a second.
 */
bandwidth_gb_per_s: number,
/**
 * How fast one multiplies and adds, in 10^9 operations a second.
 */
gflops: number,
/**
 * A tile and a sound, if the model takes them; the prompt; and one decode step.
 */
stages: Array<StageProfile>, };

/**
 * The kernels of one stage.
 */
export type StageProfile = {
/**
 * `image`, `audio`, `prefill` or `decode`.
 */
stage: string,
/**
 * The time of its kernels.
 */
ms: number,
/**
 * The slowest first.
 */
kernels: Array<KernelProfile>, };

/**
 * All calls of one kernel in a stage.
 */
export type KernelProfile = {
/**
 * The operation, with a product's outputs and inputs.
 */
name: string,
/**
 * How often it ran.
 */
calls: number,
/**
 * Its time in all.
 */
ms: number,
/**
 * The rate at which it gets through its operands and results.
 */
gb_per_s: number,
/**
 * That of its arithmetic.
 */
gflops: number,
/**
 * The greater of those two, as a share of the device's. Operands in a cache can take it past one.
 */
share_of_peak: number, };
