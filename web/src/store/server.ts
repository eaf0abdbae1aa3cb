/** A model's folder on a web server. */

import { hasCode, OcellusError } from "../error.js";
import {
  chunksOf,
  discard,
  isPage,
  networkError,
  placeOf,
  request,
  requestFile,
  retried,
  validatorsOf,
} from "./http.js";
import { changed, hash, isText, MAX_TEXT_BYTES, type Origin, type Stamp, sha256, validatorsAgree } from "./origin.js";
import { type Bytes, join, type Span } from "./pieces.js";
import { Spool } from "./spool.js";

const FIRST_BYTE = { start: 0, end: 1 };

export class Server implements Origin {
  readonly isLocal = false;
  readonly #spool = new Spool();
  readonly #sentWhole = new Set<string>();
  /** The text file that was fetched to describe it, until it is read. */
  #text: { sha256: string; bytes: Bytes } | undefined;
  /** The URL of the first file that was found. */
  #witness: string | undefined;

  /** `folder` has no slash at the end. A `pinned` one names a commit, so its files cannot change. */
  constructor(
    private readonly folder: string,
    private readonly kind: "plain" | "hub" | "pinned",
    private readonly page?: string,
  ) {}

  describe(file: string, known?: Stamp | null): Promise<Stamp | null> {
    return retried(async () => {
      const url = this.#url(file);
      const response = await this.#request(url, isText(file) ? undefined : FIRST_BYTE);
      try {
        if (!this.#isFound(url, response)) return await this.#confirmAbsence(url, response);
        this.#witness ??= url;
        const found = { ...validatorsOf(response), sha256: null, seen: Date.now() };
        const agreed = known && validatorsAgree(known, found) ? known : undefined;
        if (!isText(file)) return { ...found, size: await this.#sizeOf(url, response, agreed) };
        // A date is no finer than a second, so only a tag spares reading the text again.
        if (agreed?.etag && found.etag) return agreed;
        const bytes = await readText(url, response);
        if (this.kind !== "plain" && !(await hasStatedHash(response, bytes))) {
          throw networkError(url, "the content does not have the hash that the hub states");
        }
        this.#text = { sha256: await sha256(bytes), bytes };
        return { ...found, size: bytes.length, sha256: this.#text.sha256 };
      } finally {
        discard(response);
      }
    });
  }

  async read(file: string, stamp: Stamp, span: Span): Promise<Bytes> {
    const url = this.#url(file);
    if (isText(file)) {
      if (this.#text?.sha256 !== stamp.sha256) await this.describe(file);
      const text = this.#text;
      this.#text = undefined;
      if (text?.sha256 !== stamp.sha256) throw changed(url);
      return text.bytes.subarray(span.start, span.end);
    }
    const bytes = this.#sentWhole.has(url) ? undefined : await this.#readRange(url, stamp, span);
    // The header keeps the server from compressing the file, as it did when the size was found.
    const start = async () => {
      const response = await this.#open(url, stamp, { start: 0, end: stamp.size });
      return chunksOf(url, response);
    };
    return bytes ?? retried(() => this.#spool.read(url, span, start));
  }

  makeRoom(): Promise<boolean> {
    return this.#spool.dropFiles();
  }

  close(): Promise<void> {
    this.#text = undefined;
    return this.#spool.close();
  }

  #url(file: string): string {
    return `${this.folder}/${file.split("/").map(encodeURIComponent).join("/")}`;
  }

  #request(url: string, span?: Span): Promise<Response> {
    return this.kind === "plain" ? request(url, span) : requestFile(url, span);
  }

  /** A commit's files are never asked for again, and a gateway whose hub is down may answer 404 to all of them. */
  async #confirmAbsence(url: string, { headers }: Response): Promise<null> {
    if (this.kind !== "pinned" || !this.#witness || headers.get("X-Error-Code") === "EntryNotFound") return null;
    const response = await requestFile(this.#witness, FIRST_BYTE);
    discard(response);
    if (response.status === 404) throw networkError(url, "the server now answers 404 even for files that it had");
    return null;
  }

  #isFound(url: string, response: Response): boolean {
    const { status, headers } = response;
    // The host of a single-page app answers for any missing file with that page.
    if (!isPage(response) && (status === 200 || status === 206 || status === 416)) return true;
    discard(response);
    if (this.kind === "pinned" && headers.get("X-Error-Code") === "RevisionNotFound") throw changed(url);
    // Object stores answer 403 for a missing file. One that hides the whole folder fails at the config.
    const hidesAbsence = this.kind === "plain" && !/\/(adapter_)?config\.json$/.test(url);
    if (isPage(response) || status === 404 || (status === 403 && hidesAbsence)) return false;
    throw status === 401 || status === 403
      ? denied(url, this.page)
      : networkError(url, `the server answered ${status}`);
  }

  /** `response` answers a request for the first byte. */
  async #sizeOf(url: string, response: Response, agreed: Stamp | undefined): Promise<number> {
    if (response.status === 416) return 0;
    if (response.status === 200) this.#sentWhole.add(url);
    const size = placeOf(response).size ?? agreed?.size;
    if (size !== undefined) return size;
    if (response.status === 206) {
      // Another origin hides Content-Range unless it exposes it, and cannot hide Content-Length.
      const head = await request(url, undefined, "HEAD");
      const { size } = placeOf(head);
      if (size !== undefined) return size;
      throw networkError(url, "the server does not say how long it is (it must expose Content-Range, or answer HEAD)");
    }
    let counted = 0;
    for await (const chunk of chunksOf(url, response)) counted += chunk.length;
    return counted;
  }

  /** Every response is compared with the stamp. `If-Range` would do that too, at the cost of a preflight. */
  async #open(url: string, stamp: Stamp, span: Span): Promise<Response> {
    const response = await this.#request(url, span);
    const { start = span.start, size = stamp.size } = placeOf(response);
    const isThere = this.#isFound(url, response) && response.status !== 416 && size === stamp.size;
    // The hub's mirrors give one file various tags.
    const isSame = isThere && (this.kind === "pinned" || validatorsAgree(stamp, validatorsOf(response)) !== false);
    if (isSame && (response.status === 200 || start === span.start)) return response;
    discard(response);
    throw isSame ? networkError(url, "the server sent another range than was asked for") : changed(url);
  }

  /** Gives nothing if the server ignores the range. A response that breaks off or is short is continued. */
  async #readRange(url: string, stamp: Stamp, span: Span): Promise<Bytes | undefined> {
    const bytes = new Uint8Array(span.end - span.start);
    let done = 0;
    const advance = async () => {
      const before = done;
      const response = await this.#open(url, stamp, { start: span.start + done, end: span.end });
      if (response.status === 200) {
        discard(response);
        this.#sentWhole.add(url);
        return;
      }
      try {
        for await (const chunk of chunksOf(url, response)) {
          if (done + chunk.length > bytes.length) {
            done = before;
            throw networkError(url, "the server sent more than was asked for");
          }
          bytes.set(chunk, done);
          done += chunk.length;
        }
      } catch (error) {
        if (done === before || !hasCode(error, "network")) throw error;
      }
      if (done === before) throw networkError(url, "the server sent nothing");
    };
    while (done < bytes.length && !this.#sentWhole.has(url)) await retried(advance);
    return done === bytes.length ? bytes : undefined;
  }
}

export async function readText(url: string, response: Response): Promise<Bytes> {
  const chunks = [];
  let length = 0;
  for await (const chunk of chunksOf(url, response)) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > MAX_TEXT_BYTES) break;
  }
  return join(chunks);
}

/** The hub tags a small file as Git does, and some mirrors by its plain SHA-1. Other tags say nothing of the content. */
async function hasStatedHash({ headers }: Response, bytes: Bytes): Promise<boolean> {
  const stated = /"([0-9a-f]{40})"$/.exec(headers.get("ETag") ?? "")?.[1];
  if (!stated || !headers.has("X-Repo-Commit")) return true;
  const blob = join([new TextEncoder().encode(`blob ${bytes.length}\0`), bytes]);
  return stated === (await hash("SHA-1", blob)) || stated === (await hash("SHA-1", bytes));
}

/** `page` is the model's on the hub. */
export function denied(what: string, page = "its page"): OcellusError {
  const access = `ask for access or accept its terms at ${page}, download it with your token, and pick its folder`;
  return new OcellusError(
    "access_denied",
    `access to ${what} was denied, as it is gated, private or absent; check the spelling, or ${access}`,
  );
}
