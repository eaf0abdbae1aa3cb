/** Files by picking, dropping and pasting, and Chromium's fake camera and microphone. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { repoPath } from "../cases.js";
import {
  alertText,
  ask,
  assertAccessible,
  button,
  CAT,
  callsOf,
  lastCall,
  pageTest,
  pick,
  screenshot,
  type,
  useModel,
} from "./visit.js";

const SOUND = repoPath("tests/fixtures/sounds/short.wav");
const VIDEO = repoPath("tests/fixtures/videos/pan.webm");

const attached = (page, count) =>
  page
    .locator("#tray li")
    .nth(count - 1)
    .waitFor();
const sentMedia = async (page) => (await lastCall(page, "generate")).messages.at(-1).content.slice(0, -1);

function transferOf(page, path, name, type) {
  const make = ([bytes, name, type]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
    return transfer;
  };
  return page.evaluateHandle(make, [new Uint8Array(readFileSync(path)), name, type]);
}

pageTest("takes pictures, sound and video by picking, dropping and pasting", { script: {} }, async (page) => {
  await useModel(page, /Gemma/);
  await pick(page, [CAT, VIDEO]);

  const dataTransfer = await transferOf(page, SOUND, "no extension", "");
  await page.dispatchEvent("#welcome", "dragenter", { dataTransfer });
  assert.ok(await page.getByText("Drop pictures, sound or video").isVisible());
  await page.dispatchEvent("#welcome", "drop", { dataTransfer });
  await attached(page, 3);
  assert.ok(await page.getByText("Drop pictures, sound or video").isHidden());

  const pasted = await transferOf(page, SOUND, "<i>odd</i>.tiff", "image/tiff");
  await pasted.evaluate((clipboardData) => document.dispatchEvent(new ClipboardEvent("paste", { clipboardData })));
  await page.locator("#tray .file", { hasText: "<i>odd</i>.tiff" }).waitFor();
  await screenshot(page, "attachments");

  await button(page, "Remove cat.png").click();
  await ask(page, "What are these?");
  const sent = (await sentMedia(page)).map((part) => `${part.type} ${part[part.type].name}`);
  assert.deepEqual(sent, ["video pan.webm", "audio no extension", "image <i>odd</i>.tiff"]);
  assert.equal(await page.locator("#tray li").count(), 0);
  await page.waitForFunction(() => document.querySelector(".question audio").duration > 0);
});

pageTest("refuses what the model cannot take before downloading it", { script: {} }, async (page) => {
  await pick(page, { name: "notes.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF-1.7") });
  assert.equal(await alertText(page), "notes.pdf is not a picture, a sound or a video.");
  await button(page, "Dismiss").click();
  await pick(page, SOUND);
  await button(page, "Dismiss").click();
  await type(page, "What is this?");
  assert.equal(await alertText(page), "SmolVLM 256M takes no sound. Choose a model that does, such as Gemma 4 E2B.");
  assert.deepEqual(await callsOf(page, "load"), []);
  assert.equal(await page.getByLabel("Message").inputValue(), "What is this?");
});

pageTest("uses the camera and the microphone, and lets go of both", { script: {} }, async (page) => {
  await page.evaluate(() => {
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    globalThis.tracks = [];
    navigator.mediaDevices.getUserMedia = async (wanted) => {
      const stream = await open(wanted);
      tracks.push(...stream.getTracks());
      return stream;
    };
  });
  await useModel(page, /Gemma/);
  await button(page, "Camera").click();
  assert.match(await alertText(page), /may not use the camera/);

  await page.context().grantPermissions(["camera", "microphone"]);
  await button(page, "Camera").click();
  await page.locator("#shoot:enabled").waitFor();
  await assertAccessible(page, "camera");
  await screenshot(page, "camera");
  await button(page, "Take a photo").click();
  await attached(page, 1);

  await button(page, "Camera").click();
  await button(page, "Record a clip").click();
  await page.getByRole("button", { name: /^Finish the clip \(0:0[1-9]/ }).click();
  await attached(page, 2);

  await button(page, "Microphone").click();
  await page.locator("#microphone[aria-pressed=true]", { hasText: /0:0[1-9]/ }).waitFor();
  await ask(page, "Sending ends the recording");
  const sent = (await sentMedia(page)).map((part) => part[part.type]);
  assert.deepEqual(
    sent.map(({ type }) => type.split(";")[0]),
    ["image/jpeg", "video/webm", "audio/webm"],
  );
  assert.ok(sent.every(({ size }) => size > 500));
  assert.deepEqual(await page.evaluate(() => tracks.map((track) => track.readyState)), ["ended", "ended", "ended"]);
});
