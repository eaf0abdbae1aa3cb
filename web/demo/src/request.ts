/** Turns a question, the turns before it and the settings into a call of the model. */

import type { Answer, AnswerOptions, Findings, Message, Model, Part, Task } from "ocellus";
import type { Attachment } from "./attachment.js";
import { type Question, refusal } from "./question.js";
import { profile } from "./session.js";
import type { Settings } from "./settings.js";

/** A task's answer has a `result`. */
export type Reply = Answer & { result?: Findings[Task] };

export interface Exchange {
  readonly question: Question;
  /** What the model said, without its thought. Empty if it failed, or was stopped before it began. */
  readonly said: string;
}

const SPLITTING_FAMILIES = ["idefics3", "phi3_v", "phi4mm", "phi4_multimodal"];

function part({ kind, file }: Attachment): Part {
  if (kind === "image") return { type: "image", image: file };
  return kind === "audio" ? { type: "audio", audio: file } : { type: "video", video: file };
}

function userMessage({ attachments, text }: Question): Message {
  const content = attachments.map(part);
  if (text) content.push({ type: "text", text });
  return { role: "user", content };
}

/** Leaves out the turns that have no answer, and those that were put to a model of other abilities. */
function usable(earlier: readonly Exchange[]): Exchange[] {
  return profile().kind === "chat" ? earlier.filter(({ question, said }) => said && !refusal(question)) : [];
}

/** A recording that needs windows would be refused whole, so only what was said about it goes with later turns. */
function withoutSound({ question, said }: Exchange): Exchange {
  const attachments = question.attachments.filter(({ kind }) => kind !== "audio");
  return { said, question: { ...question, attachments, text: question.text || "(a recording)" } };
}

export function request(
  model: Model,
  question: Question,
  earlier: readonly Exchange[],
  settings: Settings,
  controls: Pick<AnswerOptions, "signal" | "onEvent">,
): Promise<Reply> {
  const { task, text, region, attachments } = question;
  if (task && attachments[0]) {
    const input = { ...(text && { text }), ...(region && { region }) };
    return model.task(task, attachments[0].file, { ...settings.general, ...input, ...controls });
  }
  // A recording that is cut into windows must be the request's only one.
  const isWindowed = settings.audio.audio_window && attachments.some(({ kind }) => kind === "audio");
  const history = (isWindowed ? [] : usable(earlier)).map((turn) => {
    const hasSound = turn.question.attachments.some(({ kind }) => kind === "audio");
    return settings.audio.audio_window && hasSound ? withoutSound(turn) : turn;
  });
  const messages = history.flatMap(({ question, said }): Message[] => [
    userMessage(question),
    { role: "assistant", content: said },
  ]);
  if (settings.system && profile().kind === "chat") messages.unshift({ role: "system", content: settings.system });
  const media = [...history.flatMap((turn) => turn.question.attachments), ...attachments];
  return model.generate([...messages, userMessage(question)], {
    ...settings.general,
    ...settings.chat,
    ...(media.some(({ kind }) => kind !== "audio") && settings.visual),
    ...(media.length > 0 && SPLITTING_FAMILIES.includes(model.family) && settings.splitting),
    ...(isWindowed && settings.audio),
    ...controls,
  });
}
