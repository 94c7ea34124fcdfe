// A Python `websockets` client with no key on `/ws/mcp`, with a Python runner: directly, and through a second daemon.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { Daemon } from "./support/daemon.js";
import { isRunning } from "./support/processes.js";
import { PYTHON } from "./support/python.js";
import { until } from "./support/wait.js";

const CLIENT = join(import.meta.dirname, "support/executor.py");

const PYTHON_RUNNER = { command: PYTHON, args: ["-u", "-c"] };

// Each writes to one stream only.
const SNIPPETS = [
  {
    name: "several lines",
    source: "import json, math\nfor n in (3, 5):\n    print(json.dumps({'n': n, 'f': math.factorial(n)}))",
    stdout: '{"n": 3, "f": 6}\n{"n": 5, "f": 120}\n',
  },
  {
    name: "try and except",
    source: "try:\n    1 / 0\nexcept ZeroDivisionError as error:\n    print('caught', type(error).__name__)",
    stdout: "caught ZeroDivisionError\n",
  },
  { name: "stderr", source: "import sys\nprint('mind the gap', file=sys.stderr)", stderr: "mind the gap\n" },
  { name: "a non-zero exit", source: "print('giving up')\nraise SystemExit(3)", stdout: "giving up\n", exitCode: 3 },
  {
    name: "Unicode, with every character split between writes",
    source: "import os\nfor byte in 'naïve ⚓ 曳航 🚢\\n'.encode() * 200:\n    os.write(1, bytes([byte]))",
    stdout: "naïve ⚓ 曳航 🚢\n".repeat(200),
  },
  {
    name: "large output",
    source: "print(''.join(f'{n} ⚓\\n' for n in range(300_000)), end='')",
    stdout: Array.from({ length: 300_000 }, (_, n) => `${n} ⚓\n`).join(""),
  },
  {
    name: "text that looks like protocol",
    source: String.raw`print('data: [DONE]\r\n\n{"status": "FAILED"}\t\\ $HOME \x1b[0m')`,
    stdout: 'data: [DONE]\r\n\n{"status": "FAILED"}\t\\ $HOME \x1b[0m\n',
  },
  { name: "no trailing newline", source: "print('left open', end='')", stdout: "left open" },
];

/** A unique text, and Python that prints it without containing it, so that only real output can confirm it. */
function newMarker() {
  const id = randomUUID();
  const print = (stream = "stdout") => `import sys; print('marker-' + '${id}', file=sys.${stream})`;
  return { text: `marker-${id}`, print };
}

/** `front` is the daemon that the client talks to, and `host` the one that starts the processes. */
async function start(t, remote) {
  const host = await Daemon.forTest(t, { runners: { default: PYTHON_RUNNER }, noAuth: remote ? false : "run" });
  const front = remote ? await Daemon.forTest(t, { runners: { default: host.asRunner() }, noAuth: "run" }) : host;
  return { front, host };
}

/** For each connection, the messages after its greeting. */
async function converse(t, daemon, mode, commands) {
  const options = { signal: t.signal, maxBuffer: 64 << 20 };
  const { stdout } = await promisify(execFile)(PYTHON, [CLIENT, daemon.url, mode, ...commands], options);
  const connections = JSON.parse(stdout);
  for (const messages of connections) {
    assert.equal(messages[0].method, "connected");
    for (const message of messages) assert.ok(message.jsonrpc === "2.0" && !("id" in message), "not a notification");
  }
  const sessions = new Set(connections.map(([greeting]) => greeting.params.sessionId).filter(Boolean));
  assert.equal(sessions.size, connections.length, "each connection has a session of its own");
  return connections.map((messages) => messages.slice(1));
}

/** Cuts a connection's messages into runs. `steps` has their order, with a stretch of output as one step. */
function toRuns(messages) {
  const runs = [];
  for (const { method, params } of messages) {
    assert.ok(params.runId, `${method} has no runId: ${JSON.stringify(params)}`);
    if (runs.at(-1)?.id !== params.runId) runs.push({ id: params.runId, steps: [], stdout: "", stderr: "" });
    const run = runs.at(-1);
    if (method === "output") run[params.type] += params.content;
    if (method !== "output" || run.steps.at(-1) !== "output") run.steps.push(params.status ?? method);
    if (params.status === "COMPLETED") run.exitCode = params.exit_code;
  }
  return runs;
}

async function execute(t, daemon, mode, commands) {
  const runs = (await converse(t, daemon, mode, commands)).flatMap(toRuns);
  assert.equal(runs.length, commands.length, JSON.stringify(runs.map(({ id, steps }) => ({ id, steps }))));
  return runs;
}

