/** Florence-2's tasks, as the menu names them. */

import type { Task } from "ocellus";

export interface TaskEntry {
  group: string;
  label: string;
  /** What to type, if the task takes a phrase. */
  phrase?: string;
  region?: true;
}

export const TASKS: Record<Task, TaskEntry> = {
  "<OD>": { group: "Find", label: "Detect objects" },
  "<DENSE_REGION_CAPTION>": { group: "Find", label: "Caption each region" },
  "<REGION_PROPOSAL>": { group: "Find", label: "Propose regions" },
  "<OPEN_VOCABULARY_DETECTION>": { group: "Find", label: "Find by name", phrase: "What to find, such as a green car" },
  "<CAPTION_TO_PHRASE_GROUNDING>": { group: "Find", label: "Locate a caption's phrases", phrase: "A caption" },
  "<REFERRING_EXPRESSION_SEGMENTATION>": { group: "Find", label: "Outline by name", phrase: "What to outline" },
  "<CAPTION>": { group: "Describe", label: "Caption" },
  "<DETAILED_CAPTION>": { group: "Describe", label: "Detailed caption" },
  "<MORE_DETAILED_CAPTION>": { group: "Describe", label: "Very detailed caption" },
  "<OCR>": { group: "Read", label: "Read the text" },
  "<OCR_WITH_REGION>": { group: "Read", label: "Read and locate the text" },
  "<REGION_TO_SEGMENTATION>": { group: "In a region", label: "Outline a region", region: true },
  "<REGION_TO_CATEGORY>": { group: "In a region", label: "Name a region", region: true },
  "<REGION_TO_DESCRIPTION>": { group: "In a region", label: "Describe a region", region: true },
  "<REGION_TO_OCR>": { group: "In a region", label: "Read a region", region: true },
};
