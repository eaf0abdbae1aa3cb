/** Small preferences that outlive a visit, where the browser allows it. */

const keyOf = (name: string) => `ocellus-demo/v1/${name}`;

export function recall<T>(name: string): T | undefined {
  try {
    return JSON.parse(localStorage.getItem(keyOf(name)) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

export function remember(name: string, value: unknown): void {
  try {
    localStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {
    // Without storage the next visit starts from the defaults.
  }
}
