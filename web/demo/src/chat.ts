/** The conversation: its turns, retrying or editing the last, and starting afresh. */

import { begin, busy, showAlert, stop } from "./activity.js";
import { compose, focusComposer } from "./composer.js";
import { button, byId, icon } from "./dom.js";
import { type Question, refusal } from "./question.js";
import { keepToEnd, scrollToEnd } from "./scrolling.js";
import { checkSettings, readSettings } from "./settings.js";
import { Turn } from "./turn.js";
import { follow, Watched } from "./watched.js";

const ui = {
  welcome: byId("welcome", HTMLElement),
  conversation: byId("conversation", HTMLElement),
  turns: byId("turns", HTMLElement),
  newChat: byId("new-chat", HTMLButtonElement),
  retry: button("quiet", retry, icon("retry"), "Retry"),
  edit: button("quiet", edit, icon("edit"), "Edit"),
};

const turns = new Watched<readonly Turn[]>([]);

function mayAsk(question: Question): boolean {
  const reason = busy.value ? "The model is busy. Wait for it, or press Stop." : refusal(question);
  showAlert(reason ?? "");
  return !reason && checkSettings();
}

function answer(turn: Turn): void {
  const [earlier, settings] = [turns.value.slice(0, -1), readSettings()];
  ui.retry.remove();
  ui.edit.remove();
  scrollToEnd();
  void begin(async (signal) => (await turn.answer(earlier, settings, signal)).offer(ui.retry, ui.edit));
}

/** Says whether the question was taken. If not, the page says why. */
export function ask(question: Question): boolean {
  if (!mayAsk(question)) return false;
  const turn = new Turn(question);
  turns.value = [...turns.value, turn];
  ui.turns.append(turn.element);
  answer(turn);
  return true;
}

function retry(): void {
  const turn = turns.value.at(-1);
  if (!turn || !mayAsk(turn.question)) return;
  focusComposer();
  answer(turn);
}

function edit(): void {
  const turn = turns.value.at(-1);
  if (!turn) return;
  turn.remove();
  turns.value = turns.value.slice(0, -1);
  compose(turn.question);
  focusComposer();
}

function startAfresh(): void {
  stop();
  for (const turn of turns.value) turn.remove();
  turns.value = [];
  showAlert("");
  focusComposer();
}

export function setUpChat(): void {
  follow([turns], () => {
    ui.welcome.hidden = turns.value.length > 0;
    ui.conversation.hidden = ui.newChat.hidden = turns.value.length === 0;
  });
  keepToEnd(ui.conversation);
  ui.newChat.addEventListener("click", startAfresh);
}
