/** From what a user names or picks to where its files are. */

import { OcellusError } from "../error.js";
import { Folder, type PickedFiles } from "./folder.js";
import { HubModel } from "./hub.js";
import type { Origin } from "./origin.js";
import { Server } from "./server.js";

/** A `ModelLocation` as it reaches the worker. */
export type Wanted = string | FileSystemDirectoryHandle | PickedFiles;

export interface Place {
  /** What messages and the store call it. */
  readonly name: string;
  /** Whether it is at hand, so that there is no reason to prefer an older copy. */
  readonly isPicked?: boolean;
  /** The commit that it is at now, if it has commits. */
  commit(): Promise<string | null>;
  at(commit: string | null): Origin;
}

const noCommit = async () => null;

export function locate(wanted: Wanted, hub?: string): Place {
  // `fetch` refuses such a URL, and its message would show the secret.
  if ([wanted, hub].some((url) => typeof url === "string" && /^https?:\/\/[^/]*@/.test(url))) {
    throw new OcellusError("invalid_name", "a URL cannot hold a password or a token; download the model and pick it");
  }
  if (wanted instanceof Map ? wanted.size > 0 : isDirectory(wanted)) {
    const folder = new Folder(wanted as Exclude<Wanted, string>);
    return { name: `folder:${folder.name}`, isPicked: true, commit: noCommit, at: () => folder };
  }
  if (typeof wanted === "string") {
    if (wanted.startsWith("folder:")) return unpicked(wanted);
    const name = wanted.replace(/\/+$/, "");
    if (/^https?:\/\//.test(wanted)) return { name, commit: noCommit, at: () => new Server(name, "plain") };
    const model = HubModel.parse(wanted, hub);
    if (model) return model;
  }
  const what = typeof wanted === "string" ? JSON.stringify(wanted) : "that";
  const remedy = "give a hub id of the form owner/name, the URL of a folder, or a picked folder with files";
  throw new OcellusError("invalid_name", `${what} is not a valid model; ${remedy}`);
}

function isDirectory(wanted: unknown): boolean {
  return "FileSystemDirectoryHandle" in globalThis && wanted instanceof FileSystemDirectoryHandle;
}

/** A folder that was picked on an earlier visit, of which there is only what was stored. */
function unpicked(name: string): Place {
  const refuse = async () => {
    throw new OcellusError("not_cached", `${name} is not stored with all that this load needs; pick the folder again`);
  };
  return { name, commit: refuse, at: () => ({ isLocal: false, describe: refuse, read: refuse }) };
}
