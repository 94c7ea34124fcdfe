// The SDK's source against a mock daemon that does what the real one can't be made to: stall, throttle and cut frames.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { MCPClient } from "../../sdk/typescript/src/index.ts";
import { frames } from "../../sdk/typescript/src/parse.ts";
import { apiRoot } from "../../sdk/typescript/src/url.ts";
import { until } from "./support/wait.js";

const QUICK = { minDelayMs: 1, maxDelayMs: 2 };

/** A client of a server that gives `answer` each request, with its number. */
async function mock(t, answer, options) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, "http://mock");
    const body = (await request.toArray()).join("");
    requests.push({ pathname, query, body, headers: request.headers, at: performance.now() });
    answer(response, requests.length - 1, query);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new MCPClient({ url: `http://127.0.0.1:${server.address().port}`, reconnect: QUICK, ...options });
  t.after(() => {
    client.close();
    server.close().closeAllConnections();
  });
  return { client, requests };
}

const typed = (type) => (response) => response.setHeader("content-type", type);
const [asEvents, asLines, asJson] = ["text/event-stream", "application/x-ndjson", "application/json"].map(typed);
const frame = (id, data) => `id: ${id}\ndata: ${JSON.stringify({ event: "run-status", data })}\n\n`;
const randomFrom = (seed) => (limit) => (seed = (seed * 48_271) % 2_147_483_647) % limit;

function textFrom(below, alphabet = ["a", " ", ":", "é", "🚢", "\u2028", "data", "\n"]) {
  return Array.from({ length: below(12) }, () => alphabet[below(alphabet.length)]).join("");
}

/** Sends a random beginning of `text`, and then ends or breaks the connection. */
function cutOff(response, text, below) {
  const bytes = Buffer.from(text).subarray(0, below(400));
  if (below(2)) response.end(bytes);
  else response.write(bytes, () => response.destroy());
}

test("frames are the same however the text is split, and one that is cut off is not given", async () => {
  const below = randomFrom(1);
  for (let round = 0; round < 500; round++) {
    const ending = below(2) ? "\n" : "\r\n";
    const sent = Array.from({ length: below(6) }, (_, id) => ({
      ...(below(2) && { id: String(id) }),
      ...(below(2) && { event: "name" }),
      ...(below(2) && { data: textFrom(below) }),
    }));
    const texts = sent.map((fields) => {
      const lines = Object.entries(fields).flatMap(([name, value]) => value.split("\n").map((v) => `${name}: ${v}`));
      lines.splice(below(lines.length + 1), 0, [": comment", "retry: 1", "unknown"][below(3)]);
      return [...lines, "", ""].join(ending);
    });
    const whole = below(sent.length + 1);
    let text = texts.slice(0, whole).join("") + (texts[whole]?.slice(0, below(texts[whole].length)) ?? "");
    const pieces = [];
    for (let size; text; text = text.slice(size)) pieces.push(text.slice(0, (size = below(9))));
    assert.deepEqual(await Array.fromAsync(frames(pieces)), sent.slice(0, whole), `round ${round}`);
  }
});

test("events come once each and in order, at whatever byte the connections break", async (t) => {
  const below = randomFrom(2);
  const sent = Array.from({ length: 150 }, () => ({ command: textFrom(below) }));
  const { client } = await mock(t, (response, _, query) => {
    const after = Number(query.get("after") ?? 0);
    const missed = sent.map((data, i) => frame(i + 1, data)).slice(after);
    cutOff(asEvents(response), `id: ${after}\n\n${missed.join("")}`, below);
  });
  const seen = [];
  client.on("run-status", (run) => seen.push(run));
  await until("every event", () => seen.length >= sent.length);
  assert.deepEqual(seen, sent);
});

test("output is exact and its text whole, at whatever byte the connections break", async (t) => {
  const below = randomFrom(3);
  const texts = { stdout: "", stderr: "" };
  for (let i = 0; i < 60; i++) texts[i % 2 ? "stdout" : "stderr"] += textFrom(below);
  const left = { stdout: [...Buffer.from(texts.stdout)], stderr: [...Buffer.from(texts.stderr)] };
  const log = [];
  while (left.stdout.length + left.stderr.length) {
    const stream = below(2) ? "stdout" : "stderr";
    const base64 = Buffer.from(left[stream].splice(0, below(9))).toString("base64");
    log.push(`${JSON.stringify({ stream, base64, cursor: String(log.length + 1) })}\n${below(4) ? "" : "\n"}`);
  }
  const { client } = await mock(t, (response, _, query) => {
    cutOff(asLines(response), `${log.slice(Number(query.get("cursor"))).join("")}{"run":{}}\n`, below);
  });
  const chunks = await Array.fromAsync(client.runs.output("r"));
  for (const [name, sent] of Object.entries(texts)) {
    const own = chunks.filter(({ stream }) => stream === name);
    assert.equal(own.map(({ text }) => text).join(""), sent);
    assert.deepEqual(Buffer.concat(own.map(({ bytes }) => bytes)), Buffer.from(sent));
  }
});

test("a stream that falls silent before any event resumes at its first position, with a fresh key", async (t) => {
  let keys = 0;
  const options = { apiKey: async () => `key${keys++}`, reconnect: { ...QUICK, silenceMs: 300 } };
  const { client, requests } = await mock(t, (response) => asEvents(response).write("id: 41\n\n"), options);
  await client.connect();
  const { query, headers } = await until("a resumption", () => requests.find(({ query }) => query.size));
  assert.equal(String(query), "after=41");
  assert.notEqual(headers.authorization, requests[0].headers.authorization);
});

