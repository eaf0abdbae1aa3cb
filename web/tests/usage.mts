/** Compiled against the installed package, with the examples of docs/browser.md, and never run. */

import type { Box, Model } from "ocellus";

// What those examples take from their page.
declare global {
  const model: Model;
  const file: File;
  const output: HTMLElement;
  const stopButton: HTMLButtonElement;
}

export const boxes: Box[] = (await model.task("<OD>", file)).result.bboxes;
export const caption: string = (await model.task("<CAPTION>", file)).result;

// @ts-expect-error: a caption has no boxes
(await model.task("<CAPTION>", file)).result.bboxes;
// @ts-expect-error: there is no such task
await model.task("<DETECT>", file);
// @ts-expect-error: there is no such option
await model.generate("Hello", { max_new_token: 20 });
// @ts-expect-error: there is no such role
await model.generate([{ role: "tool", content: "" }]);
