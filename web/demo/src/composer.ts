/** The form that a question is written in. For Florence-2 it has a menu of tasks. */

import type { Task } from "ocellus";
import { busy, stop } from "./activity.js";
import { byId, icon, make } from "./dom.js";
import { finishRecording } from "./microphone.js";
import type { Question } from "./question.js";
import { chosenRegion, showRegionPicker } from "./region.js";
import { choice, profile, support } from "./session.js";
import { TASKS } from "./tasks.js";
import { attachments } from "./tray.js";
import { follow } from "./watched.js";

const ui = {
  form: byId("composer", HTMLFormElement),
  tray: byId("tray", HTMLElement),
  message: byId("message", HTMLTextAreaElement),
  microphone: byId("microphone", HTMLButtonElement),
  task: byId("task", HTMLSelectElement),
  send: byId("send", HTMLButtonElement),
};

const isTouch = () => matchMedia("(pointer: coarse)").matches;
const chosenTask = () => (profile().kind === "tasks" ? (ui.task.value as Task) : undefined);

function placeholder(): string {
  const { kind, inputs } = profile();
  if (kind === "source") return "Paste an article";
  return inputs.includes("image") && !isTouch() ? "Ask a question, or drop a picture here" : "Ask a question";
}

function fitMessage(): void {
  ui.message.style.height = "auto";
  ui.message.style.height = `${ui.message.scrollHeight}px`;
}

function showFields(): void {
  const task = chosenTask();
  const entry = task && TASKS[task];
  const picture = entry?.region && attachments.value.length === 1 ? attachments.value[0] : undefined;
  ui.task.hidden = !task;
  ui.microphone.hidden = Boolean(task) && ui.microphone.ariaPressed !== "true";
  ui.message.hidden = Boolean(entry && !entry.phrase);
  ui.message.placeholder = entry?.phrase ?? placeholder();
  ui.tray.hidden = attachments.value.length === 0 || Boolean(picture);
  showRegionPicker(picture);
  fitMessage();
}

/** One button both sends and stops, so that it keeps the keyboard's focus. */
function showButton(): void {
  const [symbol, label] = busy.value ? ["stop", "Stop"] : ["send", chosenTask() ? "Run" : "Send"];
  ui.send.replaceChildren(icon(symbol), make("span", { className: "wide" }, label));
  ui.send.disabled = !support.value?.supported;
}

function written(): Question {
  const task = chosenTask();
  const text = ui.message.hidden ? "" : ui.message.value.trim();
  return { text, attachments: attachments.value, task, region: task && TASKS[task].region && chosenRegion() };
}

export function focusComposer(): void {
  // On a touch screen that would bring up the keyboard over the answer.
  (ui.message.hidden || isTouch() ? ui.send : ui.message).focus();
}

/** Puts a question in the form. */
export function compose(question: Question): void {
  ui.message.value = question.text;
  if (question.task) ui.task.value = question.task;
  attachments.value = question.attachments;
}

function fillTaskMenu(): void {
  for (const label of new Set(Object.values(TASKS).map(({ group }) => group))) {
    const tasks = Object.entries(TASKS).filter(([, { group }]) => group === label);
    ui.task.append(make("optgroup", { label }, ...tasks.map(([tag, entry]) => new Option(entry.label, tag))));
  }
}

/** `ask` says whether it took the question. */
export function setUpComposer(ask: (question: Question) => boolean): void {
  const send = async () => {
    await finishRecording();
    if (busy.value || ui.send.disabled) return;
    const question = written();
    if (!question.task && !question.text && question.attachments.length === 0) return ui.message.focus();
    // A task leaves its picture and phrase for the next one.
    if (ask(question) && !question.task) compose({ text: "", attachments: [] });
  };
  fillTaskMenu();
  follow([choice, attachments], showFields);
  follow([busy, choice, support], showButton);
  ui.task.addEventListener("change", showFields);
  ui.message.addEventListener("input", fitMessage);
  ui.message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    void send();
  });
  // The second half of a double click would stop what the first began.
  ui.send.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  ui.form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (busy.value) stop();
    else void send();
  });
}
