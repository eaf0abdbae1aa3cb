/** The package's own promises: streams, the queue, signals, disposal, refusals, size, and importing it on a server. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gzippedSizes, total } from "../size.js";
import { assertAnswers, assertFails, load, modelTest } from "./calls.js";
import { assertAgrees, modelUrl, named, PICTURE_CASE, repoPath, requestFor, TINY } from "./cases.js";
import { nodeTest, packageTest, SITE } from "./harness.js";

const MAX_GZIPPED_BYTES = 4_000_000;
const [PLAIN, SYSTEM] = ["llama-plain", "llama-system"].map((name) => named(TINY, name));
const ENDLESS = { min_new_tokens: 900, max_new_tokens: 900 };

nodeTest("api: a server can import the package, and is told that it cannot run it", async () => {
  const ocellus = await import("../dist/ocellus/index.js");
  assert.equal((await ocellus.checkSupport()).code, "no_worker");
  for (const call of [ocellus.load, ocellus.inspect]) await assert.rejects(call("some/model"), { code: "no_worker" });
  await assert.rejects(ocellus.selfTest(), { code: "no_worker" });
});

nodeTest("api: the package has the version of the crates", () => {
  const { version } = JSON.parse(readFileSync(repoPath("package.json"), "utf8"));
  assert.equal(version, /^version = "(.*)"/m.exec(readFileSync(repoPath("Cargo.toml"), "utf8"))[1]);
});

packageTest(
  "api: a page loads at most 4 MB, all from the package, and the module only when needed",
  async (page, t) => {
    const urls = [];
    page.context().on("request", (request) => urls.push(request.url()));
    await page.reload();
    const support = await page.evaluate(() => ocellus.checkSupport());
    assert.ok(support.supported && support.device, JSON.stringify(support));
    assert.ok(!urls.some((url) => url.endsWith(".wasm")), "the module was fetched before a model was asked for");

    await load(page, PICTURE_CASE);
    const sizes = gzippedSizes();
    const loaded = urls.filter((url) => !url.includes("/tests/")).map((url) => url.replace(`${SITE}ocellus/`, ""));
    assert.ok(loaded.includes("wasm/ocellus_bg.wasm"), "the worker's requests are not seen");
    const uncounted = loaded.filter((path) => !sizes.has(path));
    assert.deepEqual(uncounted, []);
    assert.ok(total(sizes) <= MAX_GZIPPED_BYTES, `${total(sizes)} bytes`);
    t.diagnostic(`${total(sizes)} bytes, gzipped`);
  },
);

modelTest("api: a model describes itself", PICTURE_CASE, async (page) => {
  const { family, inputs, tasks, usable } = await page.evaluate(() => JSON.parse(JSON.stringify(model)));
  const inspection = await page.evaluate((url) => ocellus.inspect(url, { context: 100 }), `/${PICTURE_CASE.model}`);
  assert.deepEqual([inputs, tasks, usable], [["text", "image"], [], true]);
  assert.deepEqual([inspection.family, inspection.inputs, inspection.context], [family, inputs, 100]);
  assert.match(await assertFails(page, "invalid_request", () => model.task("<OD>", new Blob())), /Florence-2/);
});

modelTest("api: a benchmark waits its turn, and counts a lean decode step", PLAIN, async (page, t) => {
  const [before, { steps }, after] = await page.evaluate(
    ([{ messages, options }, workload]) =>
      Promise.all([model.generate(messages, options), model.benchmark(workload), model.generate(messages, options)]),
    [requestFor(PLAIN), { prompt_tokens: 8, new_tokens: 8, runs: 1 }],
  );
  t.diagnostic(JSON.stringify(steps));
  assertAgrees(before, PLAIN);
  assertAgrees(after, PLAIN);
  const { dispatches, layer_dispatches, bytes_read_back, host_ms, ...exact } = steps;
  assert.ok(layer_dispatches > 0 && layer_dispatches <= 7 && dispatches > layer_dispatches, JSON.stringify(steps));
  assert.ok(bytes_read_back > 0 && bytes_read_back <= 64, JSON.stringify(steps));
  const none = { buffers: 0, bind_groups: 0, shaders: 0, waits: 0, new_length_shaders: 0 };
  assert.deepEqual(exact, { submits: 2, weight_reads: 1, ...none });

  assert.match(await assertFails(page, "invalid_option", () => model.benchmark({ run: 1 })), /`run`/);
  const submit = await page.workers()[0].evaluate(() => String(GPUQueue.prototype.submit));
  assert.match(submit, /native code/, "the counter is still in place");
});

modelTest("api: messages may be a string, have strings as content, or be proxies", PLAIN, async (page) => {
  const [plain, system] = await page.evaluate(
    ([plain, system, [plainOptions, systemOptions]]) => {
      const proxy = (value) => new Proxy(value, {});
      const messages = [proxy({ role: "developer", content: system.system }), { role: "user", content: system.prompt }];
      return Promise.all([
        model.generate(plain.prompt, plainOptions),
        proxy(model).generate(proxy(messages), proxy({ ...systemOptions, stop_words: proxy([]) })),
      ]);
    },
    [PLAIN, SYSTEM, [PLAIN, SYSTEM].map((recorded) => requestFor(recorded).options)],
  );
  assertAgrees(plain, PLAIN);
  assertAgrees(system, SYSTEM);
});

modelTest(
  "api: overlapping calls are answered in order, past a slow download and a failure",
  PICTURE_CASE,
  async (page) => {
    const text = named(TINY, "vlm-text-only");
    const delay = (route) => setTimeout(() => route.continue(), 500);
    await page.route("**/cat.png", delay, { times: 1 });
    const { order, outcomes } = await page.evaluate(
      async (requests) => {
        const order = [];
        const call = ({ messages, options }, index) =>
          model.generate(messages, { ...options, onEvent: () => order.push(index) });
        return {
          order,
          outcomes: await Promise.all(requests.map(call).map((answer) => answer.catch(({ code }) => code))),
        };
      },
      [requestFor(PICTURE_CASE), requestFor(text, { top_p: 7 }), requestFor(text)],
    );
    assert.deepEqual(order, order.toSorted());
    assertAgrees(outcomes[0], PICTURE_CASE);
    assert.equal(outcomes[1], "invalid_option");
    assertAgrees(outcomes[2], text);
  },
);

