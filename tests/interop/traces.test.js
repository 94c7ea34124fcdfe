// Traces reach a collector over OTLP, and join the caller's trace to the upstream server's.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

import { collect } from "./support/collector.js";
import { Daemon } from "./support/daemon.js";
import { REVISION, node } from "./support/eras.js";
import { PATIENCE_MS, until } from "./support/wait.js";
import { createWitness } from "./support/witness.js";

/** A caller's place in a new trace. */
function newParent() {
  const [trace, id] = [16, 8].map((bytes) => randomBytes(bytes).toString("hex"));
  return { trace, id, traceparent: `00-${trace}-${id}-01` };
}

async function serve(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

async function remoteWitness(request, response) {
  if (request.method !== "POST") return response.writeHead(405).end();
  const transport = new StreamableHTTPServerTransport({});
  await createWitness().connect(transport);
  await transport.handleRequest(request, response);
}

async function start(t, endpoint, env = {}) {
  return Daemon.forTest(t, {
    servers: { local: node("support/witness.js"), remote: { url: `${await serve(t, remoteWitness)}/mcp` } },
    traces: { endpoint },
    env: { OTEL_BSP_SCHEDULE_DELAY: "20", ...env },
  });
}

async function traced(t) {
  const collector = await collect(t);
  return { collector, daemon: await start(t, collector.endpoint) };
}

/** Calls the witness's tool, and gives the JSON-RPC reply. */
async function send(daemon, server, { headers, meta, args = {} } = {}) {
  const { url, key } = daemon.http(server);
  const _meta = {
    ...meta,
    "io.modelcontextprotocol/protocolVersion": REVISION.modern,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const response = await fetch(url, {
    method: "POST",
    headers: {
      ...headers,
      authorization: `Bearer ${key}`,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": REVISION.modern,
      "mcp-method": "tools/call",
      "mcp-name": "tell",
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "tell", arguments: args, _meta },
    }),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const text = await response.text();
  return JSON.parse(text.match(/^data: ?(.+)$/m)?.[1] ?? text);
}

/** The same, but gives what reached the witness. */
async function call(daemon, server, options) {
  const { result, error } = await send(daemon, server, options);
  assert.equal(error, undefined);
  return JSON.parse(result.content[0].text);
}

async function rest(daemon, path, traceparent, init) {
  const { url, headers } = daemon.asRunner();
  const response = await fetch(url + path, {
    ...init,
    headers: { ...headers, traceparent, "content-type": "application/json" },
  });
  await response.arrayBuffer();
  return response.status;
}

for (const server of ["local", "remote"]) {
  for (const carrier of ["headers", "meta"]) {
    test(`a call with a traceparent in its ${carrier} continues that trace into a ${server} server`, async (t) => {
      const { collector, daemon } = await traced(t);
      const { trace, id, traceparent } = newParent();
      const seen = await call(daemon, server, { [carrier]: { traceparent, tracestate: "shop=7" } });

      const span = await collector.spanOf(trace);
      assert.partialDeepStrictEqual(span, {
        name: "tools/call tell",
        kind: "SPAN_KIND_SERVER",
        parent: id,
        status: "STATUS_CODE_UNSET",
        attributes: { "gen_ai.tool.name": "tell", "towline.server": server, "towline.caller": "agent" },
        resource: { "service.name": "towline" },
      });
      const passed = { traceparent: `00-${trace}-${span.id}-01`, tracestate: "shop=7" };
      assert.partialDeepStrictEqual(seen, { meta: passed, ...(server === "remote" && { headers: passed }) });
    });
  }
}

test("_meta outranks the header, and a malformed traceparent starts a new trace", async (t) => {
  const { collector, daemon } = await traced(t);
  const [outer, inner] = [newParent(), newParent()];
  await call(daemon, "local", {
    headers: { traceparent: outer.traceparent },
    meta: { traceparent: inner.traceparent },
  });
  assert.equal((await collector.spanOf(inner.trace)).parent, inner.id);

  const seen = await call(daemon, "local", { headers: { traceparent: "00-nonsense" } });
  const [, trace, id] = seen.meta.traceparent.split("-");
  assert.partialDeepStrictEqual(await collector.spanOf(trace), { id, parent: "" });
});

test("a REST request continues the trace of its header", async (t) => {
  const { collector, daemon } = await traced(t);
  const { trace, id, traceparent } = newParent();
  assert.equal(await rest(daemon, "/api/v1/servers/local", traceparent), 200);
  assert.partialDeepStrictEqual(await collector.spanOf(trace), {
    name: "GET /api/v1/servers/{name}",
    parent: id,
    attributes: { "http.response.status_code": 200, "towline.caller": "admin" },
  });
});

test("no span holds an argument, even when the result or the error quotes it", async (t) => {
  const { collector, daemon } = await traced(t);
  const secret = "correct-horse-battery";
  for (const [fail, kind] of [[], ["tool", "tool_error"], ["protocol", "error"]]) {
    const { trace, traceparent } = newParent();
    const reply = await send(daemon, "local", { meta: { traceparent }, args: { secret, fail } });
    assert.ok(JSON.stringify(reply).includes(secret));
    const span = await collector.spanOf(trace);
    assert.equal(span.attributes["error.type"], kind);
    assert.equal(span.status, kind ? "STATUS_CODE_ERROR" : "STATUS_CODE_UNSET");
  }
  const body = JSON.stringify({ action: "tool:local/tell", arguments: { secret } });
  for (const [path, init] of [
    ["/api/v1/policy/test", { method: "POST", body }],
    [`/api/v1/servers/${secret}?cursor=${secret}`],
  ]) {
    const { trace, traceparent } = newParent();
    await rest(daemon, path, traceparent, init);
    await collector.spanOf(trace);
  }
  for (const hidden of [secret, daemon.http().key]) assert.ok(!JSON.stringify(collector.spans()).includes(hidden));
});

for (const [name, value] of [
  ["OTEL_SDK_DISABLED", "True"],
  ["OTEL_TRACES_EXPORTER", "none"],
]) {
  test(`${name}=${value} switches traces off`, async (t) => {
    let exports = 0;
    const endpoint = await serve(t, (_, response) => {
      exports++;
      response.end();
    });
    const daemon = await start(t, endpoint, { [name]: value });
    const { traceparent } = newParent();
    assert.equal((await call(daemon, "local", { meta: { traceparent } })).meta.traceparent, traceparent);
    // Stopping sends whatever spans there are.
    await daemon.stop();
    assert.equal(exports, 0);
  });
}

test("the service is named by OTEL_SERVICE_NAME, or else by OTEL_RESOURCE_ATTRIBUTES", async (t) => {
  const collector = await collect(t);
  const OTEL_RESOURCE_ATTRIBUTES = "service.name=gateway,service.version=7,team=tools";
  for (const [OTEL_SERVICE_NAME, expected] of [
    ["", "gateway"],
    ["edge", "edge"],
  ]) {
    const env = { OTEL_RESOURCE_ATTRIBUTES, OTEL_SERVICE_NAME, OTEL_SDK_DISABLED: "false", OTEL_TRACES_EXPORTER: "otlp" };
    const { trace, traceparent } = newParent();
    await rest(await start(t, collector.endpoint, env), "/api/v1/status", traceparent);
    const { resource } = await collector.spanOf(trace);
    assert.partialDeepStrictEqual(resource, { "service.name": expected, "service.version": "7", team: "tools" });
  }
});

/** More calls than fit in one batch of spans. */
async function assertCallsWork(daemon) {
  for (let number = 0; number < 600; number++) {
    assert.deepEqual((await call(daemon, "local", { args: { number } })).arguments, { number });
  }
}

test("a collector that has died harms no call", async (t) => {
  const { collector, daemon } = await traced(t);
  const { trace, traceparent } = newParent();
  await call(daemon, "local", { meta: { traceparent } });
  await collector.spanOf(trace);
  await collector.stop();
  await assertCallsWork(daemon);
});

test("a collector that never answers harms no call, and the daemon still stops", async (t) => {
  let exports = 0;
  const daemon = await start(t, await serve(t, () => exports++));
  await call(daemon, "local");
  await until("an export", () => exports);
  await assertCallsWork(daemon);
  await daemon.stop();
});
