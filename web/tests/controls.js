/** Generation controls: recorded answers, structured output, config files, refusals and cancelling. */

import assert from "node:assert/strict";
import { assertAllAnswer, assertAnswers, assertFails, generate, load } from "./calls.js";
import { CONTROLS, named, requestFor } from "./cases.js";
import { browserTest, FULL } from "./harness.js";

const LONG = 100;
const BEAMS = named(CONTROLS, "beams-repetition");

function withOptions(options, config) {
  return { messages: requestFor(BEAMS).messages, options, config };
}

const affordable = CONTROLS.filter(({ expected }) => FULL || expected.token_ids.length < LONG);

for (const model of new Set(affordable.map(({ model }) => model))) {
  const cases = affordable.filter((recorded) => recorded.model === model);
  browserTest(`controls: ${model.split("/").at(-1)}`, (page, t) => assertAllAnswer(page, t, cases));
}

browserTest("controls: a regex and a JSON schema", async (page) => {
  await load(page, BEAMS);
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
      const { answer } = await generate(page, BEAMS, withOptions({ max_new_tokens: 100, ...search, ...constraint }));
      assert.equal(answer.finish_reason, "stop", answer.text);
      return answer.text;
    };
    assert.match(await textUnder({ regex }), new RegExp(`^${regex}$`, "u"));
    assert.match(JSON.stringify(JSON.parse(await textUnder({ json_schema }))), /^\{"colour":"(red|grün)"\}$/);
  }
});

browserTest("controls: the deepest patterns that are accepted fit the stack", async (page) => {
  await load(page, BEAMS);
  const link = (at) => ({ type: "array", items: { $ref: `#/$defs/${at + 1}` } });
  const alias = (at) => ({ $ref: `#/$defs/${at + 1}`, type: "array" });
  const chain = (length, make) => ({ $defs: [...Array.from({ length }, (_, at) => make(at)), {}], $ref: "#/$defs/0" });
  const regex = `${"(".repeat(40)}a${")*b".repeat(40)}`;
  for (const pattern of [{ json_schema: chain(60, link) }, { json_schema: chain(120, alias) }, { regex }]) {
    const { answer } = await generate(page, BEAMS, withOptions({ max_new_tokens: 1, ...pattern }));
    assert.equal(answer.token_ids.length, 1);
  }
});

browserTest("controls: a config file lies under the options", async (page) => {
  await load(page, BEAMS);
  const { num_beams, repetition_penalty, ...options } = requestFor(BEAMS).options;
  const settings = { num_beams, repetition_penalty, max_length: 1024 };
  const transformers = { ...settings, max_new_tokens: 2, use_cache: true };
  const genai = { model: { type: "llama", decoder: { hidden_size: 42 } }, search: settings };
  for (const config of [transformers, genai]) await assertAnswers(page, BEAMS, withOptions(options, config));
});

browserTest("error: a refused control, after which the model still answers", async (page) => {
  await load(page, BEAMS);
  const refused = [
    ["invalid_option", withOptions({ num_beams: 0 })],
    ["invalid_option", withOptions({ regex: "(unclosed" })],
    ["invalid_option", withOptions({ json_schema: { $ref: "#/$defs/absent" } })],
    ["unsupported_option", withOptions({ penalty_alpha: 0.6 })],
    ["unsupported_option", withOptions({}, { guidance_scale: 1.5 })],
  ];
  for (const [code, request] of refused) await assertFails(page, code, (sent) => client.generate(sent), request);
  await assertAnswers(page, BEAMS);
});

browserTest("controls: a beam search is cancelled, after which the model still answers", async (page) => {
  await load(page, BEAMS);
  const endless = 900;
  const answer = await page.evaluate(
    (request) => {
      const controller = new AbortController();
      let steps = 0;
      const onEvent = ({ type, stage }) => {
        if (type === "progress" && stage === "decode" && ++steps === 3) controller.abort();
      };
      return client.generate(request, [], onEvent, controller.signal);
    },
    withOptions({ num_beams: 3, min_new_tokens: endless, max_new_tokens: endless }),
  );
  assert.equal(answer.finish_reason, "cancelled");
  assert.ok(answer.token_ids.length > 0 && answer.token_ids.length < endless, `${answer.token_ids.length} tokens`);
  await assertAnswers(page, BEAMS);
});
