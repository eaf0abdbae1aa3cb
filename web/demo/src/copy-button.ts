/** A button that copies a text, and says whether it could. */

import { button, icon } from "./dom.js";

const SHOWN_MS = 2000;

export function copyButton(className: string, label: string, text: () => string): HTMLButtonElement {
  const element = button(className, copy, icon("copy"), label);
  element.ariaLive = "polite";

  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text());
      element.replaceChildren(icon("check"), "Copied");
    } catch {
      element.replaceChildren(icon("close"), "The browser refused");
    }
    setTimeout(() => element.replaceChildren(icon("copy"), label), SHOWN_MS);
  }
  return element;
}
