/** A value that parts of the page follow. */

export class Watched<T> {
  #value: T;
  readonly #watchers: (() => void)[] = [];

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set value(value: T) {
    this.#value = value;
    for (const watcher of this.#watchers) watcher();
  }

  onChange(watcher: () => void): void {
    this.#watchers.push(watcher);
  }
}

/** Calls `show` now, and whenever one of the values changes. */
export function follow(values: Pick<Watched<unknown>, "onChange">[], show: () => void): void {
  for (const value of values) value.onChange(show);
  show();
}