test("a slow consumer is not taken for silence", async (t) => {
  const line = `{"stream":"stdout","base64":"YQ==","cursor":"1"}\n`;
  let open;
  const options = { reconnect: { ...QUICK, silenceMs: 500 } };
  const { client, requests } = await mock(t, (response) => (open = asLines(response)).write(line), options);
  const output = client.runs.output("r");
  await output.next();
  const before = requests.length;
  await sleep(700);
  open.end(`{"run":{}}\n`);
  assert.deepEqual([(await output.next()).done, requests.length], [true, before]);
});

test("Retry-After is honoured, and given to the caller if it is longer than the client waits", async (t) => {
  const { client, requests } = await mock(t, (response, n) => {
    response.writeHead(429, { "retry-after": n ? "3600" : "1" }).end("slow down");
  });
  await assert.rejects(client.status(), { status: 429, retryAfterMs: 3_600_000 });
  assert.ok(requests[1].at - requests[0].at >= 990);
});

test("only what is safe to repeat is sent again, and unchanged", async (t) => {
  const { client, requests } = await mock(t, (response) => {
    if (requests.length === 1) response.destroy();
    else asJson(response).end(`{"items":[]}`);
  });
  const { runs, approvals, messages, agents, prps } = client;
  const safe = [() => messages.send({ to: "a", text: "b" }), () => runs.input("r", "x"), () => approvals.approve("a")];
  for (const call of safe) {
    await call();
    const [first, second] = requests.splice(0).map(({ body, headers }) => [body, headers["idempotency-key"]]);
    assert.deepEqual(second, first);
  }
  for (const call of [
    () => runs.start({ command: "true" }),
    () => runs.cancel("r"),
    () => messages.retry("m"),
    () => agents.interrupt("a"),
    () => prps.create({ title: "t" }),
  ]) {
    await assert.rejects(call, { kind: "connection" });
    assert.equal(requests.splice(0).length, 1);
  }
});

test("connect() gives up after retryForMs while the stream goes on, and reconnect: false tries once", async (t) => {
  let isUp = false;
  const answer = (response) => (isUp ? asEvents(response).write("id: 0\n\n") : response.writeHead(503).end());
  const single = await mock(t, answer, { reconnect: false });
  await assert.rejects(single.client.connect(), { status: 503 });
  assert.deepEqual([single.requests.length, single.client.state], [1, "disconnected"]);

  const { client } = await mock(t, answer, { reconnect: { ...QUICK, retryForMs: 100 } });
  await assert.rejects(client.connect(), { transient: true });
  isUp = true;
  await until("the stream", () => client.state === "connected");
});

test("a handler that throws or rejects disturbs no other, and one that is taken off hears no more", async (t) => {
  const { client } = await mock(t, (response) => asEvents(response).write(`id: 0\n\n${frame(1, 1)}${frame(2, 2)}`));
  const [seen, errors] = [[], []];
  const first = (n) => {
    client.off("run-status", first);
    throw new Error(`threw ${n}`);
  };
  client.on("error", ({ message }) => errors.push(message)).on("run-status", first);
  client.on("run-status", (n) => Promise.reject(new Error(`rejected ${n}`))).on("run-status", (n) => seen.push(n));
  await until("the errors", () => errors.length >= 3);
  assert.deepEqual(
    [seen, errors.sort()],
    [
      [1, 2],
      ["rejected 1", "rejected 2", "threw 1"],
    ],
  );
});

test("close() and a signal end whatever waits: an answer, a delay or a key", async (t) => {
  const throttle = (response) => response.writeHead(503, { "retry-after": "50" }).end();
  for (const [answer, options] of [[() => {}], [throttle], [() => {}, { apiKey: () => new Promise(() => {}) }]]) {
    const { client, requests } = await mock(t, answer, options);
    await assert.rejects(client.status({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
    const calls = [client.connect(), client.messages.wait("m"), client.runs.output("r").next()];
    await until("the requests", () => options || requests.length >= calls.length);
    client.close();
    await Promise.all([...calls, client.status()].map((call) => assert.rejects(call, { kind: "closed" })));
    assert.equal(client.state, "disconnected");
  }
});

test("what is not a daemon's answer, or not a usable argument, is an error at once", async (t) => {
  const answers = [
    (response) => typed("text/html")(response).end("<p>"),
    (response) => asJson(response).end("{"),
    (response) => response.writeHead(301, { location: "/elsewhere" }).end(),
  ];
  const { client, requests } = await mock(t, (response, n) => answers[n](response));
  for (const kind of ["protocol", "protocol", "refused"]) await assert.rejects(client.status(), { kind });
  await assert.rejects(client.runs.get(".."), { kind: "usage" });
  await assert.rejects(client.messages.send({ to: "a", text: "b" }, { idempotencyKey: "" }), { kind: "usage" });
  assert.equal(requests.length, answers.length);

  const broken = await mock(t, () => {}, { apiKey: "sec\nret" });
  await assert.rejects(broken.client.status(), ({ kind, message }) => kind === "usage" && !message.includes("sec"));
});

test("an endpoint's URL means its daemon", () => {
  for (const path of ["", "/", "/ws", "/ws/mcp", "/mcp", "/mcp/git/", "/api/v1", "/api/v1/events?after=1#x"]) {
    assert.equal(apiRoot(`wss://box:8003${path}`).href, "https://box:8003/api/v1/");
    assert.equal(apiRoot(`ws://[::1]/proxy${path}`).href, "http://[::1]/proxy/api/v1/");
  }
  for (const url of ["", "box:8003", "ftp://box", "https://", "https://me:key@box"]) {
    assert.throws(() => apiRoot(url), { kind: "usage" });
  }
});
