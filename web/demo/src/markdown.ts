/** Markdown as DOM nodes. HTML stays text, an image stays its source, and a link leads only to the web or to mail. */

import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type Child, make } from "./dom.js";

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" };

function decoded(text: string): string {
  return text.replace(/&(?:(amp|lt|gt|quot|apos|nbsp)|#(\d{1,7}|x[\da-f]{1,6}));/gi, (whole, name, number) => {
    if (name) return ENTITIES[name] ?? whole;
    const code = Number(`0${number}`);
    return code > 0 && code <= 0x10ffff ? String.fromCodePoint(code) : whole;
  });
}

function link({ href, tokens, raw }: Tokens.Link): Child {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return raw;
  const address = decoded(href);
  return make("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, ...nodes(tokens));
}

function list({ ordered, start, items }: Tokens.List): HTMLElement {
  const children = items.map(({ tokens }) => make("li", {}, ...nodes(tokens)));
  return ordered ? make("ol", { start: Number(start) }, ...children) : make("ul", {}, ...children);
}

function table({ header, rows }: Tokens.Table): HTMLElement {
  const row = (tag: "th" | "td", cells: Tokens.TableCell[]) =>
    make("tr", {}, ...cells.map(({ tokens, align }) => make(tag, { className: align ?? "" }, ...nodes(tokens))));
  const body = make("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return make(
    "div",
    { className: "table", tabIndex: 0 },
    make("table", {}, make("thead", {}, row("th", header)), body),
  );
}

export function codeBlock(text: string): HTMLElement {
  return make("pre", {}, make("code", {}, text));
}

function node(token: MarkedToken): Child | Child[] {
  switch (token.type) {
    case "paragraph":
      return make("p", {}, ...nodes(token.tokens));
    case "heading":
      // Whatever its depth, it ranks below the page's own headings.
      return make("h3", { className: `depth-${token.depth}` }, ...nodes(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return make(token.type, {}, ...nodes(token.tokens));
    case "br":
    case "hr":
      return make(token.type);
    case "code":
      return codeBlock(token.text);
    case "codespan":
      return make("code", {}, token.text);
    case "list":
      return list(token);
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token);
    case "link":
      return link(token);
    case "text":
      return token.tokens ? nodes(token.tokens) : decoded(token.raw);
    case "escape":
      return token.text;
    case "html":
      return token.block ? make("p", { className: "plain" }, token.raw.trimEnd()) : token.raw;
    case "space":
    case "def":
      return [];
    default:
      return token.raw;
  }
}

function nodes(tokens: Token[]): Child[] {
  return tokens.flatMap((token) => node(token as MarkedToken));
}

export function renderMarkdown(text: string): Child[] {
  try {
    return nodes(Lexer.lex(text, { gfm: true, breaks: true }));
  } catch {
    // A model that repeats itself can nest quotes or lists deeper than the stack.
    return [make("p", { className: "plain" }, text)];
  }
}
