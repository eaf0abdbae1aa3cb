/** Media as people have them. The tab must see in a file what Pillow shows, and what the binary sees. */

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { assertPartsRefused, modelTest } from "./calls.js";
import { FAMILIES, GEMMA, named, requestFor } from "./cases.js";
import { packageTest } from "./harness.js";

const SEEING = named(FAMILIES, "qwen2-vl-small-image");
const HEARING = named(GEMMA, "gemma4-audio-short");
const PHOTOGRAPHS = "/tests/fixtures/images/photographs/";
const SHARED = process.env.OCELLUS_SHARED;
const LIMITS = { megapixels: 1, audio_seconds: 60, video_seconds: 60, file_megabytes: 1 };

/** The prompt's length and the first token's logprob, which any change of a pixel or a sample moves. */
async function answerTo(page, recorded, part) {
  const askWith = ([request, part]) => ask(withPart(request, part));
  const { answer } = await page.evaluate(askWith, [requestFor(recorded, { max_new_tokens: 1 }), part]);
  return { length: answer.prompt_token_ids.length, logprob: answer.logprobs[0].logprob };
}

function assertAlike(found, expected, name) {
  assert.equal(found.length, expected.length, name);
  assert.ok(Math.abs(found.logprob - expected.logprob) < 1e-4, `${name}: ${found.logprob}, not ${expected.logprob}`);
}

function collectionTest(recorded, type, original, folders) {
  modelTest(`media files: the forms of ${original}`, recorded, async (page) => {
    const answer = (...path) => {
      const data = readFileSync(join(SHARED, "media", ...path), "base64");
      return answerTo(page, recorded, { type, [type]: `data:application/octet-stream;base64,${data}` });
    };
    const expected = await answer(original);
    for (const folder of folders) {
      for (const name of readdirSync(join(SHARED, "media", folder, original))) {
        const found = await answer(folder, original, name);
        if (folder === "same-as") assertAlike(found, expected, name);
        else assert.equal(found.length, expected.length, name);
      }
    }
  });
}

if (SHARED) {
  collectionTest(SEEING, "image", "colour.png", ["same-as", "close-to"]);
  collectionTest(SEEING, "image", "grey.png", ["same-as"]);
  collectionTest(HEARING, "audio", "sound.wav", ["same-as", "close-to"]);

  modelTest("media files: odd shapes are answered, up to transformers' aspect ratio", SEEING, async (page) => {
    const folder = join(SHARED, "media", "odd-shapes");
    for (const name of readdirSync(folder)) {
      const image = `data:image/png;base64,${readFileSync(join(folder, name), "base64")}`;
      const answer = answerTo(page, SEEING, { type: "image", image });
      if (name === "1093x5.png") await assert.rejects(answer, /200/);
      else assert.ok(Number.isFinite((await answer).logprob), name);
    }
  });
}

modelTest("media files: profiles are ignored, and an animation gives its first frame", SEEING, async (page) => {
  const answer = (name) => answerTo(page, SEEING, { type: "image", image: PHOTOGRAPHS + name });
  for (const name of ["wide-gamut.png", "wide-gamut.webp", "orientation-6.tiff", "animated.gif"]) {
    assertAlike(await answer(name), await answer(`${name}.png`), name);
  }
});

modelTest("media files: a HEIC that the browser cannot decode is named", SEEING, (page) =>
  assertPartsRefused(page, [
    [
      "invalid_image",
      /HEIC.*JPEG or PNG/,
      () => ({ type: "image", image: "/tests/fixtures/images/photographs/tiles.heic" }),
    ],
  ]),
);

packageTest("media files: an AVIF is upright, on white and without its profile", async (page) => {
  // Chromium stretches the range of the last two's alpha and first frame, where Pillow does not. They are held to
  // what it shows in an `<img>`.
  const shownOtherwise = ["transparent", "animated"];
  for (const name of ["orientation-6", "orientation-7", "wide-gamut", ...shownOtherwise]) {
    const url = `${PHOTOGRAPHS}${name}.avif`;
    const difference = await page.evaluate(
      async ([url, reference, limits]) => {
        const { takeImage } = await import("/ocellus/media/image.js");
        const { encode } = await import("/ocellus/media/encode.js");
        const pixelsOf = async (source) => {
          const canvas = await canvasOf(source);
          const context = canvas.getContext("2d");
          Object.assign(context, { globalCompositeOperation: "destination-over", fillStyle: "white" });
          context.fillRect(0, 0, canvas.width, canvas.height);
          return context.getImageData(0, 0, canvas.width, canvas.height);
        };
        const turn = { media: [] };
        await takeImage(url, {}, limits)(turn);
        const found = await pixelsOf(URL.createObjectURL(new Blob([await encode(turn.media[0])])));
        const expected = await pixelsOf(reference);
        if (found.width !== expected.width || found.height !== expected.height) return 255;
        const total = found.data.reduce((sum, value, at) => sum + Math.abs(value - expected.data[at]), 0);
        return total / (3 * found.width * found.height);
      },
      [url, shownOtherwise.includes(name) ? url : `${url}.png`, LIMITS],
    );
    assert.ok(difference <= 2, `${name}.avif is ${difference} grey levels off`);
  }
});

modelTest("media files: a video of one frame, and one of a varying rate, are answered", SEEING, async (page) => {
  for (const video of ["one-frame.webm", "slowing.webm"]) {
    const { logprob } = await answerTo(page, SEEING, { type: "video", video });
    assert.ok(Number.isFinite(logprob), video);
  }
});

packageTest("media files: what the browser decodes is held to the limits first", async (page) => {
  for (const [kind, url, name] of [
    ["image", "noise.avif", "megapixels"],
    ["image", "noise.avif", "file_megabytes"],
    ["audio", "short.opus", "audio_seconds"],
    ["video", "/tests/fixtures/videos/pan.gif", "megapixels"],
    ["video", "/tests/fixtures/videos/pan.webm", "megapixels"],
    ["video", "/tests/fixtures/videos/pan.webm", "video_seconds"],
  ]) {
    const refusal = await page.evaluate(
      async ([kind, url, limits]) => {
        const module = await import(`/ocellus/media/${kind}.js`);
        const take = module.takeImage ?? module.takeAudio ?? module.takeVideo;
        const between = { image: [], audio: [{}], video: [undefined] }[kind];
        const turn = { media: [], signal: new AbortController().signal };
        return take(url, ...between, {}, limits)(turn).catch(({ code, message }) => `${code}: ${message}`);
      },
      [kind, url, { ...LIMITS, [name]: -1 }],
    );
    assert.match(String(refusal), new RegExp(`^limit_exceeded: .*over the limit ${name}`), url);
  }
});
