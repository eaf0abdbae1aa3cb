/** The models that the page offers. docs/demo.md says where their sizes come from. */

import type { Input, Model, Precision } from "ocellus";

/** How a model is asked. */
export interface Profile {
  /** A "source" model turns one text into another, and a "base" model continues one. Neither has turns. */
  kind: "chat" | "tasks" | "source" | "base";
  inputs: readonly Input[];
}

export interface Listed {
  id: string;
  name: string;
  about: string;
  bytes: number;
  /** Whether its published weights have been compared with transformers. */
  checked: boolean;
  /** The precision that is offered first. */
  quantize: Precision;
  profile: Profile;
}

export const DEFAULT_MODEL: Listed = {
  id: "HuggingFaceTB/SmolVLM-256M-Instruct",
  name: "SmolVLM 256M",
  about: "Talks about pictures. Start here.",
  bytes: 517e6,
  checked: true,
  quantize: "none",
  profile: { kind: "chat", inputs: ["text", "image"] },
};

export const CATALOG: readonly Listed[] = [
  DEFAULT_MODEL,
  {
    id: "florence-community/Florence-2-base",
    name: "Florence-2 base",
    about: "Finds and outlines objects, and reads text.",
    bytes: 463e6,
    checked: false,
    quantize: "none",
    profile: { kind: "tasks", inputs: ["text", "image"] },
  },
  {
    id: "Qwen/Qwen2-VL-2B-Instruct",
    name: "Qwen2-VL 2B",
    about: "Talks about pictures and video.",
    bytes: 4.42e9,
    checked: false,
    quantize: "q4",
    profile: { kind: "chat", inputs: ["text", "image", "video"] },
  },
  {
    id: "google/gemma-4-E2B-it",
    name: "Gemma 4 E2B",
    about: "Talks about pictures, video and sound.",
    bytes: 10.28e9,
    checked: false,
    quantize: "q4",
    profile: { kind: "chat", inputs: ["text", "image", "video", "audio"] },
  },
  {
    id: "HuggingFaceTB/SmolLM2-135M-Instruct",
    name: "SmolLM2 135M",
    about: "Chats in text. The smallest download.",
    bytes: 271e6,
    checked: true,
    quantize: "none",
    profile: { kind: "chat", inputs: ["text"] },
  },
  {
    id: "facebook/bart-large-cnn",
    name: "BART large CNN",
    about: "Summarises an article.",
    bytes: 1.63e9,
    checked: true,
    quantize: "none",
    profile: { kind: "source", inputs: ["text"] },
  },
];

export function listed(id: string): Listed | undefined {
  return CATALOG.find((entry) => entry.id === id);
}

export function nameOf(id: string): string {
  return (
    listed(id)?.name ??
    id
      .replace(/^folder:/, "")
      .split("/")
      .findLast(Boolean) ??
    id
  );
}

export function profileOf({ family, inputs, tasks, converses }: Model): Profile {
  if (tasks.length > 0) return { kind: "tasks", inputs };
  if (family === "bart") return { kind: "source", inputs };
  return { kind: converses ? "chat" : "base", inputs };
}
