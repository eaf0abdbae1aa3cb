/** The camera dialog, which attaches a photo or a clip. The camera is on only while it is open. */

import { showAlert } from "./activity.js";
import { closeDevice, openDevice, type Recording, record } from "./capture.js";
import { byId, make } from "./dom.js";
import { messageOf } from "./format.js";
import { profile } from "./session.js";
import { attach } from "./tray.js";

const ui = {
  open: byId("open-camera", HTMLButtonElement),
  dialog: byId("camera", HTMLDialogElement),
  viewfinder: byId("viewfinder", HTMLVideoElement),
  shoot: byId("shoot", HTMLButtonElement),
  film: byId("film", HTMLButtonElement),
};

let stream: MediaStream | undefined;
let recording: Recording | undefined;

async function open(): Promise<void> {
  ui.shoot.disabled = ui.film.disabled = true;
  ui.film.hidden = !profile().inputs.includes("video");
  ui.film.textContent = "Record a clip";
  showAlert("");
  ui.dialog.showModal();
  try {
    const opened = await openDevice("camera");
    if (!ui.dialog.open || stream) return closeDevice(opened);
    ui.viewfinder.srcObject = stream = opened;
  } catch (error) {
    ui.dialog.close();
    showAlert(messageOf(error));
  }
}

function release(): void {
  void recording?.finish();
  if (stream) closeDevice(stream);
  stream = recording = undefined;
  ui.viewfinder.srcObject = null;
}

async function shoot(): Promise<void> {
  const canvas = make("canvas", { width: ui.viewfinder.videoWidth, height: ui.viewfinder.videoHeight });
  canvas.getContext("2d")?.drawImage(ui.viewfinder, 0, 0);
  ui.dialog.close();
  const photo = await new Promise<Blob | null>((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  if (photo) await attach([new File([photo], "Photo", { type: photo.type })]);
}

async function film(): Promise<void> {
  if (recording) {
    const clip = recording.finish();
    recording = undefined;
    ui.dialog.close();
    if ((await clip).size > 0) await attach([await clip]);
  } else if (stream) {
    ui.shoot.disabled = true;
    recording = record(stream, "Clip", (time) => ui.film.replaceChildren(`Finish the clip (${time})`));
  }
}

export function setUpCamera(): void {
  ui.open.addEventListener("click", open);
  ui.dialog.addEventListener("close", release);
  ui.viewfinder.addEventListener("loadeddata", () => {
    ui.shoot.disabled = ui.film.disabled = false;
    ui.shoot.focus();
  });
  ui.shoot.addEventListener("click", shoot);
  ui.film.addEventListener("click", film);
}
