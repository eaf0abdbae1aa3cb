/** The microphone button: one press starts a recording, and the next attaches it. */

import { showAlert } from "./activity.js";
import { closeDevice, openDevice, type Recording, record } from "./capture.js";
import { byId } from "./dom.js";
import { messageOf } from "./format.js";
import { inputRefusal } from "./question.js";
import { attach } from "./tray.js";

const ui = { button: byId("microphone", HTMLButtonElement), time: byId("microphone-time", HTMLElement) };

let current: { stream: MediaStream; recording: Recording } | undefined;
let isOpening = false;

async function start(): Promise<void> {
  isOpening = true;
  try {
    const stream = await openDevice("microphone");
    current = { stream, recording: record(stream, "Recording", (time) => ui.time.replaceChildren(time)) };
    ui.button.ariaPressed = "true";
    showAlert(inputRefusal([{ kind: "audio" }]) ?? "");
  } catch (error) {
    showAlert(messageOf(error));
  } finally {
    isOpening = false;
  }
}

/** Attaches the recording that is being made, if one is. */
export async function finishRecording(): Promise<void> {
  if (!current) return;
  const { stream, recording } = current;
  current = undefined;
  const file = await recording.finish();
  closeDevice(stream);
  ui.button.ariaPressed = "false";
  ui.time.replaceChildren();
  if (file.size > 0) await attach([file]);
}

export function setUpMicrophone(): void {
  ui.button.addEventListener("click", () => {
    if (!isOpening) void (current ? finishRecording() : start());
  });
}
