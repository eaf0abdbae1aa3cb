/** Florence-2's tasks and their results. Places are in pixels of the upright image. */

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

/** What each task gives. */
export interface Findings {
  "<CAPTION>": string;
  "<DETAILED_CAPTION>": string;
  "<MORE_DETAILED_CAPTION>": string;
  "<OD>": Boxes;
  "<DENSE_REGION_CAPTION>": Boxes;
  "<REGION_PROPOSAL>": Boxes;
  "<CAPTION_TO_PHRASE_GROUNDING>": Boxes;
  "<OPEN_VOCABULARY_DETECTION>": BoxesOrMasks;
  "<REFERRING_EXPRESSION_SEGMENTATION>": Masks;
  "<REGION_TO_SEGMENTATION>": Masks;
  "<REGION_TO_CATEGORY>": string;
  "<REGION_TO_DESCRIPTION>": string;
  "<REGION_TO_OCR>": string;
  "<OCR>": string;
  "<OCR_WITH_REGION>": Quads;
}

export type Task = keyof Findings;

/** Has one key: the task that was asked. */
export type Parsed = Partial<Findings>;
