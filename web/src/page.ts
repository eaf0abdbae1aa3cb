/** The page: a picture and a question in, a streamed answer out. */

import { Client } from "./client.js";
import { messageOf } from "./error.js";
import { showStoredModels } from "./stored-list.js";
import type { Answer, GenerateEvent, LoadOptions, LoadProgress, Part, Precision, StoredModel } from "./types.js";

function element<T extends HTMLElement>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`The page has no ${type.name} #${id}`);
  return found;
}

const ui = {
  form: element("form", HTMLFormElement),
  picture: element("picture", HTMLInputElement),
  preview: element("preview", HTMLImageElement),
  removePicture: element("remove-picture", HTMLButtonElement),
  question: element("question", HTMLTextAreaElement),
  model: element("model", HTMLInputElement),
  folder: element("folder", HTMLInputElement),
  precision: element("precision", HTMLSelectElement),
  update: element("update", HTMLInputElement),
  length: element("length", HTMLInputElement),
  splitting: element("splitting", HTMLInputElement),
  ask: element("ask", HTMLButtonElement),
  stop: element("stop", HTMLButtonElement),
  status: element("status", HTMLElement),
  progress: element("progress", HTMLProgressElement),
  amount: element("amount", HTMLElement),
  error: element("error", HTMLElement),
  answer: element("answer", HTMLElement),
  notes: element("notes", HTMLElement),
  device: element("device", HTMLElement),
  stored: element("stored", HTMLElement),
};

const ENDINGS: Record<Answer["finish_reason"], string> = {
  stop: "Done.",
  length: "Reached the length limit.",
  time: "Reached the time limit.",
  cancelled: "Stopped.",
};

/** Kept between questions, so that the weights load once. */
let loaded: { client: Client; model: string | File[]; quantize: Precision } | undefined;
/** The folder that the model field names, if it was picked on this visit. */
let picked: File[] | undefined;
let asking: AbortController | undefined;

/** Screen readers announce the status, so it changes only with the stage, and amounts are shown apart from it. */
function showStatus(text: string, progress?: { share: number; amount: string }): void {
  if (ui.status.textContent !== text) ui.status.textContent = text;
  ui.progress.hidden = !progress;
  ui.progress.value = progress?.share || 0;
  ui.amount.textContent = progress?.amount ?? "";
}

function showLoadProgress(progress: LoadProgress): void {
  if (progress.stage === "note") {
    ui.notes.append(`${progress.text}\n`);
    return;
  }
  const { done, total } = progress;
  const megabytes = (bytes: number) => Math.ceil(bytes / 1e6);
  showStatus("Loading the model…", { share: done / total, amount: `${megabytes(done)} of ${megabytes(total)} MB` });
}

function showEvent(event: GenerateEvent): void {
  if (event.type === "note") ui.notes.append(`${event.text}\n`);
  if (event.type === "text") ui.answer.append(event.text);
  if (asking?.signal.aborted) return;
  if (event.type !== "progress") return;
  if (event.stage === "decode") {
    showStatus("Answering…");
  } else {
    const text = event.stage === "prefill" ? "Reading the question…" : "Looking at the picture…";
    showStatus(text, { share: event.done / event.total, amount: `${event.done} of ${event.total}` });
  }
}

function showPicture(): void {
  const file = ui.picture.files?.[0];
  URL.revokeObjectURL(ui.preview.src);
  // The preview appears once it has loaded: the runtime reads some formats that browsers cannot show.
  ui.preview.hidden = true;
  ui.removePicture.hidden = !file;
  if (file) ui.preview.src = URL.createObjectURL(file);
}

function showBusy(busy: boolean): void {
  const [enabled, disabled] = busy ? [ui.stop, ui.ask] : [ui.ask, ui.stop];
  enabled.disabled = false;
  // A button that is disabled while focused would leave keyboard users nowhere.
  if (document.activeElement === disabled) enabled.focus();
  disabled.disabled = true;
  ui.answer.ariaBusy = String(busy);
}

/** Turns what the user typed into a hub id or an absolute URL. The host may name a folder that mirrors the hub. */
async function locate(model: string | File[]): Promise<string | File[]> {
  if (typeof model !== "string" || model.startsWith("folder:")) return model;
  const isUrl = /^(https?:)?\.{0,2}\//.test(model);
  if (isUrl) return new URL(model, location.href).href;
  const host: { models: string | null } = await (await fetch("host.json")).json();
  return host.models ? new URL(host.models + model, location.href).href : model;
}

function unload(): void {
  loaded?.client.close();
  ui.device.textContent = "";
}

