/** Florence-2's tasks and their results. Places are in pixels of the upright image. */

import type { Findings } from "./generated.js";

export type Box = [x1: number, y1: number, x2: number, y2: number];

/** Four corners, in order around the shape. */
export type Quad = [x1: number, y1: number, x2: number, y2: number, x3: number, y3: number, x4: number, y4: number];

/** The outlines of one object. Each is a list of alternating x and y. */
export type Polygons = number[][];

export interface Boxes {
  bboxes: Box[];
  labels: string[];
}

export interface Quads {
  quad_boxes: Quad[];
  labels: string[];
}

export interface Masks {
  polygons: Polygons[];
  labels: string[];
}

export interface BoxesOrMasks {
  bboxes: Box[];
  bboxes_labels: string[];
  polygons: Polygons[];
  polygons_labels: string[];
}

export type Task = keyof Findings;

/** Has one key: the task that was asked. */
export type Parsed = Partial<Findings>;
