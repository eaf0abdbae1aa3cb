/** Generation controls: recorded answers, structured output, config files, refusals and cancelling. */

import assert from "node:assert/strict";
import { assertAnswers, assertRefused, checkpointTests, generate, modelTest } from "./calls.js";
import { CONTROLS, chosen, named, requestFor } from "./cases.js";

const BEAMS = named(CONTROLS, "beams-repetition");

/** One of each kind of search, rule and ending. */
const EVERYDAY = [
  "beams-5-return-3",
  "beams-stop-words",
  "beams-choices",
  "repetition-image",
  "presence-and-frequency",
  "ngrams",
  "bad-words",
  "bias",
  "forced-eos",
  "stop-word-across-tokens",
  "choices-multi-byte",
  "lookup-with-penalty",
  "max-pixels",
];

function withOptions(options, config) {
  return { messages: requestFor(BEAMS).messages, options: { ...options, config } };
}

checkpointTests("controls", chosen(CONTROLS, EVERYDAY));

modelTest("controls: a regex and a JSON schema", BEAMS, async (page) => {
  const json_schema = {
    $defs: { colour: { enum: ["red", "grün"] } },
    type: "object",
    properties: { colour: { $ref: "#/$defs/colour" } },
    required: ["colour"],
    additionalProperties: false,
  };
  const regex = "[0-9]{2}-[а-я]{2}🐈";
  for (const search of [{ temperature: 1.5, seed: 1 }, { num_beams: 2 }]) {
    const textUnder = async (constraint) => {
      const { answer } = await generate(page, withOptions({ max_new_tokens: 100, ...search, ...constraint }));
      assert.equal(answer.finish_reason, "stop", answer.text);
      return answer.text;
    };
    assert.match(await textUnder({ regex }), new RegExp(`^${regex}$`, "u"));
    assert.match(JSON.stringify(JSON.parse(await textUnder({ json_schema }))), /^\{"colour":"(red|grün)"\}$/);
  }
});

modelTest("controls: the deepest patterns that are accepted fit the stack", BEAMS, async (page) => {
  const link = (at) => ({ type: "array", items: { $ref: `#/$defs/${at + 1}` } });
  const alias = (at) => ({ $ref: `#/$defs/${at + 1}`, type: "array" });
  const chain = (length, make) => ({ $defs: [...Array.from({ length }, (_, at) => make(at)), {}], $ref: "#/$defs/0" });
  const regex = `${"(".repeat(40)}a${")*b".repeat(40)}`;
  for (const pattern of [{ json_schema: chain(60, link) }, { json_schema: chain(120, alias) }, { regex }]) {
    const { answer } = await generate(page, withOptions({ max_new_tokens: 1, ...pattern }));
    assert.equal(answer.token_ids.length, 1);
  }
});

modelTest("controls: a config file lies under the options", BEAMS, async (page) => {
  const { num_beams, repetition_penalty, ...options } = requestFor(BEAMS).options;
  const settings = { num_beams, repetition_penalty, max_length: 1024 };
  const transformers = { ...settings, max_new_tokens: 2, use_cache: true };
  const genai = { model: { type: "llama", decoder: { hidden_size: 42 } }, search: settings };
  for (const config of [transformers, genai]) await assertAnswers(page, BEAMS, withOptions(options, config));
});

modelTest("error: a refused control, after which the model still answers", BEAMS, async (page) => {
  const refused = [
    ["invalid_option", withOptions({ num_beams: 0 })],
    ["invalid_option", withOptions({ regex: "(unclosed" })],
    ["invalid_option", withOptions({ json_schema: { $ref: "#/$defs/absent" } })],
    ["unsupported_option", withOptions({ penalty_alpha: 0.6 })],
    ["unsupported_option", withOptions({}, { guidance_scale: 1.5 })],
  ];
  for (const [code, request] of refused) await assertRefused(page, code, request);
  await assertAnswers(page, BEAMS);
});

modelTest("controls: a beam search is cancelled, after which the model still answers", BEAMS, async (page) => {
  const endless = 900;
  const answer = await page.evaluate(
    ({ messages, options }) => {
      const controller = new AbortController();
      let steps = 0;
      const onEvent = ({ type, stage }) => {
        if (type === "progress" && stage === "decode" && ++steps === 3) controller.abort();
      };
      return model.generate(messages, { ...options, onEvent, signal: controller.signal });
    },
    withOptions({ num_beams: 3, min_new_tokens: endless, max_new_tokens: endless }),
  );
  assert.equal(answer.finish_reason, "cancelled");
  assert.ok(answer.token_ids.length > 0 && answer.token_ids.length < endless, `${answer.token_ids.length} tokens`);
  await assertAnswers(page, BEAMS);
});