/** A remote runner has one stream, and can only tell failure by breaking it. */
function assertRun(run, remote, { stdout = "", stderr = "", exitCode = 0 }) {
  const broken = remote && exitCode !== 0;
  assert.deepEqual(run.steps, ["RUNNING", "output", ...(broken ? ["error", "FAILED"] : ["COMPLETED"])]);
  assert.equal(run.exitCode, broken ? undefined : exitCode);
  assert.equal(run.stdout, remote ? stdout + stderr : stdout);
  assert.equal(run.stderr, remote ? "" : stderr);
}

function assertVerdict(daemon, run, text, expected) {
  const { status, stdout, stderr } = daemon.cli("verify", run.id, text);
  assert.equal(status, expected, `towline verify ${run.id} ${text} exited with ${status}:\n${stdout}${stderr}`);
}

/** Each run printed its own marker and nothing else; the record confirms that one, and refutes its neighbour's. */
function assertMarkers(daemon, remote, runs, markers) {
  for (const [at, run] of runs.entries()) {
    assertRun(run, remote, { stdout: `${markers[at].text}\n` });
    assertVerdict(daemon, run, markers[at].text, 0);
  }
  assertVerdict(daemon, runs[0], markers[1].text, 2);
}

for (const remote of [false, true]) {
  describe(remote ? "a websockets client, through a remote runner" : "a websockets client", () => {
    test("gets the output of a basic run", async (t) => {
      const { front } = await start(t, remote);
      const [run] = await execute(t, front, "one-connection", ["print(42 * 17)"]);
      assertRun(run, remote, { stdout: "714\n" });
      assertVerdict(front, run, "714", 0);
      assertVerdict(front, run, "715", 2);
    });

    test("runs varied snippets on one connection", async (t) => {
      const { front } = await start(t, remote);
      const markers = SNIPPETS.map(newMarker);
      // The marker goes to the snippet's own stream, since two streams have no order between them.
      const streams = SNIPPETS.map(({ stderr }) => (stderr ? "stderr" : "stdout"));
      const commands = SNIPPETS.map(({ source }, at) => `${markers[at].print(streams[at])}\n${source}`);
      const runs = await execute(t, front, "one-connection", commands);
      for (const [at, snippet] of SNIPPETS.entries()) {
        await t.test(snippet.name, () => {
          assertRun(runs[at], remote, { ...snippet, [streams[at]]: `${markers[at].text}\n${snippet[streams[at]]}` });
          assertVerdict(front, runs[at], markers[at].text, 0);
          assertVerdict(front, runs[at], markers.at(at - 1).text, 2);
        });
      }
    });

    test("keeps 50 connections at once apart", async (t) => {
      const { front } = await start(t, remote);
      const markers = Array.from({ length: 50 }, newMarker);
      const folder = mkdtempSync(join(tmpdir(), "towline-interop-"));
      t.after(() => rmSync(folder, { recursive: true, force: true }));
      // No run prints until all have started, so runs that took turns would never finish.
      const meet = (at) => `import os, signal, time
signal.alarm(60)
os.chdir(${JSON.stringify(folder)})
os.mkdir('${at}')
while len(os.listdir()) < ${markers.length}:
    time.sleep(0.05)`;
      const commands = markers.map((marker, at) => `${meet(at)}\n${marker.print()}`);
      assertMarkers(front, remote, await execute(t, front, "at-once", commands), markers);
    });

    test("reconnects rapidly", async (t) => {
      const { front } = await start(t, remote);
      const markers = Array.from({ length: 20 }, newMarker);
      const commands = markers.map((marker) => marker.print());
      assertMarkers(front, remote, await execute(t, front, "reconnecting", commands), markers);
    });

    test("ends each run that it hangs up on", async (t) => {
      const { front, host } = await start(t, remote);
      const markers = Array.from({ length: 5 }, newMarker);
      const linger = (marker) => `import os, time\nprint(os.getpid(), end=' ')\n${marker.print()}\ntime.sleep(100)`;
      const commands = markers.map(linger);
      for (const [at, run] of (await execute(t, front, "walking-away", commands)).entries()) {
        assert.match(run.stdout, new RegExp(`^\\d+ ${markers[at].text}\n$`));
        await until("the abandoned run to end", () => !isRunning(parseInt(run.stdout)));
        assertVerdict(front, run, markers[at].text, 0);
      }
      await until("the keepers to exit", () => host.processes.length + front.processes.length === 0);
    });
  });
}
