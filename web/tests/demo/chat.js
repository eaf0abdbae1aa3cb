/** Conversations: the example, progress, several turns, stop, retry, edit and copy. */

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import {
  answered,
  ask,
  button,
  CAT,
  callsOf,
  clipboard,
  lastAnswer,
  lastCall,
  lastText,
  pageTest,
  pick,
  rescript,
  type,
  useModel,
} from "./visit.js";

const user = (text) => ({ role: "user", content: [{ type: "text", text }] });
const assistant = (content) => ({ role: "assistant", content });
const messages = async (page) => (await lastCall(page, "generate")).messages;

pageTest("one click runs the example, with progress and figures", { script: { holdAt: "load" } }, async (page) => {
  const progress = async (stage, amount) => {
    await page.locator("#activity", { hasText: stage + amount }).waitFor();
    return page.getByRole("progressbar", { name: stage }).evaluate((bar) => bar.position);
  };
  const goOn = (holdAt) => page.evaluate((holdAt) => Object.assign(script, { holdAt }) && resume(), holdAt);

  await page.getByText("The first question downloads the model: 517 MB.").waitFor();
  assert.deepEqual(await page.evaluate(() => calls), []);
  await button(page, "What is in this picture?").click();
  assert.equal(await progress("Downloading SmolVLM 256M", "129 MB of 516 MB"), 0.25);
  await goOn("prefill");
  assert.equal(await progress("Reading the question", "32 of 80 tokens"), 0.4);
  await goOn("decode");
  await lastAnswer(page).getByText("A cat", { exact: true }).waitFor();
  await answered(page, () => goOn(null));

  assert.equal(await lastText(page), "A cat with green eyes.");
  const figures = await page.locator(".figures span").allTextContents();
  assert.deepEqual(figures, ["First token in 420 ms", "40.0 tokens/s", "3 tokens"]);
  assert.equal(await page.locator("#footnote").textContent(), "Runs on Stand-in GPU");
  const image = { name: "cat.png", type: "image/png", size: statSync(CAT).size };
  const content = [{ type: "image", image }, ...user("What is in this picture?").content];
  assert.deepEqual(await messages(page), [{ role: "user", content }]);
});

pageTest("chats over several turns, with retry, edit, copy and a fresh start", { script: {} }, async (page) => {
  await rescript(page, { pieces: ["Hmm. ", "**One**"], answer: { thought: "Hmm. " }, note: "top_p has no effect" });
  await ask(page, "first");
  await lastAnswer(page).getByText("top_p has no effect").waitFor();
  assert.equal(await page.locator("details p").textContent(), "Hmm. ");
  await button(page, "Copy").click();
  await button(page, "Copied").waitFor();
  assert.equal(await clipboard(page), "**One**");

  await rescript(page, { pieces: ["Two"], answer: {} });
  await ask(page, "second");
  const conversation = [user("first"), assistant("**One**"), user("second")];
  assert.deepEqual(await messages(page), conversation);

  await rescript(page, { pieces: ["Deux"] });
  await answered(page, () => button(page, "Retry").click());
  assert.deepEqual(await messages(page), conversation);
  assert.deepEqual([await page.locator(".answer").count(), await lastText(page)], [2, "Deux"]);

  await button(page, "Edit").click();
  assert.equal(await page.getByLabel("Message").inputValue(), "second");
  await ask(page, "third");
  assert.deepEqual(await messages(page), conversation.with(2, user("third")));

  await button(page, "New chat").click();
  await page.getByText("SmolVLM 256M is ready.").waitFor();
  await ask(page, "again");
  assert.deepEqual(await messages(page), [user("again")]);
  assert.equal((await callsOf(page, "load")).length, 1);
});

pageTest("Stop ends a download or an answer, and keeps what was said", { script: { holdAt: "load" } }, async (page) => {
  await type(page, "lost");
  await page.getByText("129 MB of 516 MB").waitFor();
  await answered(page, () => button(page, "Stop").click());
  assert.equal(await page.locator(".figures").textContent(), "Stopped");

  await rescript(page, { holdAt: "decode" });
  await type(page, "cut");
  await lastAnswer(page).getByText("A cat").waitFor();
  await type(page, "next");
  await answered(page, () => button(page, "Stop").click());
  assert.match(await page.locator(".figures").last().textContent(), /^Stopped/);

  await rescript(page, { holdAt: "prefill" });
  await button(page, "Send").dblclick();
  await page.getByText("32 of 80 tokens").waitFor();
  await answered(page, () => page.evaluate(() => resume()));
  assert.equal(await lastText(page), "A cat with green eyes.", "a double click stopped it");
  assert.deepEqual(await messages(page), [user("cut"), assistant("A cat "), user("next")]);
});

pageTest("shows a failure as text, and Retry recovers from it", { script: { failAt: "load" } }, async (page) => {
  await ask(page, "hello");
  assert.equal(await lastAnswer(page).getByRole("alert").textContent(), "<b>load</b> failed");
  await rescript(page, { failAt: "decode" });
  await answered(page, () => button(page, "Retry").click());
  assert.equal(await lastText(page), "A cat <b>decode</b> failed");

  await rescript(page, { failAt: null, crashed: true });
  await answered(page, () => button(page, "Retry").click());
  assert.equal(await lastText(page), "A cat with green eyes.");
  assert.equal((await callsOf(page, "load")).length, 3, "a crashed model is loaded again");
});

pageTest("gives another model only the turns that it can take", { script: { pieces: ["ok"] } }, async (page) => {
  await pick(page, CAT);
  await ask(page, "picture");
  await ask(page, "words");
  await useModel(page, /SmolLM2/);
  await ask(page, "more");
  assert.deepEqual(await messages(page), [user("words"), assistant("ok"), user("more")]);
  await useModel(page, /BART/);
  await ask(page, "article");
  assert.deepEqual(await messages(page), [user("article")]);
  assert.equal((await callsOf(page, "dispose")).length, 2);
});

pageTest("a model without a chat template gets each question alone", { script: {} }, async (page) => {
  await useModel(page, "owner/SmolLM-base");
  for (const text of ["first", "second"]) await ask(page, text);
  assert.deepEqual(await messages(page), [user("second")]);
});
