/** Where models come from. A site's host.json may name a folder that stands in for the hub. */

const mirror = readMirror();

async function readMirror(): Promise<string | undefined> {
  try {
    const { models }: { models: string | null } = await (await fetch("host.json")).json();
    return models ? new URL(models.replace(/\/?$/, "/"), location.href).href : undefined;
  } catch {
    return undefined;
  }
}

/** A model's id from what was typed, which may be the address of its page on the hub. */
export function idFromTyped(text: string): string {
  return text.trim().replace(/^https:\/\/huggingface\.co\/([^/]+\/[^/?#]+)\/?$/, "$1");
}

/** What the package is to load for an id. */
export async function locate(id: string): Promise<string> {
  if (id.startsWith("folder:")) return id;
  if (/^(https?:)?\.{0,2}\//.test(id)) return new URL(id, location.href).href;
  return ((await mirror) ?? "") + id;
}

/** The inverse of `locate`. */
export async function idFromLocation(model: string): Promise<string> {
  const [prefix, id] = [await mirror, model.replace(/\/$/, "")];
  return prefix && id.startsWith(prefix) ? id.slice(prefix.length) : id;
}
