/** A question on the page, and getting its answer. */

import type { GenerateEvent } from "ocellus";
import { announce, showStage } from "./activity.js";
import { AnswerView } from "./answer-view.js";
import { preview, releasePreviews } from "./attachment.js";
import { nameOf } from "./catalog.js";
import { make } from "./dom.js";
import { count, messageOf } from "./format.js";
import { type Question, refusal } from "./question.js";
import { type Exchange, request } from "./request.js";
import { choice, loaded, ready, unload } from "./session.js";
import type { Settings } from "./settings.js";
import { TASKS } from "./tasks.js";

type Progress = Extract<GenerateEvent, { type: "progress" }>;

const STAGES: Record<Progress["stage"], string> = {
  frames: "Taking frames from the video",
  upload: "Moving the encoder to the GPU",
  encode: "Taking in the media",
  prefill: "Reading the question",
  decode: "Answering",
};

function showProgress({ stage, done, total }: Progress): void {
  // An answer's total is only the most that it may have.
  if (stage === "decode") showStage(STAGES.decode, count(done, "token"));
  else if (stage === "prefill") showStage(STAGES.prefill, `${done} of ${count(total, "token")}`, done / total);
  else showStage(STAGES[stage], total > 1 ? `${Math.round((100 * done) / total)}%` : "", done / total || undefined);
}

function renderQuestion({ text, attachments, task }: Question): HTMLElement {
  const words = [task && TASKS[task].label, text].filter(Boolean).join(": ");
  const element = make("div", { className: task ? "question task" : "question" });
  if (attachments.length > 0) element.append(make("div", { className: "media" }, ...attachments.map(preview)));
  if (words) element.append(make("p", { className: "plain" }, words));
  return element;
}

export class Turn implements Exchange {
  readonly element: HTMLElement;
  #view: AnswerView | undefined;

  constructor(readonly question: Question) {
    this.element = make("article", { className: "turn" }, renderQuestion(question));
  }

  get said(): string {
    return this.#view?.text ?? "";
  }

  /** Answers the question, in place of any answer that it had. */
  async answer(earlier: readonly Exchange[], settings: Settings, signal: AbortSignal): Promise<AnswerView> {
    const view = new AnswerView(this.question, Boolean(settings.chat.json_schema), nameOf(choice.value.id));
    this.#view?.remove();
    this.#view = view;
    this.element.append(view.element);
    const onEvent = (event: GenerateEvent) => {
      if (event.type === "text") view.append(event.text);
      if (event.type === "note") view.note(event.text);
      if (event.type === "progress") showProgress(event);
    };
    try {
      const model = await ready(signal);
      // What an unlisted model takes is known only now.
      const reason = refusal(this.question);
      if (reason) throw new Error(reason);
      showStage("Preparing the question");
      const reply = await request(model, this.question, earlier, settings, { signal, onEvent });
      view.finish(reply);
      announce(typeof reply.result === "object" ? "The task is done" : `Answer: ${reply.result ?? view.text}`);
    } catch (error) {
      // Its GPU was lost or ran out of memory. The next question loads it again.
      if (loaded.value?.usable === false) unload();
      if (signal.aborted) view.stop();
      else view.fail(messageOf(error));
      announce(signal.aborted ? "Stopped" : "");
    }
    return view;
  }

  remove(): void {
    releasePreviews(this.element);
    this.element.remove();
  }
}
