/** A plain static host, with the built page under a sub-path and the tiny checkpoints beside it. */

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { repoPath } from "../cases.js";

const PAGE = "/some/where/";
const FIXTURES = `${PAGE}fixtures/`;

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm" };

function fileAt(path) {
  if (path.startsWith(FIXTURES)) return repoPath(`tests/fixtures/${path.slice(FIXTURES.length)}`);
  return path.startsWith(PAGE) ? repoPath(`web/dist/${path.slice(PAGE.length) || "index.html"}`) : "";
}

/** `read` gives the bytes at a path, and may be replaced. `requests` lists the paths that were asked for. */
export async function staticHost(t) {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, host.url).pathname;
    host.requests.push(path);
    const body = await host.read(path).catch(() => undefined);
    if (!body) return response.writeHead(404, { "Content-Type": "text/plain" }).end("no such file");
    const type = TYPES[extname(path) || ".html"] ?? "application/octet-stream";
    const headers = { "Content-Type": type, "Content-Length": body.length, "Cache-Control": "no-store", ETag: '"1"' };
    response.writeHead(200, headers).end(body);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const host = {
    url: `http://127.0.0.1:${server.address().port}${PAGE}`,
    requests: [],
    read: (path) => readFile(fileAt(path)),
    close: () => server.close().closeAllConnections(),
  };
  t.after(host.close);
  return host;
}