modelTest("api: a signal ends a queued call at once, and a running one with what it has", PLAIN, async (page) => {
  const { queued, running, pieces } = await page.evaluate(async (options) => {
    const [first, second] = [new AbortController(), new AbortController()];
    const stream = model.stream("Hello", { ...options, signal: first.signal });
    const waiting = model.generate("Hello", { signal: second.signal });
    const pieces = [];
    let queued;
    for await (const piece of stream) {
      pieces.push(piece);
      second.abort();
      queued = await waiting;
      first.abort();
    }
    return { queued, running: await stream.answer, pieces };
  }, ENDLESS);
  assert.deepEqual([queued.finish_reason, queued.text, queued.token_ids], ["cancelled", "", []]);
  assert.equal(running.finish_reason, "cancelled");
  assert.ok(running.text !== "" && running.token_ids.length < ENDLESS.max_new_tokens, running.text);
  assert.equal(pieces.join(""), running.text);
  await assertAnswers(page, PLAIN);
});

modelTest("api: leaving the loop cancels the answer", PLAIN, async (page) => {
  const answer = await page.evaluate(async (options) => {
    const stream = model.stream("Hello", options);
    for await (const piece of stream) if (piece) break;
    return stream.answer;
  }, ENDLESS);
  assert.equal(answer.finish_reason, "cancelled");
  await assertAnswers(page, PLAIN);
});

modelTest("api: a signal ends a call whose picture never comes", PICTURE_CASE, async (page) => {
  await page.route("**/stalled.png", () => {}, { times: 1 });
  const answer = await page.evaluate(() => {
    const content = [{ type: "image", image: "stalled.png" }];
    return model.generate([{ role: "user", content }], { signal: AbortSignal.timeout(100) });
  });
  assert.equal(answer.finish_reason, "cancelled");
  await assertAnswers(page, PICTURE_CASE);
});

