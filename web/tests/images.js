/** The ways to hand over a picture. Each must give the tokens that transformers gives for its PNG. */

import assert from "node:assert/strict";
import { assertAnswers, assertEachFormAnswers, assertPartsRefused, generateWith, modelTest } from "./calls.js";
import { assertAgrees, FAMILIES, named, PICTURE_CASE, requestFor } from "./cases.js";

const NOISE = named(FAMILIES, "qwen2-vl-small-image");

modelTest("image: a file answers alike however it is held", NOISE, (page) =>
  assertEachFormAnswers(page, NOISE, {
    File: async (url) => ({ type: "image", image: new File([await download(url)], "wrong.jpg") }),
    ArrayBuffer: async (url) => ({ type: "image", image: await (await download(url)).arrayBuffer() }),
    "part of a buffer": async (url) => {
      const padded = await new Blob(["pad", await download(url)]).arrayBuffer();
      return { type: "image", image: new Uint8Array(padded, 3) };
    },
    URL: (url) => ({ type: "image", image: new URL(url) }),
    "a relative URL": (url) => ({ type: "image_url", image_url: `../../..${new URL(url).pathname}` }),
    "a data URL": async (url) => {
      return { type: "image_url", image_url: { url: `data:image/png;base64,${await base64Of(url)}`, detail: "low" } };
    },
    "a lossless AVIF": () => ({ type: "image", image: "noise.avif" }),
  }),
);

modelTest("image: pixels answer as their file", NOISE, (page) =>
  assertEachFormAnswers(page, NOISE, {
    ImageBitmap: async (url) => ({ type: "image", image: await createImageBitmap(await download(url)) }),
    ImageData: async (url) => {
      const canvas = await canvasOf(url);
      return { type: "image", image: canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height) };
    },
    "a lazy image off the page": (src) => ({
      type: "image",
      image: Object.assign(new Image(), { loading: "lazy", src }),
    }),
    OffscreenCanvas: async (url) => {
      const canvas = await canvasOf(url);
      const image = new OffscreenCanvas(canvas.width, canvas.height);
      image.getContext("2d").drawImage(canvas, 0, 0);
      return { type: "image", image };
    },
    VideoFrame: async (url) => ({ type: "image", image: new VideoFrame(await canvasOf(url), { timestamp: 0 }) }),
  }),
);

modelTest("image: an element's colour profile is ignored, as its file's is", PICTURE_CASE, (page) =>
  assertEachFormAnswers(page, PICTURE_CASE, {
    element: async (url) => ({ type: "image", image: await elementOf("img", url) }),
  }),
);

modelTest("image: an element is upright and lies on white, as its file does", NOISE, async (page) => {
  for (const name of ["orientation-6.png", "transparent.gif"]) {
    const url = JSON.stringify(`/tests/fixtures/images/formats/${name}`);
    const answers = [];
    for (const image of [url, `await elementOf("img", ${url})`]) {
      const part = `async () => ({ type: "image", image: ${image} })`;
      answers.push((await generateWith(page, NOISE, part, { max_new_tokens: 1 })).answer);
    }
    const [file, element] = answers.map(({ logprobs: [{ logprob }] }) => logprob);
    assert.ok(Math.abs(file - element) < 1e-4, `${name}: ${element}, not ${file}`);
  }
});

modelTest("image: a video element gives the frame that it shows", NOISE, async (page) => {
  const [first, later, drawn] = await page.evaluate(
    async (request) => {
      const logprob = async (image) =>
        (await ask(withPart(request, { type: "image", image }))).answer.logprobs[0].logprob;
      const video = await elementOf("video", "/tests/fixtures/videos/pan.webm");
      const first = await logprob(video);
      video.currentTime = 2;
      await new Promise((resolve) => {
        const check = (_now, { mediaTime }) => (mediaTime > 1 ? resolve() : video.requestVideoFrameCallback(check));
        video.requestVideoFrameCallback(check);
      });
      return [first, await logprob(video), await logprob(await createImageBitmap(video))];
    },
    requestFor(NOISE, { max_new_tokens: 1 }),
  );
  assert.ok(Math.abs(later - drawn) < 1e-4 && Math.abs(later - first) > 1e-4, `${first}, ${later}, ${drawn}`);
});

modelTest("image: media are taken as they are when the call is made", NOISE, async (page) => {
  const answers = await page.evaluate(async (request) => {
    const { image: url } = request.messages[0].content[0];
    const [file, canvas] = [await download(url), await canvasOf(url)];
    const [bytes, bitmap] = [new Uint8Array(await file.arrayBuffer()), await createImageBitmap(file)];
    const link = URL.createObjectURL(file);
    const asked = [canvas, bytes, bitmap, link].map((image) => ask(withPart(request, { type: "image", image })));
    canvas.getContext("2d").reset();
    bytes.fill(0);
    bitmap.close();
    URL.revokeObjectURL(link);
    return Promise.all(asked);
  }, requestFor(NOISE));
  for (const { answer } of answers) assertAgrees(answer, NOISE);
});

modelTest("image: what is no picture is refused, after which the model still answers", NOISE, async (page) => {
  const ofAnotherOrigin = async () => {
    const image = await elementOf("img", `http://localhost:${location.port}/examples/cat.png`);
    return { type: "image", image };
  };
  await assertPartsRefused(page, [
    ["invalid_request", /content\[0\]\.image is undefined/, () => ({ type: "image", url: "/examples/cat.png" })],
    ["invalid_request", /Promise/, () => ({ type: "image", image: download("/examples/cat.png") })],
    ["invalid_request", /empty/, () => ({ type: "image", image: "" })],
    ["network", /404/, () => ({ type: "image", image: "absent.png" })],
    ["invalid_image", /empty/, () => ({ type: "image", image: new Blob() })],
    ["invalid_image", /PDF/, () => ({ type: "image", image: new Blob(["%PDF-1.7"]) })],
    [
      "invalid_image",
      /truncated/,
      async () => ({ type: "image", image: (await download("/examples/cat.png")).slice(0, 9000) }),
    ],
    ["invalid_image", /no picture/, () => ({ type: "image", image: new OffscreenCanvas(0, 0) })],
    [
      "invalid_image",
      /no picture/,
      () => ({ type: "image", image: Object.assign(new Image(), { src: "absent.png" }) }),
    ],
    ["invalid_image", /no picture/, () => ({ type: "image", image: document.createElement("video") })],
    ["invalid_image", /crossorigin/, ofAnotherOrigin],
  ]);
  await assertAnswers(page, NOISE);
});
