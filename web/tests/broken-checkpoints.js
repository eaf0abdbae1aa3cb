/** Checkpoints as failed downloads and conversions leave them. A panic would show as the code `crashed`. */

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { assertFails } from "./calls.js";
import { packageTest } from "./harness.js";
import { mockServer } from "./mock-server.js";

const [WEIGHTS, INDEX, CONFIG] = ["model.safetensors", "model.safetensors.index.json", "config.json"];
const [SHARD, NORM] = ["model-00002-of-00003.safetensors", "model.norm.weight"];
const INVALID = "invalid_checkpoint";

const replaced = (text) => () => Buffer.from(text);
const removed = () => undefined;
const halved = (bytes) => bytes.subarray(0, bytes.length >> 1);
const configured = (settings) => (bytes) => Buffer.from(JSON.stringify({ ...JSON.parse(bytes), ...settings }));

/** `change` gets the header and the tensors' bytes. */
const edited = (change) => (bytes) => {
  const end = 8 + Number(bytes.readBigUInt64LE());
  const [header, data] = [JSON.parse(bytes.subarray(8, end)), bytes.subarray(end)];
  change(header, data);
  const [length, text] = [Buffer.alloc(8), Buffer.from(JSON.stringify(header))];
  length.writeBigUInt64LE(BigInt(text.length));
  return Buffer.concat([length, text, data]);
};

const overlapping = edited((header) => {
  header[NORM] = header["model.layers.0.input_layernorm.weight"];
});
const withNan = edited((header, data) => data.writeUInt16LE(0x7fc0, header[NORM].data_offsets[0]));

/** The fixture, a file, its damage, and the error's code and cause. Numbers past 2^32 must not wrap in wasm. */
const FAULTS = [
  ["llama", WEIGHTS, halved, INVALID, /truncated/],
  ["llama", WEIGHTS, replaced("version https://git-lfs.github.com/spec/v1\n"), INVALID, /LFS/],
  ["llama", WEIGHTS, replaced("<!DOCTYPE html><html>Please sign in</html>"), INVALID, /HTML/],
  ["llama", WEIGHTS, (bytes) => bytes.fill(1, 4, 5), INVALID, /claims a header/],
  ["llama", WEIGHTS, overlapping, INVALID, /overlap/],
  ["llama", WEIGHTS, edited((header) => header[NORM].shape.unshift(1)), INVALID, /has the shape/],
  ["llama", WEIGHTS, withNan, "not_a_number", /model\.norm\.weight/],
  ["llama", CONFIG, configured({ num_attention_heads: 0 }), INVALID, /num_attention_heads/],
  ["llama", CONFIG, configured({ num_hidden_layers: 2 ** 32 + 3 }), INVALID, /num_hidden_layers/],
  ["llama", CONFIG, configured({ vocab_size: 2 ** 24, intermediate_size: 2 ** 24 }), INVALID, /16777216/],
  ["llama", "tokenizer.json", removed, "missing_file", /has no/],
  ["llama", "tokenizer.json", halved, INVALID, /EOF|UTF-8/],
  ["llama-f16", SHARD, removed, "missing_file", /index/],
  ["llama-f16", INDEX, configured({ weight_map: { [NORM]: "../model.safetensors" } }), INVALID, /outside/],
];

/** Serves a fixture with one file damaged, and gives its URL. */
async function serve(t, fixture, file, damage) {
  const folder = new URL(`../../tests/fixtures/tiny-${fixture}/`, import.meta.url);
  const files = new Map(readdirSync(folder).map((name) => [name, readFileSync(new URL(name, folder))]));
  files.set(file, damage(files.get(file)));
  const intercept = (request, response) => {
    const bytes = files.get(request.url.replace("/model/", ""));
    if (!bytes) return response.writeHead(404).end();
    const range = request.headers.range?.match(/\d+/g).map(Number);
    const [start, end] = range ? [range[0], Math.min(range[1] + 1, bytes.length)] : [0, bytes.length];
    if (range) response.setHeader("Content-Range", `bytes ${start}-${end - 1}/${bytes.length}`);
    response.writeHead(range ? 206 : 200, { "Content-Length": end - start, ETag: '"1"' });
    return response.end(bytes.subarray(start, end));
  };
  return (await mockServer(t, { intercept })).url;
}

packageTest("broken checkpoints: each is refused with its file and its cause", async (page, t) => {
  for (const [fixture, file, damage, code, cause] of FAULTS) {
    const message = await assertFails(page, code, (url) => ocellus.load(url), await serve(t, fixture, file, damage));
    assert.ok(message.includes(file) && cause.test(message), `expected ${file} and ${cause} in: ${message}`);
  }
});

packageTest("broken checkpoints: a template that never ends", async (page, t) => {
  const loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
  const url = await serve(t, "llama", "chat_template.jinja", replaced(loops));
  const ask = async (url) => (await ocellus.load(url)).generate([{ role: "user", content: "Hello" }]);
  assert.match(await assertFails(page, "template", ask, url), /chat_template\.jinja/);
});
