/** Follow-ups on one loaded model: they reuse what they share with the request before, and equal a fresh run. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { assertAnswers, modelTest } from "./calls.js";
import { CONVERSATIONS, named, repoPath } from "./cases.js";

const promptOf = (name) => named(CONVERSATIONS, name).expected.prompt_token_ids;

/** Asks a recorded conversation, and checks that the number of tokens reused lies in a range. */
async function assertReuses(page, name, least, most = promptOf(name).length) {
  const { answer } = await assertAnswers(page, named(CONVERSATIONS, name));
  const reused = answer.reused_tokens ?? 0;
  assert.ok(least <= reused && reused <= most, `${name} reused ${reused} tokens, not ${least} to ${most}`);
}

function conversationTest(name, first, body) {
  modelTest(`conversation: ${name}`, named(CONVERSATIONS, first), body, { fresh: true });
}

conversationTest("with pictures", "first", async (page) => {
  const first = named(CONVERSATIONS, "first");
  const { image_token_id } = JSON.parse(readFileSync(repoPath(`${first.model}/config.json`), "utf8"));
  const isImage = (id) => id === image_token_id;
  const lastPicture = promptOf("follow-up-with-image").findLastIndex(
    (id, at, ids) => isImage(id) && !isImage(ids[at - 1]),
  );

  await assertReuses(page, "first", 0, 0);
  await assertReuses(page, "follow-up", promptOf("first").length);
  await assertReuses(page, "follow-up-with-image", promptOf("follow-up").length);
  await assertReuses(page, "other-second-picture", promptOf("follow-up").length, lastPicture);
  await assertReuses(page, "other-picture", 0, promptOf("first").findIndex(isImage));
  await assertReuses(page, "image-in-assistant-turn", 0);
});

conversationTest("text, then an earlier turn edited", "text-first", async (page) => {
  const edit = promptOf("text-edited").findIndex((id, at) => id !== promptOf("text-follow-up")[at]);

  await assertReuses(page, "text-first", 0, 0);
  await assertReuses(page, "text-follow-up", promptOf("text-first").length);
  await assertReuses(page, "text-edited", 1, edit);
});
