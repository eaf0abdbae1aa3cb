/** A page that uses the package hard. The types are those of xtask/src/soak. */

import type { Answer, AnswerOptions, LoadOptions, Message, Model } from "ocellus";

export interface Settings {
  model: string;
  requests: { name: string; messages: Message[]; options: AnswerOptions }[];
  clients: number;
  deadline_ms: number;
}

export interface Ask {
  request: number;
  streams: boolean;
  cancel: { when: "sending" } | { when: "milliseconds" | "pieces"; count: number } | null;
}

export interface Round {
  request: number;
  ending: "idle" | "answering" | "loading";
}

type Outcome =
  | { end: "answered"; texts: string[]; finish_reason: string; prompt_tokens: number }
  | { end: "cancelled"; streamed: string; concluded: string }
  | { end: "refused"; code: string; message: string };

interface Package {
  load(model: string, options?: LoadOptions): Promise<Model>;
  OcellusError: new () => Error & { code: string };
}

/** Runs in the tab, so it uses nothing from outside itself. It takes its `Settings` as JSON. */
export async function openTab(json: string) {
  const settings: Settings = JSON.parse(json);
  const ocellus: Package = await import(new URL("/ocellus/index.js", location.href).href);
  let kept: Model | undefined;

  function requestAt(index: number) {
    const request = settings.requests[index];
    if (!request) throw new Error(`there is no request ${index}`);
    return request;
  }

  async function inTime<T>(work: Promise<T>, what: string): Promise<T> {
    const late = Promise.withResolvers<never>();
    const timer = setTimeout(() => late.reject(new Error(`a hang: ${what} did not end`)), settings.deadline_ms);
    return Promise.race([work, late.promise]).finally(() => clearTimeout(timer));
  }

  /** Lets through only the failure that has this code. */
  function expecting(code: string) {
    return (error: unknown): undefined => {
      if (!(error instanceof ocellus.OcellusError && error.code === code)) throw error;
    };
  }

  async function ask(model: Model, { request, streams, cancel }: Ask): Promise<Outcome> {
    const { messages, options: recorded } = requestAt(request);
    const cancelling = new AbortController();
    const options = { ...recorded, signal: cancelling.signal };
    const timer = cancel?.when === "milliseconds" ? setTimeout(() => cancelling.abort(), cancel.count) : undefined;
    const pieces: string[] = [];
    let streamed = "";

    async function read(): Promise<Answer> {
      const stream = model.stream(messages, options);
      for await (const piece of stream) {
        pieces.push(piece);
        if (!cancelling.signal.aborted) streamed += piece;
        // Leaving the loop is the other way to cancel.
        if (cancel?.when === "pieces" && pieces.length === cancel.count) return stream.answer;
      }
      const answer = await stream.answer;
      if (pieces.join("") !== answer.text) throw new Error(`${JSON.stringify(pieces)} are not ${answer.text}`);
      return answer;
    }

    try {
      const answering = streams ? read() : model.generate(messages, options);
      if (cancel?.when === "sending") cancelling.abort();
      const { text, sequences, finish_reason, prompt_token_ids } = await answering;
      if (finish_reason === "cancelled") return { end: "cancelled", streamed, concluded: text };
      const texts = sequences?.map((sequence) => sequence.text) ?? [text];
      return { end: "answered", texts, finish_reason, prompt_tokens: prompt_token_ids.length };
    } catch (error) {
      if (error instanceof ocellus.OcellusError) return { end: "refused", code: error.code, message: error.message };
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  async function load(): Promise<void> {
    kept = await ocellus.load(settings.model);
  }

  async function askAll(asks: Ask[]): Promise<Outcome[]> {
    const outcomes: Outcome[] = [];
    const waiting = asks.entries();
    async function client() {
      if (!kept) throw new Error("no model is loaded");
      for (const [at, one] of waiting) {
        outcomes[at] = await inTime(ask(kept, one), `${requestAt(one.request).name}, as ${JSON.stringify(one)},`);
      }
    }
    await Promise.all(Array.from({ length: settings.clients }, client));
    return outcomes;
  }

  async function play({ request, ending }: Round): Promise<Outcome | null> {
    if (ending === "loading") {
      const leaving = new AbortController();
      const onProgress: LoadOptions["onProgress"] = (progress) => {
        if (progress.stage === "weights" && progress.done > 0) leaving.abort();
      };
      const loading = ocellus.load(settings.model, { signal: leaving.signal, onProgress });
      if (await loading.catch(expecting("aborted"))) throw new Error("a load went on after it was aborted");
      return null;
    }
    const model = await ocellus.load(settings.model);
    const outcome = await ask(model, { request, streams: false, cancel: null });
    if (ending === "answering") {
      const { messages, options } = requestAt(request);
      const onEvent: AnswerOptions["onEvent"] = ({ type }) => {
        if (type === "text") model.dispose();
      };
      // The second waits behind the first.
      const calls = [model.generate(messages, { ...options, onEvent }), model.generate(messages, options)];
      const answers = await Promise.all(calls.map((call) => call.catch(expecting("closed"))));
      if (answers.some(Boolean)) throw new Error("a model answered after it was disposed of");
    }
    model.dispose();
    return outcome;
  }

  return { load, askAll, play };
}
