/** Choosing a region of the picture, by dragging or by typing its edges. */

import type { Box } from "ocellus";
import { type Attachment, preview, releasePreviews } from "./attachment.js";
import { byId, make } from "./dom.js";

const ui = {
  region: byId("region", HTMLFieldSetElement),
  stage: byId("region-stage", HTMLElement),
  edges: Array.from(byId("region-edges", HTMLElement).querySelectorAll("input")),
  outline: make("div", { className: "selection", hidden: true }),
};

let shown: Attachment | undefined;

const picture = () => ui.stage.querySelector("img");

function ordered([x1, y1, x2, y2]: Box): Box {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

/** In pixels of the upright picture. Undefined until it has an area. */
export function chosenRegion(): Box | undefined {
  const box = ordered(ui.edges.map((edge) => edge.valueAsNumber) as Box);
  return box[2] > box[0] && box[3] > box[1] ? box : undefined;
}

function drawOutline(): void {
  const [box, image] = [chosenRegion(), picture()];
  ui.outline.hidden = !box || !image;
  if (!box || !image) return;
  const [x1, y1, x2, y2] = box;
  const { naturalWidth: width, naturalHeight: height } = image;
  const insets = [y1 / height, 1 - x2 / width, 1 - y2 / height, x1 / width];
  ui.outline.style.inset = insets.map((share) => `${100 * share}%`).join(" ");
}

function setRegion(box: Box | undefined): void {
  for (const [index, edge] of ui.edges.entries()) edge.value = String(box?.[index] ?? "");
  drawOutline();
}

function pixelAt({ clientX, clientY }: PointerEvent, image: HTMLImageElement): [number, number] {
  const { left, top, width, height } = image.getBoundingClientRect();
  const scale = (share: number, length: number) => Math.round(Math.min(Math.max(share, 0), 1) * length);
  return [scale((clientX - left) / width, image.naturalWidth), scale((clientY - top) / height, image.naturalHeight)];
}

function drag(press: PointerEvent): void {
  const image = picture();
  if (!image || press.button !== 0) return;
  press.preventDefault();
  const start = pixelAt(press, image);
  ui.stage.setPointerCapture(press.pointerId);
  ui.stage.onpointermove = (move) => setRegion(ordered([...start, ...pixelAt(move, image)]));
  ui.stage.onlostpointercapture = () => {
    ui.stage.onpointermove = null;
  };
}

/** Hides the picker if there is no picture. The region stays for as long as the picture does. */
export function showRegionPicker(attachment: Attachment | undefined): void {
  ui.region.hidden = !attachment;
  if (!attachment || attachment === shown) return;
  shown = attachment;
  releasePreviews(ui.stage);
  ui.stage.replaceChildren(preview(attachment), ui.outline);
  setRegion(undefined);
}

export function setUpRegion(): void {
  ui.stage.addEventListener("pointerdown", drag);
  ui.region.addEventListener("input", drawOutline);
}
