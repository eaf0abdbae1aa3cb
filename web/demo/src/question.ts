/** What the visitor asks, and whether the chosen model can take it. */

import type { Box, Task } from "ocellus";
import type { Attachment } from "./attachment.js";
import { CATALOG, nameOf } from "./catalog.js";
import { INPUTS } from "./format.js";
import { choice, profile } from "./session.js";
import { TASKS } from "./tasks.js";

export interface Question {
  text: string;
  attachments: readonly Attachment[];
  task?: Task;
  region?: Box;
}

export function inputRefusal(attachments: readonly Pick<Attachment, "kind">[]): string | undefined {
  const kind = attachments.find(({ kind }) => !profile().inputs.includes(kind))?.kind;
  if (!kind) return undefined;
  const able = CATALOG.find((entry) => entry.profile.inputs.includes(kind));
  return `${nameOf(choice.value.id)} takes no ${INPUTS[kind]}. Choose a model that does, such as ${able?.name}.`;
}

function taskRefusal(task: Task, { text, attachments, region }: Question): string | undefined {
  if (attachments.length !== 1) return attachments.length ? "A task takes one picture." : "Add a picture first.";
  if (TASKS[task].phrase && !text) return "Type what to look for first.";
  if (TASKS[task].region && !region) return "Drag over the picture to choose a region first.";
  return undefined;
}

/** Why the chosen model cannot be asked this, if it cannot. */
export function refusal(question: Question): string | undefined {
  const { task, attachments } = question;
  const name = nameOf(choice.value.id);
  if (profile().kind === "tasks" && !task) return `${name} does not chat. Choose one of its tasks from the menu.`;
  if (profile().kind !== "tasks" && task) return `That is a task for Florence-2, which ${name} cannot do.`;
  return inputRefusal(attachments) ?? (task && taskRefusal(task, question));
}
