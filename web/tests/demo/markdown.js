/** Answers are Markdown, and nothing in one can run or fetch anything. */

import assert from "node:assert/strict";
import { MARKDOWN } from "./samples.js";
import { ask, lastAnswer, lastText, pageTest, rescript } from "./visit.js";

const tagsIn = (locator) =>
  locator.evaluate((root) => [...new Set([...root.querySelectorAll("*")].map(({ localName }) => localName))].sort());

pageTest("renders Markdown", { script: { pieces: MARKDOWN.match(/.{1,20}/gs) } }, async (page) => {
  await ask(page, "Describe it");
  const texts = (selector) => lastAnswer(page).locator(`.prose ${selector}`).allTextContents();
  assert.deepEqual(await texts(":is(h3, strong, em, del)"), ["A tabby cat", "green eyes", "pink", "asleep"]);
  assert.deepEqual(await texts("ol li"), ["Stripes & spots", "A white chin"]);
  assert.deepEqual(await texts("td"), ["Eyes", "green"]);
  assert.deepEqual(await texts("code"), ["whiskers", 'print("<meow>")']);
  const link = await page.getByRole("link", { name: "the breed" }).evaluate(({ href, rel }) => [href, rel]);
  assert.deepEqual(link, ["https://example.com/tabby?a=1&b=2", "noopener noreferrer"]);
});

pageTest("lets no HTML, script or image through", { script: {} }, async (page, host) => {
  const bait = `${host.url}bait`;
  const lines = [
    "<script>globalThis.ran = true</script>",
    `<img src="${bait}" onerror="globalThis.ran = true">`,
    `Inline <b onclick="ran = true">bold</b> and ![a picture](${bait})`,
    "[one](javascript:ran=true) [two](JaVaScRiPt&#58;ran=true) [three](data:text/html,x) [four](/bait)",
    "<javascript:ran=true> ![by name][picture]",
    `<style>body { background: url(${bait}) }</style>`,
  ];
  await rescript(page, { pieces: [...lines, `[picture]: ${bait}`].map((line) => `${line}\n\n`) });
  await ask(page, `**${lines[1]}**`);
  assert.deepEqual(await lastAnswer(page).locator(".prose > *").allTextContents(), lines);
  assert.deepEqual(await tagsIn(lastAnswer(page).locator(".prose")), ["p"]);
  assert.equal(await page.locator(".question").textContent(), `**${lines[1]}**`);
  assert.deepEqual(await tagsIn(page.locator(".question")), ["p"]);
  assert.equal(await page.evaluate(() => globalThis.ran), undefined);
  assert.ok(!host.requests.some((path) => path.endsWith("bait")));

  await rescript(page, { pieces: [`${">".repeat(5000)} deep`] });
  await ask(page, "Go on");
  assert.match(await lastText(page), /deep$/);
});
