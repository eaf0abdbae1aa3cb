/** A task's result: boxes and masks drawn over its picture, and listed beside it. */

import type { Box, Findings, Task } from "ocellus";
import { type Attachment, preview } from "./attachment.js";
import { make, makeSvg } from "./dom.js";

interface Shape {
  kind: "box" | "mask";
  label: string;
  /** Each is a list of alternating x and y. */
  outlines: number[][];
}

/** Light enough to carry dark text, and to stand out on a photograph. */
const COLOURS = ["#35e0c2", "#ffc53d", "#ff8fb8", "#7cc4ff", "#b8f05a", "#ff9f5a", "#cdb0ff"];

const corners = ([x1, y1, x2, y2]: Box) => [x1, y1, x2, y1, x2, y2, x1, y2];

function shapesOf(result: Findings[Task], region: Box | undefined): Shape[] {
  const labelled = (kind: Shape["kind"], all: number[][][], labels: string[]) =>
    all.map((outlines, index) => ({ kind, outlines, label: labels[index] ?? "" }));
  const boxes = (all: Box[], labels: string[]) =>
    labelled(
      "box",
      all.map((box) => [corners(box)]),
      labels,
    );
  if (typeof result === "string") return region ? boxes([region], []) : [];
  if ("quad_boxes" in result)
    return labelled(
      "box",
      result.quad_boxes.map((quad) => [quad]),
      result.labels,
    );
  if ("bboxes_labels" in result) {
    return [
      ...boxes(result.bboxes, result.bboxes_labels),
      ...labelled("mask", result.polygons, result.polygons_labels),
    ];
  }
  return "bboxes" in result ? boxes(result.bboxes, result.labels) : labelled("mask", result.polygons, result.labels);
}

function bounds({ outlines }: Shape): Box {
  const along = (axis: number) => outlines.flatMap((outline) => outline.filter((_, index) => index % 2 === axis));
  return [Math.min(...along(0)), Math.min(...along(1)), Math.max(...along(0)), Math.max(...along(1))];
}

/** Shapes with the same label have the same colour. */
function colourer(shapes: Shape[]): (shape: Shape) => string {
  const keys = [...new Set(shapes.map((shape) => shape.label || shape))];
  return (shape) => COLOURS[keys.indexOf(shape.label || shape) % COLOURS.length] ?? "";
}

function tag(shape: Shape, colour: string, width: number, height: number): HTMLElement {
  const [x, y] = bounds(shape);
  const element = make("span", { className: "tag", ariaHidden: "true" }, shape.label);
  // Near the picture's right or bottom edge, it slides back in.
  element.style.setProperty("--x", `${(100 * x) / width}cqw`);
  element.style.setProperty("--y", `${(100 * y) / height}cqh`);
  element.style.background = colour;
  return element;
}

function overlay(shapes: Shape[], { naturalWidth: width, naturalHeight: height }: HTMLImageElement): HTMLElement {
  const colourOf = colourer(shapes);
  const polygons = shapes.flatMap((shape) =>
    shape.outlines.map((points) =>
      makeSvg("polygon", { class: shape.kind, points: points.join(" "), color: colourOf(shape) }),
    ),
  );
  const drawing = makeSvg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, ...polygons);
  const tags = shapes.filter(({ label }) => label).map((shape) => tag(shape, colourOf(shape), width, height));
  return make("div", { className: "overlay" }, drawing, ...tags);
}

function legend(shapes: Shape[]): HTMLElement {
  if (shapes.length === 0) return make("p", {}, "Nothing was found.");
  const colourOf = colourer(shapes);
  const items = shapes.map((shape, index) => {
    const swatch = make("span", { className: "dot" });
    swatch.style.background = colourOf(shape);
    const place = make("span", { className: "hint" }, bounds(shape).join(", "));
    return make("li", {}, swatch, `${shape.label || `Region ${index + 1}`} `, place);
  });
  return make("ul", { className: "found", ariaLabel: "What was found" }, ...items);
}

export function renderFindings(result: Findings[Task], picture: Attachment, region?: Box): HTMLElement[] {
  const shapes = shapesOf(result, region).filter(({ outlines }) => outlines.some((points) => points.length >= 2));
  const words = typeof result === "string" ? make("p", { className: "plain" }, result) : legend(shapes);
  if (shapes.length === 0) return [words];
  const image = preview(picture);
  if (image instanceof HTMLImageElement) image.onload = () => image.after(overlay(shapes, image));
  return [make("div", { className: "stage" }, image), words];
}
