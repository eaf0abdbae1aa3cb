/** An answer's tokens, coloured by probability. Pointing at one, or reaching it by arrow keys, shows its rivals. */

import type { Alternative, TokenLogprob } from "ocellus";
import { make } from "./dom.js";

const BANDS = [
  { least: 0.8, className: "sure", label: "80% or more" },
  { least: 0.5, className: "likely", label: "50 to 80%" },
  { least: 0.2, className: "unsure", label: "20 to 50%" },
  { least: 0, className: "unlikely", label: "under 20%" },
];

const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

const percent = (logprob: number) => `${(100 * Math.exp(logprob)).toFixed(1)}%`;

function rival({ token, logprob }: Alternative, isChosen: boolean): HTMLElement {
  const bar = make("span", { className: "share" });
  bar.style.width = percent(logprob);
  const name = make("code", {}, JSON.stringify(token));
  return make("li", { className: isChosen ? "chosen" : "" }, name, make("span", {}, bar), percent(logprob));
}

function rivals(step: TokenLogprob): HTMLElement[] {
  const isChosen = ({ token_id }: Alternative) => token_id === step.token_id;
  const all = step.top.some(isChosen) ? step.top : [...step.top, step];
  return all.map((one) => rival(one, isChosen(one)));
}

export function renderProbabilities(steps: TokenLogprob[]): HTMLElement {
  const detail = make("ol", { className: "rivals", ariaLabel: "The likeliest tokens at this place" });
  // A character that spans tokens is shown with the last of them.
  const decoder = new TextDecoder();
  const tokens = steps.map((step, index) => {
    const text = step.bytes.length > 0 ? decoder.decode(new Uint8Array(step.bytes), { stream: true }) : step.token;
    const band = BANDS.find(({ least }) => Math.exp(step.logprob) >= least);
    const ariaLabel = `${step.token}, ${percent(step.logprob)}`;
    const properties = { className: `token ${band?.className}`, role: "option", ariaLabel, tabIndex: -1 };
    return make("span", { ...properties, onfocus: () => select(index), onpointermove: () => select(index) }, text);
  });

  let selected = -1;
  function select(index: number): void {
    const [before, token, step] = [tokens[selected], tokens[index], steps[index]];
    if (!token || !step || index === selected) return;
    if (before) Object.assign(before, { tabIndex: -1, ariaSelected: "false" });
    Object.assign(token, { tabIndex: 0, ariaSelected: "true" });
    selected = index;
    detail.replaceChildren(...rivals(step));
  }
  function onkeydown(event: KeyboardEvent): void {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    tokens[Math.min(Math.max(selected + step, 0), tokens.length - 1)]?.focus();
  }
  select(0);

  const text = { className: "plain", role: "listbox", ariaLabel: "Tokens", ariaOrientation: "horizontal", onkeydown };
  const legend = BANDS.map(({ className, label }) => make("span", { className: `token ${className}` }, label));
  const key = make("p", { className: "legend" }, ...legend);
  return make("div", { className: "probabilities" }, make("div", text, ...tokens), key, detail);
}
