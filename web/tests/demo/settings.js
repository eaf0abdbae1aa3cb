/** The settings panel, and tokens coloured by probability. */

import assert from "node:assert/strict";
import { LOGPROBS } from "./samples.js";
import { ask, button, CAT, callsOf, configure, lastAnswer, lastCall, pageTest, pick, started, type } from "./visit.js";

const options = async (page) => (await lastCall(page, "generate")).options;

pageTest("sends the settings that apply, keeps them, and resets them", { script: {} }, async (page) => {
  await ask(page, "text alone");
  assert.deepEqual(await options(page), {});
  await pick(page, CAT);
  await ask(page, "a picture");
  assert.deepEqual(await options(page), { max_image_tokens: 1120, image_splitting: false });

  await configure(page, { Random: true, Temperature: 1.2, Seed: 0, "Longest answer": 9, "System prompt": "Be brief." });
  await page.reload();
  await started(page);
  await ask(page, "sampled");
  const sampling = { do_sample: true, temperature: 1.2, top_p: 0.95, top_k: 50, seed: 0 };
  assert.deepEqual(await options(page), { ...sampling, max_new_tokens: 9 });
  assert.deepEqual((await lastCall(page, "generate")).messages[0], { role: "system", content: "Be brief." });

  await configure(page, { Likeliest: true });
  await ask(page, "greedy");
  assert.deepEqual(await options(page), { do_sample: false, max_new_tokens: 9 });

  await button(page, "Settings").click();
  await button(page, "Reset").click();
  await button(page, "Done").click();
  await ask(page, "as new");
  assert.deepEqual(await options(page), {});
});

pageTest(
  "holds an answer to a schema, and refuses a broken one",
  { script: { pieces: ['{"a": "*b*"}'] } },
  async (page) => {
    await configure(page, { "JSON schema": "{ type: object }" });
    await page.keyboard.press("Escape");
    await type(page, "Describe it");
    await page.getByText(/^This is not a JSON schema/).waitFor();
    assert.deepEqual(await callsOf(page, "load"), []);

    await button(page, "Use an example").click();
    await button(page, "Done").click();
    await ask(page, "Describe it");
    assert.deepEqual((await options(page)).json_schema.required, ["subject", "indoors"]);
    assert.equal(await lastAnswer(page).locator("pre").textContent(), '{"a": "*b*"}');
  },
);

pageTest("colours tokens by probability", { script: { answer: { logprobs: LOGPROBS } } }, async (page) => {
  await configure(page, { "Colour tokens": true });
  await ask(page, "Where is it?");
  assert.deepEqual(await options(page), { logprobs: true, top_logprobs: 5 });
  const tokens = page.getByRole("listbox", { name: "Tokens" });
  assert.equal(await tokens.textContent(), "A cat in a café");
  const colours = await tokens
    .getByRole("option")
    .evaluateAll((all) => all.map((one) => getComputedStyle(one).backgroundColor));
  assert.equal(new Set(colours.slice(0, 4)).size, 4);
  assert.equal(colours[4], colours[0]);

  const rivals = () => page.locator(".rivals li").allTextContents();
  await tokens.getByText("a caf").hover();
  assert.deepEqual(await rivals(), ['" a box"45.0%', '" a caf"10.0%']);
  await tokens.getByText("in", { exact: true }).focus();
  await page.keyboard.press("ArrowLeft");
  assert.deepEqual(await rivals(), ['" cat"60.0%', '" kitten"20.0%']);

  await button(page, "Probabilities").click();
  assert.deepEqual([await tokens.isVisible(), await lastAnswer(page).locator(".prose").isVisible()], [false, true]);
});
