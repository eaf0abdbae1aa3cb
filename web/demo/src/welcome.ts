/** The empty page: examples that suit the chosen model, or what to do without WebGPU. */

import type { Task } from "ocellus";
import { showAlert } from "./activity.js";
import { compose, focusComposer } from "./composer.js";
import { button, byId, icon, make } from "./dom.js";
import { messageOf } from "./format.js";
import type { Question } from "./question.js";
import { choice, profile, support } from "./session.js";
import { follow } from "./watched.js";

interface Example {
  label: string;
  /** By default, the label. */
  text?: string;
  task?: Task;
}

const ARTICLE =
  "An ocellus is a simple eye. Bees, wasps and dragonflies have three of them on top of the head, between their two " +
  "compound eyes. Each has a single lens, which forms only a blurred image. What ocelli lack in detail they make up " +
  "in speed: they respond to changes of light faster than compound eyes do, and help a flying insect to keep level " +
  "with the horizon. The same word names the eye-like spots on the wings of butterflies and the train of a peacock, " +
  "which startle predators or attract mates.";

const EXAMPLES: Record<"image" | "text" | "tasks" | "source", Example[]> = {
  image: [
    { label: "What is in this picture?" },
    { label: "What colour are its eyes?" },
    { label: "Describe this picture in detail." },
  ],
  text: [
    { label: "What is the capital of France?" },
    { label: "Give me three tips for sleeping well." },
    { label: "Write a Python function that reverses a string." },
  ],
  tasks: [
    { label: "Detect the objects", text: "", task: "<OD>" },
    { label: "Find the eyes", text: "eye", task: "<OPEN_VOCABULARY_DETECTION>" },
    { label: "Outline the nose", text: "the cat's nose", task: "<REFERRING_EXPRESSION_SEGMENTATION>" },
  ],
  source: [{ label: "Summarise a paragraph about simple eyes", text: ARTICLE }],
};

const ui = {
  examples: byId("examples", HTMLElement),
  picture: byId("example-picture", HTMLImageElement),
  list: byId("example-list", HTMLElement),
  unsupported: byId("unsupported", HTMLElement),
  reason: byId("unsupported-reason", HTMLElement),
};

async function questionOf({ label, text = label, task }: Example): Promise<Question> {
  if (ui.picture.hidden) return { text, attachments: [] };
  const response = await fetch(ui.picture.src);
  if (!response.ok) throw new Error(`its server answered ${response.status}`);
  const file = new File([await response.blob()], "cat.png", { type: "image/png" });
  return { text, task, attachments: [{ kind: "image", file }] };
}

export function setUpWelcome(ask: (question: Question) => boolean): void {
  const run = async (example: Example) => {
    try {
      const question = await questionOf(example);
      if (!ask(question)) return;
      if (question.task) compose(question);
      focusComposer();
    } catch (error) {
      showAlert(`The example's picture could not be fetched: ${messageOf(error)}`);
    }
  };
  const entry = (example: Example) => {
    const element = button("example", () => run(example), make("span", {}, example.label), icon("next"));
    return Object.assign(element, { disabled: !support.value });
  };
  follow([choice, support], () => {
    const { kind, inputs } = profile();
    ui.picture.hidden = !inputs.includes("image");
    const chat = ui.picture.hidden ? "text" : "image";
    ui.list.replaceChildren(...EXAMPLES[kind === "chat" || kind === "base" ? chat : kind].map(entry));
    const reason = support.value?.supported === false ? support.value.reason : "";
    ui.examples.hidden = Boolean(reason);
    ui.unsupported.hidden = !reason;
    ui.reason.textContent = reason;
  });
}
