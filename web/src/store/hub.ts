/** Hub ids, and the commits that they name. */

import { OcellusError } from "../error.js";
import { discard, request, requestFile, retried } from "./http.js";
import { denied, readText, Server } from "./server.js";

const HUB = "https://huggingface.co";
const COMMIT = /^[0-9a-f]{40}$/;
const PART = /^\w([\w.-]{0,94}\w)?$/;

export class HubModel {
  private constructor(
    private readonly hub: string,
    private readonly id: string,
    private readonly revision: string,
  ) {}

  /** Reads `owner/name` or `owner/name@revision`. */
  static parse(model: string, hub = HUB): HubModel | undefined {
    const [, id = "", revision = "main"] = /^([^@]*)(?:@(.*))?$/.exec(model) ?? [];
    const parts = id.split("/");
    const isId = parts.length === 2 && parts.every((part) => PART.test(part) && !/--|\.\./.test(part));
    const isRevision = revision.split("/").every((part) => /[^. ]/.test(part)) && revision.isWellFormed();
    return isId && isRevision ? new HubModel(hub.replace(/\/+$/, ""), id, revision) : undefined;
  }

  get name(): string {
    return this.revision === "main" ? this.id : `${this.id}@${this.revision}`;
  }

  /** The commit that the revision names now. Null from a mirror that does not say. */
  async commit(): Promise<string | null> {
    if (COMMIT.test(this.revision)) return this.revision;
    // A browser shows no header of a redirect, which is where the hub gives a large file's commit.
    const url = `${this.hub}/api/models/${this.id}/revision/${encodeURIComponent(this.revision)}`;
    const info = await request(url)
      .then(async (response) => JSON.parse(new TextDecoder().decode(await readText(url, response))))
      .catch(() => undefined);
    if (COMMIT.test(info?.sha)) return info.sha;

    const response = await retried(() => requestFile(`${this.#folder(this.revision)}/config.json`));
    discard(response);
    const code = response.headers.get("X-Error-Code");
    if (code === "RepoNotFound") {
      const remedy = "check the spelling, or if it is private download it and pick its folder";
      throw new OcellusError("model_not_found", `${this.id} is not a model on the hub; ${remedy}`);
    }
    if (response.status === 401 || response.status === 403) throw denied(this.name, this.#page);
    if (code === "RevisionNotFound") {
      const remedy = "name one of its branches, tags or commits";
      throw new OcellusError("revision_not_found", `${this.id} has no revision "${this.revision}"; ${remedy}`);
    }
    return COMMIT.exec(response.headers.get("X-Repo-Commit") ?? "")?.[0] ?? null;
  }

  at(commit: string | null): Server {
    return new Server(this.#folder(commit ?? this.revision), commit ? "pinned" : "hub", this.#page);
  }

  /** Terms are accepted there even when the files come from a mirror. */
  get #page(): string {
    return `${HUB}/${this.id}`;
  }

  #folder(revision: string): string {
    return `${this.hub}/${this.id}/resolve/${encodeURIComponent(revision)}`;
  }
}
