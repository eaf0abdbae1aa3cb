/** The attachments of the next question, and the ways that files get there: picking, pasting and dropping. */

import { announce, showAlert } from "./activity.js";
import { type Attachment, kindOf, preview, releasePreviews } from "./attachment.js";
import { button, byId, icon, make } from "./dom.js";
import { count } from "./format.js";
import { inputRefusal } from "./question.js";
import { profile } from "./session.js";
import { follow, Watched } from "./watched.js";

const ui = {
  tray: byId("tray", HTMLElement),
  attach: byId("attach", HTMLButtonElement),
  files: byId("files", HTMLInputElement),
  dropHint: byId("drop-hint", HTMLElement),
};

export const attachments = new Watched<readonly Attachment[]>([]);

export async function attach(files: File[]): Promise<void> {
  const found = await Promise.all(files.map(async (file) => ({ file, kind: await kindOf(file) })));
  const added = found.filter((one): one is Attachment => one.kind !== undefined);
  const refused = found
    .filter(({ kind }) => !kind)
    .map(({ file }) => `${file.name} is not a picture, a sound or a video.`);
  // A task is about one picture, so a new one takes the place of the last.
  const picture = profile().kind === "tasks" && added.findLast(({ kind }) => kind === "image");
  attachments.value = picture ? [picture] : [...attachments.value, ...added];
  announce(`${count(attachments.value.length, "file")} attached`);
  showAlert([...refused, inputRefusal(attachments.value) ?? ""].join(" ").trim());
}

function item(attachment: Attachment): HTMLElement {
  const remove = () => {
    attachments.value = attachments.value.filter((other) => other !== attachment);
    showAlert(inputRefusal(attachments.value) ?? "");
    ui.attach.focus();
  };
  const ariaLabel = `Remove ${attachment.file.name}`;
  return make("li", {}, preview(attachment), Object.assign(button("remove", remove, icon("close")), { ariaLabel }));
}

function acceptDrops(): void {
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
  // Entering a child comes before leaving its parent.
  let depth = 0;
  const showDepth = (next: number) => {
    depth = Math.max(next, 0);
    ui.dropHint.hidden = depth === 0;
  };
  addEventListener("dragenter", (event) => hasFiles(event) && showDepth(depth + 1));
  addEventListener("dragleave", (event) => hasFiles(event) && showDepth(depth - 1));
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    showDepth(0);
    void attach(Array.from(event.dataTransfer?.files ?? []));
  });
}

function acceptPastes(): void {
  document.addEventListener("paste", (event) => {
    const { files = [], types = [] } = event.clipboardData ?? {};
    // Office programs put a picture of copied text beside the text itself.
    const isText = types.includes("text/plain") && types.includes("text/html");
    if (files.length === 0 || isText) return;
    event.preventDefault();
    void attach(Array.from(files));
  });
}

export function setUpTray(): void {
  follow([attachments], () => {
    releasePreviews(ui.tray);
    ui.tray.replaceChildren(...attachments.value.map(item));
  });
  ui.attach.addEventListener("click", () => ui.files.click());
  ui.files.addEventListener("change", () => {
    void attach(Array.from(ui.files.files ?? []));
    ui.files.value = "";
  });
  acceptDrops();
  acceptPastes();
}
