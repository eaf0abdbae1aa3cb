/** A model and its settings as a page gives them, in the form that its worker takes. */

import { absoluteUrl, copyOfSettings, is, shown } from "./arguments.js";
import { OcellusError } from "./error.js";
import type { Wanted } from "./store/place.js";
import type { Job } from "./store/session.js";
import type { LoadSettings, ModelLocation } from "./types.js";

export function jobOf(model: ModelLocation, { adapter, ...options }: LoadSettings): Job {
  return {
    model: wanted(model),
    adapter: adapter == null ? undefined : wanted(adapter),
    options: copyOfSettings(options),
  };
}

function wanted(location: unknown): Wanted {
  if (typeof location === "string") return /^\.{0,2}\/(?!\/)/.test(location) ? absoluteUrl(location) : location;
  if (is(location, "URL")) return location.href;
  if (is(location, "FileSystemDirectoryHandle")) return location;
  if (is(location, "FileList") || Array.isArray(location)) {
    const files = [...location].filter((file) => is(file, "File"));
    // Files that were picked one by one have no folder, and are given one.
    return new Map(files.map((file) => [file.webkitRelativePath || `files/${file.name}`, file]));
  }
  const remedy = "give a hub id of the form owner/name, the URL of a folder, or a picked folder";
  throw new OcellusError("invalid_name", `${shown(location)} is not a valid model; ${remedy}`);
}
