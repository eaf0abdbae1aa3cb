/** The one load or answer that is under way: its progress, its Stop, and the alert beside them. */

import { byId, setText } from "./dom.js";
import { Watched } from "./watched.js";

const ui = {
  activity: byId("activity", HTMLElement),
  stage: byId("stage", HTMLElement),
  amount: byId("amount", HTMLElement),
  progress: byId("progress", HTMLProgressElement),
  announcer: byId("announcer", HTMLElement),
  alert: byId("alert", HTMLElement),
  alertText: byId("alert-text", HTMLElement),
  dismiss: byId("dismiss", HTMLButtonElement),
  send: byId("send", HTMLButtonElement),
};

export const busy = new Watched(false);

let controller: AbortController | undefined;
let last: Promise<unknown> = Promise.resolve();

/** Stops what is under way, and runs `work` once that has ended. */
export function begin(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  stop();
  const own = new AbortController();
  controller = own;
  busy.value = true;
  showAlert("");
  const done = last.then(() => work(own.signal)).finally(() => end(own));
  last = done.catch(() => undefined);
  return done;
}

function end(own: AbortController): void {
  if (controller !== own) return;
  controller = undefined;
  ui.activity.hidden = true;
  busy.value = false;
}

export function stop(): void {
  showStage("Stopping");
  controller?.abort();
}

/** Screen readers hear the stage, but not its amount. Without a share, the bar only shows that work goes on. */
export function showStage(stage: string, amount = "", share?: number): void {
  if (!controller || controller.signal.aborted) return;
  ui.activity.hidden = false;
  setText(ui.stage, stage);
  setText(ui.amount, amount);
  announce(stage);
  if (share !== undefined && Number.isFinite(share)) ui.progress.value = share;
  else ui.progress.removeAttribute("value");
}

export function announce(text: string): void {
  setText(ui.announcer, text);
}

/** An empty text hides the alert. */
export function showAlert(text: string): void {
  ui.alert.hidden = !text;
  ui.alertText.textContent = text;
}

export function setUpActivity(): void {
  ui.dismiss.addEventListener("click", () => {
    showAlert("");
    ui.send.focus();
  });
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && !document.querySelector("dialog[open]")) stop();
  });
}
