/** What the stand-in is given to say. */

export const MARKDOWN = `## A tabby cat

It has **green eyes**, a *pink* nose and \`whiskers\`. See [the breed](https://example.com/tabby?a=1&amp;b=2).

1. Stripes &amp; spots
2. A white chin

| Part | Colour |
|---|--:|
| Eyes | green |

\`\`\`python
print("<meow>")
\`\`\`

> Alert and ~~asleep~~ curious.`;

const alternative = (token, chance, token_id) => ({
  token_id,
  token,
  bytes: [...Buffer.from(token)],
  logprob: Math.log(chance),
});

function step(token, chance, rival) {
  const chosen = alternative(token, chance, 1);
  const top = [chosen, alternative(rival, (1 - chance) / 2, 2)].sort((one, next) => next.logprob - one.logprob);
  return { ...chosen, top };
}

/** The last two tokens are the halves of one character. */
export const LOGPROBS = [
  step("A", 0.9, "The"),
  step(" cat", 0.6, " kitten"),
  step(" in", 0.3, " with"),
  step(" a caf", 0.1, " a box"),
  { ...step("\ufffd", 0.95, "e"), bytes: [0xc3] },
  { ...step("\ufffd", 0.99, "s"), bytes: [0xa9] },
];

export const FOUND = {
  bboxes: [
    [134, 85, 210, 148],
    [294, 108, 344, 166],
  ],
  bboxes_labels: ["eye", "eye"],
  polygons: [[[232, 230, 262, 226, 293, 233, 276, 252, 258, 268, 248, 246]]],
  polygons_labels: ["nose"],
};

const entry = { kind: "model", commit: null, quantize: "none", whole: true, inputs: null };

export const STORED = [
  {
    ...entry,
    id: "a",
    model: "HuggingFaceTB/SmolVLM-256M-Instruct",
    bytes: 517e6,
    commit: "7e3e67edbbed1bf9888184d9df",
  },
  { ...entry, id: "b", model: "folder:my-tune", bytes: 1.3e9, quantize: "q4", whole: false },
];
