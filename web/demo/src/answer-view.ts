/** One answer on the page: its text as it streams, then its figures and buttons. */

import type { Answer, FinishReason } from "ocellus";
import { releasePreviews } from "./attachment.js";
import { copyButton } from "./copy-button.js";
import { button, type Child, icon, make } from "./dom.js";
import { renderFindings } from "./findings.js";
import { count, duration } from "./format.js";
import { codeBlock, renderMarkdown } from "./markdown.js";
import { renderProbabilities } from "./probabilities.js";
import type { Question } from "./question.js";
import type { Reply } from "./request.js";

const ENDINGS: Record<FinishReason, string> = {
  stop: "",
  length: "Reached the length limit",
  time: "Reached the time limit",
  cancelled: "Stopped",
};

function figures({ finish_reason, token_ids, timings }: Answer): string[] {
  if (token_ids.length === 0) return [ENDINGS[finish_reason]];
  // The decode time leaves out the first token, which comes with the prompt.
  const rate = ((token_ids.length - 1) * 1000) / timings.decode_ms;
  return [
    ENDINGS[finish_reason],
    `First token in ${duration(timings.preprocess_ms + timings.encode_ms + timings.prefill_ms)}`,
    rate > 0 && Number.isFinite(rate) ? `${rate.toFixed(1)} tokens/s` : "",
    count(token_ids.length, "token"),
  ];
}

export class AnswerView {
  readonly #body = make("div", { className: "prose" });
  readonly #notes = make("div", { className: "notes hint" });
  readonly #actions = make("div", { className: "actions" });
  readonly element: HTMLElement;
  #text = "";
  #frame = 0;

  /** An answer that is held to a schema is JSON, and so is not read as Markdown. */
  constructor(
    private readonly question: Question,
    private readonly isJson: boolean,
    speaker: string,
  ) {
    const name = make("p", { className: "speaker" }, icon("mark"), speaker);
    this.element = make("div", { className: "answer", ariaBusy: "true" }, name, this.#body, this.#notes, this.#actions);
  }

  /** What has been said, without the thought once that is known. */
  get text(): string {
    return this.#text;
  }

  append(piece: string): void {
    this.#text += piece;
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#body.replaceChildren(...this.#rendered());
    });
  }

  note(text: string): void {
    this.#notes.append(make("p", {}, text));
  }

  finish(reply: Reply): void {
    const { text, thought = "", result, logprobs } = reply;
    this.#text = text.slice(thought.length);
    const picture = this.question.attachments[0];
    const content =
      result !== undefined && picture ? renderFindings(result, picture, this.question.region) : this.#rendered();
    if (thought) content.unshift(make("details", {}, make("summary", {}, "Thought"), ...renderMarkdown(thought)));
    this.#end(content, figures(reply));
    if (logprobs?.length) this.#offerTokens(renderProbabilities(logprobs), result === undefined);
    const copied = typeof result === "object" ? JSON.stringify(result) : (result ?? this.#text).trim();
    if (copied) this.#actions.prepend(copyButton("quiet", "Copy", () => copied));
  }

  /** For an answer that was stopped before the model could give one. */
  stop(): void {
    this.#text = "";
    this.#end([], [ENDINGS.cancelled]);
  }

  fail(message: string): void {
    this.#end([...this.#rendered(), make("p", { className: "notice error", role: "alert" }, message)], []);
    this.#text = "";
  }

  /** Adds buttons before the figures. */
  offer(...buttons: HTMLElement[]): void {
    this.#actions.lastElementChild?.before(...buttons);
  }

  remove(): void {
    releasePreviews(this.element);
    this.element.remove();
  }

  #rendered(): Child[] {
    if (!this.#text) return [];
    if (this.question.task) return [make("p", { className: "plain" }, this.#text.replace(/(<loc_\d+>)+/g, " "))];
    return this.isJson ? [codeBlock(this.#text.trim())] : renderMarkdown(this.#text);
  }

  #end(content: Child[], facts: string[]): void {
    cancelAnimationFrame(this.#frame);
    this.#body.replaceChildren(...content);
    const spans = facts.filter(Boolean).map((fact) => make("span", {}, fact));
    this.#actions.append(make("p", { className: "figures hint" }, ...spans));
    this.element.ariaBusy = "false";
  }

  #offerTokens(tokens: HTMLElement, replacesBody: boolean): void {
    const show = (isShown: boolean) => {
      tokens.hidden = !isShown;
      this.#body.hidden = isShown && replacesBody;
      toggle.ariaPressed = String(isShown);
    };
    const toggle = button("quiet", () => show(Boolean(tokens.hidden)), icon("bars"), "Probabilities");
    this.#body.after(tokens);
    this.offer(toggle);
    show(true);
  }
}
