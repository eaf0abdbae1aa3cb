/** What the tests call in their tab. */

import * as ocellus from "/ocellus/index.js";

async function download(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} is missing`);
  return response.blob();
}

/** Streams the tab's `model`'s answer, and gives it with its pieces and its events. */
async function ask({ messages, options }) {
  const [events, pieces] = [[], []];
  const stream = model.stream(messages, { ...options, onEvent: (event) => events.push(event) });
  for await (const piece of stream) pieces.push(piece);
  return { answer: await stream.answer, events, pieces };
}

/** The request with another first part. */
function withPart({ messages: [first, ...rest], options }, part) {
  return { messages: [{ ...first, content: first.content.with(0, part) }, ...rest], options };
}

/** An image, audio or video element that has loaded a file. */
function elementOf(tag, src) {
  return new Promise((resolve, reject) => {
    const loaded = ({ target }) => resolve(target);
    Object.assign(document.createElement(tag), { onload: loaded, onloadeddata: loaded, onerror: reject, src });
  });
}

async function canvasOf(url) {
  const image = await elementOf("img", url);
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas;
}

async function base64Of(url) {
  const bytes = new Uint8Array(await (await download(url)).arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/** Records a stream's first half second, as a page records a camera or a microphone. */
async function record(stream) {
  const recorder = new MediaRecorder(stream);
  const recorded = new Promise((resolve) => recorder.addEventListener("dataavailable", ({ data }) => resolve(data)));
  recorder.addEventListener("start", () => setTimeout(() => recorder.stop(), 500));
  recorder.start();
  return recorded;
}

Object.assign(globalThis, { ocellus, download, ask, withPart, elementOf, canvasOf, base64Of, record });
