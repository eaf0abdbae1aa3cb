/**
 * The parsers that run in Node. A `property` throws if it does not hold, and says whether the input was accepted. Its
 * `finds` are the inputs on which it once failed.
 */

import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { MARKDOWN } from "../demo/samples.js";

const EXPORTS = `
  export { renderMarkdown } from "./demo/src/markdown.ts";
  export { fromBase64 } from "./src/media/file.ts";
  export { placeOf } from "./src/store/http.ts";
  export { HubModel } from "./src/store/hub.ts";`;

const stdin = { contents: EXPORTS, resolveDir: fileURLToPath(new URL("../..", import.meta.url)) };
const { outputFiles } = await build({ stdin, bundle: true, format: "esm", write: false });
// Without a name, each line of a stack trace would hold the whole module.
const code = Buffer.from(`${outputFiles[0].text}\n//# sourceURL=bundled-parsers.js`).toString("base64");
const { fromBase64, HubModel, placeOf, renderMarkdown } = await import(`data:text/javascript;base64,${code}`);

const TAGS = "a blockquote br code del div em h3 hr li ol p pre strong table tbody td th thead tr ul".split(" ");
const PROPERTIES = "className href rel start tabIndex target title".split(" ");

/** Every node that `text` becomes, with plain objects for elements. */
function rendered(text) {
  const createElement = (tag) => {
    const children = [];
    return { tag, children, append: (...more) => children.push(...more) };
  };
  const below = (node) => [node, ...(node.children ?? []).flatMap(below)];
  globalThis.document = { createElement };
  try {
    return renderMarkdown(text).flatMap(below);
  } finally {
    globalThis.document = undefined;
  }
}

function markdownIsInert(text) {
  const nodes = rendered(`Opening\n\n${text}`);
  assert.equal(nodes[1], "Opening", "what follows a paragraph changed it");
  const elements = nodes.filter((node) => typeof node !== "string");
  for (const { tag, children, append, ...properties } of elements) {
    assert.ok(TAGS.includes(tag), tag);
    for (const name of Object.keys(properties)) assert.ok(PROPERTIES.includes(name), name);
    if (tag === "a") assert.match(properties.href, /^(https?:\/\/|mailto:)/i);
  }
  return elements.length > 2;
}

async function base64ComesBack(text) {
  const decoded = async (data) => Buffer.from(await fromBase64(data, { where: "it" }).arrayBuffer());
  const bytes = Buffer.from(text, "latin1");
  const data = bytes.toString("base64");
  for (const spelt of [data, encodeURIComponent(data), data.replace(/.{4}/g, "$&\r\n")]) {
    assert.deepEqual(await decoded(spelt), bytes);
  }
  const found = await decoded(text).catch((error) => assert.equal(error.code, "invalid_request"));
  if (found) assert.deepEqual(found, Buffer.from(decodeURIComponent(text), "base64"));
  return Boolean(found);
}

function anIdStaysUnderTheHub(text) {
  const model = HubModel.parse(text, "https://hub.test");
  if (!model) return false;
  assert.equal(model.name, text.replace(/^([^@]*)@main$/, "$1"));
  const [id, revision = "main"] = model.name.split(/@(.*)/s);
  const path = `/${id}/resolve/${encodeURIComponent(revision)}`;
  const { origin, pathname } = new URL(`https://hub.test${path}`);
  assert.deepEqual([origin, pathname, path.split("/").length], ["https://hub.test", path, 5]);
  return true;
}

function aRangeIsWhatItsHeaderSays(text) {
  const { start, size } = placeOf({ status: 206, headers: new Map([["Content-Range", text]]) });
  if (start !== undefined) assert.equal(start, Number.parseFloat(text.slice("bytes ".length).split("-")[0]));
  if (size !== undefined) assert.equal(size, Number(text.split("/")[1]));
  for (const number of [start ?? 0, size ?? 0]) assert.ok(Number.isInteger(number) && number >= 0, `${number}`);
  return start !== undefined;
}

const LINKS = "[a](javascript:b) <mailto:c@d.test> ![e][f] <b onclick=g>&#x1f408;\n\n- [x] h\n\n[f]: https://i.test";

export const PARSERS = [
  { name: "Markdown", seeds: [MARKDOWN, LINKS], property: markdownIsInert },
  { name: "base64", seeds: ["iVBORw0KGgo=", "UklG%2Bw%3D%3D", "/9j/\n4AAQ"], property: base64ComesBack },
  { name: "hub ids", seeds: ["a/b_1.5", "a/b@main", "a-b/c@refs/pr/1"], property: anIdStaysUnderTheHub },
  { name: "Content-Range", seeds: ["bytes 0-99/1000", "bytes 4294967296-5/*"], property: aRangeIsWhatItsHeaderSays },
];