function refreshStored(): Promise<void> {
  return showStoredModels(ui.stored, {
    choose({ model, quantize }: StoredModel) {
      forgetFolder();
      [ui.model.value, ui.precision.value] = [model, quantize];
      ui.model.focus();
    },
    release() {
      if (!asking) unload();
    },
    report(text) {
      ui.error.textContent = text;
    },
  });
}

function forgetFolder(): void {
  picked = undefined;
  ui.folder.value = "";
}

async function clientFor(model: string | File[], signal: AbortSignal): Promise<Client> {
  const [quantize, update] = [ui.precision.value as Precision, ui.update.checked];
  if (loaded?.model === model && loaded.quantize === quantize && loaded.client.usable && !update) return loaded.client;
  const options: LoadOptions = { quantize, update };
  unload();
  showStatus("Loading the model…");
  const client = new Client();
  // A load cannot be cancelled, but its worker can be ended.
  const close = () => client.close();
  signal.addEventListener("abort", close);
  try {
    ui.device.textContent = `Running on ${await client.load(await locate(model), options, showLoadProgress)}`;
    ui.update.checked = false;
  } catch (error) {
    close();
    throw error;
  } finally {
    signal.removeEventListener("abort", close);
    void refreshStored();
  }
  loaded = { client, model, quantize };
  return client;
}

async function answerQuestion(signal: AbortSignal): Promise<Answer> {
  // The form is read first, since the user may edit it while the model loads.
  const files = Array.from(ui.picture.files ?? []);
  const content: Part[] = files.map((_, index) => ({ type: "image", index }));
  content.push({ type: "text", text: ui.question.value });
  const options = { max_new_tokens: ui.length.valueAsNumber, image_splitting: ui.splitting.checked };

  const client = await clientFor(picked ?? ui.model.value.trim(), signal);
  showStatus("Starting…");
  const images = await Promise.all(files.map(async (file) => new Uint8Array(await file.arrayBuffer())));
  return client.generate({ messages: [{ role: "user", content }], options }, images, showEvent, signal);
}

function summary({ finish_reason, token_ids, timings }: Answer): string {
  // The decode time leaves out the first token, which comes with the prompt.
  const rate = ((token_ids.length - 1) * 1000) / timings.decode_ms;
  const speed = rate > 0 && Number.isFinite(rate) ? ` ${token_ids.length} tokens, ${rate.toFixed(1)} a second.` : "";
  return ENDINGS[finish_reason] + speed;
}

async function ask(): Promise<void> {
  asking = new AbortController();
  for (const output of [ui.answer, ui.notes, ui.error]) output.replaceChildren();
  showBusy(true);
  try {
    showStatus(summary(await answerQuestion(asking.signal)));
  } catch (error) {
    showStatus(asking.signal.aborted ? ENDINGS.cancelled : "");
    if (!asking.signal.aborted) ui.error.textContent = messageOf(error);
  } finally {
    asking = undefined;
    showBusy(false);
  }
}

/** What the user must do before this page can work, if anything. */
async function webGpuRemedy(): Promise<string | undefined> {
  if (!isSecureContext) return "WebGPU works only on secure pages. Open this page over https, or from localhost.";
  if (!("gpu" in navigator)) {
    return "This browser has no WebGPU. Open this page in a current Chrome, Edge, Safari or Firefox.";
  }
  if (await navigator.gpu.requestAdapter().catch(() => null)) return undefined;
  return (
    "This browser has WebGPU but offers no device. Turn on graphics acceleration in its settings. " +
    "On Linux, or without a GPU, start Chrome with --enable-unsafe-webgpu."
  );
}

ui.picture.addEventListener("change", showPicture);
ui.preview.addEventListener("load", () => {
  ui.preview.hidden = false;
});
ui.removePicture.addEventListener("click", () => {
  ui.picture.value = "";
  ui.picture.focus();
  showPicture();
});
ui.folder.addEventListener("change", () => {
  const files = Array.from(ui.folder.files ?? []);
  picked = files.length > 0 ? files : undefined;
  if (files[0]) ui.model.value = `folder:${files[0].webkitRelativePath.split("/")[0]}`;
});
ui.model.addEventListener("input", forgetFolder);
ui.form.addEventListener("submit", (event) => {
  event.preventDefault();
  void ask();
});
ui.stop.addEventListener("click", () => {
  showStatus("Stopping…");
  asking?.abort();
});
// Some browsers keep the chosen file over a reload.
showPicture();
forgetFolder();
void refreshStored();

const remedy = await webGpuRemedy();
if (remedy) ui.error.textContent = remedy;
else showBusy(false);