modelTest("api: a callback that throws is reported, and the answer goes on", PLAIN, async (page) => {
  const { answer, reported } = await page.evaluate(async ({ messages, options }) => {
    const reported = new Set();
    globalThis.onerror = (_text, _file, _line, _column, error) => Boolean(reported.add(error.message));
    const onEvent = () => {
      throw new Error("the page's own");
    };
    const answer = await model.generate(messages, { ...options, onEvent });
    globalThis.onerror = null;
    return { answer, reported: [...reported] };
  }, requestFor(PLAIN));
  assertAgrees(answer, PLAIN);
  assert.deepEqual(reported, ["the page's own"]);
});

modelTest("api: the page's thread does next to nothing during an answer", PICTURE_CASE, async (page, t) => {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const busyMs = async () => {
    const { metrics } = await session.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "TaskDuration").value;
  };
  const [before, started] = [await busyMs(), performance.now()];
  await page.evaluate(async ({ messages, options }) => {
    const image = new OffscreenCanvas(4000, 3000);
    image.getContext("2d").fillRect(0, 0, 2000, 1000);
    await model.generate([{ role: "user", content: messages[0].content.with(0, { type: "image", image }) }], options);
  }, requestFor(PICTURE_CASE));
  const [busy, elapsed] = [(await busyMs()) - before, performance.now() - started].map(Math.round);
  assert.ok(busy < elapsed / 4, `the page was busy for ${busy} of ${elapsed} ms`);
  t.diagnostic(`with a canvas of 12 megapixels, the page was busy for ${busy} of ${elapsed} ms`);
});

modelTest("api: bad messages and options are refused by name", PLAIN, async (page) => {
  const refused = [
    ["invalid_request", /messages is undefined/, () => model.generate()],
    ["invalid_request", /messages is an Object/, () => model.stream({ messages: [] }).answer],
    ["invalid_request", /messages\[0\] is "Hi"/, () => Array.fromAsync(model.stream(["Hi"]))],
    ["invalid_request", /messages\[0\]\.role is "tool"/, () => model.generate([{ role: "tool", content: "" }])],
    ["invalid_request", /content is null/, () => model.generate([{ role: "user", content: null }])],
    ["invalid_request", /type is "file"/, () => model.generate([{ role: "user", content: [{ type: "file" }] }])],
    ["invalid_request", /\w/, () => model.generate([])],
    ["invalid_option", /options are 20/, () => model.generate("Hi", 20)],
    ["invalid_option", /max_new_token/, () => model.generate("Hi", { max_new_token: 2 })],
    ["invalid_option", /temperature/, () => model.generate("Hi", { temperature: Number.NaN })],
    ["invalid_option", /onToken/, () => model.generate("Hi", { onToken() {} })],
    ["invalid_option", /onEvent/, () => model.generate("Hi", { onEvent: true })],
    ["invalid_option", /AbortController/, () => model.generate("Hi", { signal: new AbortController() })],
    ["invalid_name", /undefined/, () => ocellus.load()],
    ["invalid_name", /"smolvlm"/, () => ocellus.load("smolvlm")],
    ["invalid_option", /q5/, () => ocellus.load("/tests/fixtures/tiny-llama", { quantize: "q5" })],
  ];
  for (const [code, pattern, call] of refused) assert.match(await assertFails(page, code, call), pattern);
  await assertAnswers(page, PLAIN);
});

packageTest("api: a signal ends a stalled load, and dispose ends every call and the worker", async (page) => {
  const workersEnded = [];
  page.on("worker", (worker) => workersEnded.push(new Promise((resolve) => worker.on("close", resolve))));
  await page.context().route("**/*.safetensors", () => page.evaluate(() => controller.abort()), { times: 1 });
  const loadUntilAborted = (url) => {
    globalThis.controller = new AbortController();
    return ocellus.load(url, { signal: controller.signal });
  };
  await assertFails(page, "aborted", loadUntilAborted, modelUrl(PLAIN));

  await load(page, PLAIN);
  const codes = await page.evaluate((options) => {
    const running = model.generate("Hello", { ...options, onEvent: () => model.dispose() });
    const calls = [running, model.generate("Hello"), Array.fromAsync(model.stream("Hello"))];
    return Promise.all(calls.map((call) => call.catch(({ code }) => code)));
  }, ENDLESS);
  assert.deepEqual(codes, ["closed", "closed", "closed"]);
  await assertFails(page, "closed", () => model.generate("Hello"));
  assert.equal(await page.evaluate(() => model.usable), false);
  assert.equal((await Promise.all(workersEnded)).length, 2);
});
