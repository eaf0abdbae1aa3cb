/** Checks of what a caller passes, who may have no types. */

import { messageOf, OcellusError } from "./error.js";

type Globals = typeof globalThis;
type Instance<Name extends keyof Globals> = Globals[Name] extends { prototype: infer T } ? T : never;

function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** Unlike `instanceof`, it works where the class does not exist, and on objects of another frame. */
export function is<Name extends keyof Globals>(value: unknown, ...names: Name[]): value is Instance<Name> {
  return names.includes(classOf(value) as Name);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return classOf(value) === "Object";
}

/** A value as an error message names it. */
export function shown(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 200 ? `${value.slice(0, 200)}…` : value);
  if (Object(value) !== value) return String(value);
  return `${/^[AEIO]/.test(classOf(value)) ? "an" : "a"} ${classOf(value)}`;
}

export function optionsOf<T extends object>(options: T | undefined): Partial<T> {
  if (options == null || isRecord(options)) return options ?? {};
  throw new OcellusError("invalid_option", `the options are ${shown(options)}; give an object`);
}

export function signalOf(signal: unknown): AbortSignal | undefined {
  if (signal == null || is(signal, "AbortSignal")) return signal ?? undefined;
  throw new OcellusError("invalid_option", `signal is ${shown(signal)}; give the signal of an AbortController`);
}

/** What the callback throws goes to the page's error handlers, and does not end the work. */
export function callbackOf<T>(callback: ((value: T) => void) | undefined, name: string): typeof callback {
  if (callback == null) return undefined;
  if (typeof callback !== "function") {
    throw new OcellusError("invalid_option", `${name} is ${shown(callback)}; give a function`);
  }
  return (value) => {
    try {
      callback(value);
    } catch (error) {
      reportError(error);
    }
  };
}

/** A copy that a worker can be sent. `structuredClone` would refuse the proxies of reactive frameworks. */
export function copyOfSettings<T extends object>(settings: T): T {
  const exact = (key: string, value: unknown) => {
    if (typeof value === "function") throw new Error(`there is no callback named ${key}`);
    // JSON would make it null, which reads as "not given".
    return typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
  };
  try {
    return JSON.parse(JSON.stringify(settings, exact));
  } catch (error) {
    throw new OcellusError("invalid_option", `the options are invalid: ${messageOf(error)}; give plain data`);
  }
}

/** Resolves a URL as a link on the page would be. */
export function absoluteUrl(url: string): string {
  return new URL(url, globalThis.document?.baseURI ?? location.href).href;
}
