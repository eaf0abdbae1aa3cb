/** From OpenAI-shaped messages to those of the wasm module, whose parts index a list of media. */

import { isRecord, shown } from "./arguments.js";
import { OcellusError } from "./error.js";
import { takeAudio } from "./media/audio.js";
import { fromBase64 } from "./media/file.js";
import { takeImage } from "./media/image.js";
import { inOrder, type Taken } from "./media/turn.js";
import { takeVideo } from "./media/video.js";
import type { Request, RequestPart } from "./protocol.js";
import type { Limits } from "./types.js";

type Message = Request["messages"][number];

const ROLES = new Map<unknown, Message["role"]>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["assistant", "assistant"],
]);

function invalid(where: string, value: unknown, remedy: string): OcellusError {
  return new OcellusError("invalid_request", `${where} is ${shown(value)}; ${remedy}`);
}

/** Checks the messages and takes their media as they are now. `signal` ends the downloads that this starts. */
export function takeMessages(prompt: unknown, signal: AbortSignal, limits: Limits): Taken<Message[]> {
  const messages = typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt;
  if (!Array.isArray(messages)) throw invalid("messages", prompt, "give a list of { role, content }, or a string");
  checkMediaCount(messages, limits.media_count);
  return inOrder(Array.from(messages, (message, index) => takeMessage(message, `messages[${index}]`, signal, limits)));
}

/** Taking a part already starts its download, or copies its pixels. */
function checkMediaCount(messages: unknown[], limit: number): void {
  const parts = messages.flatMap((it): unknown[] => (isRecord(it) && Array.isArray(it.content) ? it.content : []));
  const count = parts.filter((part) => isRecord(part) && part.type !== "text").length;
  if (count <= limit) return;
  const found = `the request has ${count} images, recordings and videos, over the limit media_count of ${limit}`;
  throw new OcellusError("limit_exceeded", `${found}; raise it with the option limits of load`);
}

function takeMessage(message: unknown, where: string, signal: AbortSignal, limits: Limits): Taken<Message> {
  if (!isRecord(message)) throw invalid(where, message, "give an object with role and content");
  const role = ROLES.get(message.role);
  if (!role) throw invalid(`${where}.role`, message.role, `use one of ${[...ROLES.keys()].join(", ")}`);
  const parts = typeof message.content === "string" ? [{ type: "text", text: message.content }] : message.content;
  if (!Array.isArray(parts)) throw invalid(`${where}.content`, parts, "give a string or a list of parts");
  const take = (part: unknown, index: number) => takePart(part, `${where}.content[${index}]`, signal, limits);
  const content = inOrder(Array.from(parts, take));
  return async (turn) => ({ role, content: await content(turn) });
}

function takePart(part: unknown, where: string, signal: AbortSignal, limits: Limits): Taken<RequestPart> {
  if (!isRecord(part)) throw invalid(where, part, 'give a part such as { type: "image", image }');
  const { type } = part;
  const [value, origin] = [part[String(type)], { where: `${where}.${String(type)}`, signal }];
  const number = (name: string, isWhole: boolean) => {
    const given = part[name] ?? undefined;
    const isValid = isWhole ? Number.isInteger(given) : Number.isFinite(given);
    if (given === undefined || isValid) return given as number | undefined;
    throw invalid(`${where}.${name}`, given, isWhole ? "give a whole number" : "give a number");
  };
  // A misspelt setting would otherwise be left at its default.
  const allowOnly = (...names: string[]) => {
    const stray = Object.keys(part).find((key) => part[key] != null && !["type", type, ...names].includes(key));
    if (stray === undefined) return;
    throw new OcellusError("invalid_request", `${where} has the key ${shown(stray)}; it takes ${names.join(" and ")}`);
  };
  const url = isRecord(value) ? value.url : value;

  switch (type) {
    case "text":
      if (typeof value !== "string") throw invalid(origin.where, value, "give a string");
      // Cutting a string can split a surrogate pair, which UTF-8 cannot hold.
      return async () => ({ type, text: value.toWellFormed() });
    case "image":
    case "image_url": {
      const image = takeImage(type === "image" ? value : url, origin, limits);
      return async (turn) => ({ type: "image", index: await image(turn) });
    }
    case "audio": {
      allowOnly("sample_rate", "channels");
      const layout = { sample_rate: number("sample_rate", true), channels: number("channels", true) };
      return takeAudio(value, layout, origin, limits);
    }
    case "input_audio": {
      const data = isRecord(value) ? value.data : undefined;
      if (typeof data !== "string") throw invalid(`${origin.where}.data`, data, "give a file in base64");
      return takeAudio(fromBase64(data, origin), {}, origin, limits);
    }
    case "video":
      allowOnly("fps");
      return takeVideo(value, number("fps", false), origin, limits);
    case "video_url":
      return takeVideo(url, undefined, origin, limits);
    default:
      throw invalid(`${where}.type`, type, "use text, image, audio, video, image_url, input_audio or video_url");
  }
}
