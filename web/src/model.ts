/** A loaded model as the page sees it: a queue of requests in front of a worker. */

import { abortable, aborted } from "./abort.js";
import { callbackOf, copyOfSettings, optionsOf, shown, signalOf } from "./arguments.js";
import type { Client } from "./client.js";
import { hasCode, OcellusError } from "./error.js";
import type { Turn } from "./media/turn.js";
import { takeMessages } from "./messages.js";
import type { Description } from "./protocol.js";
import { streamOf } from "./stream.js";
import type {
  Answer,
  AnswerOptions,
  Benchmark,
  Findings,
  GenerateEvent,
  ImageSource,
  Model,
  Prompt,
  Task,
  TaskAnswer,
  TaskOptions,
  Workload,
} from "./types.js";

/** Where a stream gets its text, and how it says that its reader has left. */
interface Reader {
  onText(text: string): void;
  left: AbortSignal;
}

/** The model is made of closures, so that it works through a reactive framework's proxy, as private fields do not. */
export function modelOf(client: Client, description: Description): Model {
  /** Resolves when every call so far has ended. */
  let idle: Promise<unknown> = Promise.resolve();

  /** All that the caller could change is read before the first `await`. */
  async function answer(prompt: Prompt, given?: AnswerOptions, reader?: Reader): Promise<Answer> {
    client.ended.throwIfAborted();
    const { onEvent, signal: givenSignal, config, ...options } = optionsOf(given);
    const settings = copyOfSettings({ options, config });
    const observer = callbackOf(onEvent, "onEvent");
    const report = (event: GenerateEvent) => {
      if (event.type === "text") reader?.onText(event.text);
      observer?.(event);
    };
    const finishing = new AbortController();
    const causes = [signalOf(givenSignal), reader?.left, client.ended, finishing.signal];
    const signal = AbortSignal.any(causes.filter((cause) => cause !== undefined));
    const sampledFrames = (count: number, fps: number) => client.sampledFrames(settings, count, fps);
    const turn: Turn = { media: [], signal, report, sampledFrames };

    const [earlier, finished] = [idle, Promise.withResolvers<void>()];
    idle = earlier.then(() => finished.promise);
    try {
      const finishMessages = takeMessages(prompt, signal, description.limits);
      await abortable(earlier, signal);
      const messages = await abortable(finishMessages(turn), signal);
      return await client.generate({ messages, ...settings }, turn.media, report, signal);
    } catch (error) {
      client.ended.throwIfAborted();
      if (hasCode(error, "aborted")) return cancelledBeforeItBegan(description.device);
      throw error;
    } finally {
      finishing.abort();
      finished.resolve();
    }
  }

  async function task<T extends Task>(tag: T, image: ImageSource, given?: TaskOptions): Promise<TaskAnswer<T>> {
    const { tasks, family } = description;
    if (!tasks.includes(tag)) {
      const remedy = tasks.length > 0 ? `use one of ${tasks.join(", ")}` : "load Florence-2, or call generate";
      throw new OcellusError("invalid_request", `${shown(tag)} is not a task of ${family}; ${remedy}`);
    }
    const { text = "", ...options } = optionsOf(given);
    if (typeof text !== "string") throw new OcellusError("invalid_option", `text is ${shown(text)}; give a string`);
    const content = [{ type: "image", image } as const, { type: "text", text: tag + text } as const];
    const found = await answer([{ role: "user", content }], options);
    if (found.finish_reason === "cancelled") throw aborted(options.signal?.reason);
    return { ...found, result: found.parsed?.[tag] as Findings[T] };
  }

  async function benchmark(given?: Partial<Workload>): Promise<Benchmark> {
    client.ended.throwIfAborted();
    const workload = copyOfSettings(optionsOf(given));
    const figures = idle.then(() => client.benchmark(workload));
    idle = Promise.allSettled([figures]);
    return figures;
  }

  return {
    ...description,
    get usable() {
      return !client.ended.aborted;
    },
    stream: (messages, options) => streamOf((onText, left) => answer(messages, options, { onText, left })),
    generate: (messages, options) => answer(messages, options),
    task,
    benchmark,
    dispose: () => client.close(),
  };
}

function cancelledBeforeItBegan(device: string): Answer {
  const timings = { load_ms: 0, preprocess_ms: 0, encode_ms: 0, prefill_ms: 0, decode_ms: 0 };
  return { text: "", finish_reason: "cancelled", prompt_token_ids: [], token_ids: [], device, timings };
}
