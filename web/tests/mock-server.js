/** A model's server on another origin than the page's, which can be made to misbehave. It is a hub too. */

import { createServer } from "node:http";
import { pipeline, Readable } from "node:stream";

/** Every byte of the weights tells its place and its revision, so files of any size need no storage. */
export const byteAt = (offset, revision) => ((offset % 251) + 7 * Math.floor(offset / 2 ** 32) + revision) & 255;

export const commitOf = (revision) => String(revision).repeat(40);

export function weightsOf(revision, start, end) {
  const bytes = Buffer.allocUnsafe(end - start);
  for (let index = 0; index < bytes.length; index++) bytes[index] = byteAt(start + index, revision);
  return bytes;
}

function* blocks(revision, start, end) {
  for (let at = start; at < end; at += 1 << 16) yield weightsOf(revision, at, Math.min(end, at + (1 << 16)));
}

/** The fields of what it gives can be changed at any time. */
export async function mockServer(t, settings = {}) {
  const mock = {
    size: 1 << 20,
    /** Of the weights. */
    revision: 1,
    config: "{}",
    /** The names of files that it has beside the config and the weights. */
    extras: [],
    validators: ["ETag", "Last-Modified"],
    exposed: "ETag, Content-Range, X-Repo-Commit, X-Error-Code",
    ranges: true,
    lengths: true,
    api: true,
    /** May answer in the server's place, and then returns true. */
    intercept: (_request, _response) => false,
    /** It breaks the connection after so many bytes of a response. */
    breaksAfter: Infinity,
    requests: [],
    /** The bytes of weights that were asked for by range. */
    sent: 0,
    ...settings,
  };

  function sendWeights(request, response, revision) {
    const range = mock.ranges && request.headers.range?.match(/\d+/g).map(Number);
    const [start, end] = range ? [range[0], Math.min(range[1] + 1, mock.size)] : [0, mock.size];
    if (range) response.setHeader("Content-Range", `bytes ${start}-${end - 1}/${mock.size}`);
    if (mock.lengths) response.setHeader("Content-Length", end - start);
    response.writeHead(range ? 206 : 200);
    if (request.method === "HEAD") return response.end();
    if (range) mock.sent += Math.min(end - start, mock.breaksAfter);
    if (end - start <= mock.breaksAfter)
      return pipeline(Readable.from(blocks(revision, start, end)), response, () => {});
    response.write(weightsOf(revision, start, start + mock.breaksAfter), () =>
      setTimeout(() => response.destroy(), 50),
    );
  }

  const server = createServer((request, response) => {
    const file = request.url.split("/").at(-1);
    mock.requests.push(`${request.method} ${request.url}`);
    response.setHeader("Access-Control-Allow-Origin", "*").setHeader("Access-Control-Expose-Headers", mock.exposed);
    if (mock.intercept(request, response)) return;
    if (request.url.startsWith("/api/") && mock.api && file === "main") {
      return response.end(JSON.stringify({ sha: commitOf(mock.revision) }));
    }
    const [, named] = /\/resolve\/([^/]+)\//.exec(request.url) ?? [];
    const revision = named && named !== "main" ? Number(named[0]) : mock.revision;
    if (Number.isNaN(revision)) return response.writeHead(404, { "X-Error-Code": "RevisionNotFound" }).end();
    if (named) response.setHeader("X-Repo-Commit", commitOf(revision));
    if (file === "config.json" || mock.extras.includes(file)) return response.end(mock.config);
    if (file !== "model.safetensors") return response.writeHead(404).end();
    const validators = { ETag: `"${revision}"`, "Last-Modified": new Date(revision * 1e12).toUTCString() };
    for (const name of mock.validators) response.setHeader(name, validators[name]);
    sendWeights(request, response, revision);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());
  mock.hub = `http://127.0.0.1:${server.address().port}`;
  mock.url = `${mock.hub}/model`;
  return mock;
}
