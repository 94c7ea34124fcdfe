// The release archive, the Dockerfile, the Compose file and the systemd unit. No container engine or systemd is
// involved: their commands, variables and configs run as local processes, with paths and ports swapped.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { basename, dirname, join, resolve } from "node:path";
import { after, before, test } from "node:test";

import { parse } from "yaml";

import { temporaryFolder } from "./support/folders.js";
import { descendants, isRunning } from "./support/processes.js";
import { PATIENCE_MS, until } from "./support/wait.js";

const REPOSITORY = resolve(import.meta.dirname, "../..");
const SERVER = join(import.meta.dirname, "fixtures/legacy/stdio.js");

const dist = temporaryFolder({ after });
let archive, unpacked, binary;

before(() => {
  const env = { ...process.env, TOWLINE_BIN: process.env.TOWLINE_BIN ?? join(REPOSITORY, "target/debug/towline") };
  archive = execFileSync(join(REPOSITORY, "scripts/release"), [dist], { env, encoding: "utf8" }).trim();
  execFileSync("tar", ["-xzf", archive], { cwd: dist });
  unpacked = archive.replace(/\.tar\.gz$/, "");
  binary = join(unpacked, "towline");
});

const read = (...path) => readFileSync(join(...path), "utf8");
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v)]));

/** A folder, and processes that have only the variables given to them. All of it goes when the test ends. */
class Machine {
  #children = [];
  #left = new Set();

  constructor(t) {
    t.after(async () => {
      for (const child of this.#children) this.#remember(child);
      for (const pid of [...this.#left].filter(isRunning)) spawnSync("kill", ["-KILL", String(pid)]);
      await until("every process to end", () => ![...this.#left].some(isRunning));
    });
    this.root = temporaryFolder(t);
  }

  #remember(child) {
    if (child.exitCode !== null || child.signalCode !== null) return;
    for (const pid of [child.pid, ...descendants(child.pid)]) this.#left.add(pid);
  }

  #options(env) {
    return { cwd: this.root, env: { PATH: `${unpacked}:${process.env.PATH}`, HOME: this.root, ...env } };
  }

  folder(...path) {
    const folder = join(this.root, ...path);
    mkdirSync(folder, { recursive: true });
    return folder;
  }

  try(env, command, ...args) {
    return spawnSync(command, args, { ...this.#options(env), encoding: "utf8", timeout: PATIENCE_MS });
  }

  run(env, ...command) {
    const { status, stdout, stderr, error } = this.try(env, ...command);
    assert.equal(status, 0, `${command.join(" ")}: ${error ?? stderr}`);
    return stdout;
  }

  /** Starts a daemon or a sidecar, and waits until it prints its address. */
  async start(env, command, ...args) {
    const child = spawn(command, args, { ...this.#options(env), stdio: ["ignore", "pipe", "pipe"] });
    this.#children.push(child);
    let log = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
    const [url] = await until(`${command} to listen`, () => {
      assert.equal(child.exitCode, null, log);
      return log.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/);
    });
    const stop = async () => {
      this.#remember(child);
      child.kill("SIGTERM");
      await until(`${command} to exit`, () => child.exitCode !== null || child.signalCode !== null);
      assert.equal(child.exitCode, 0, log);
    };
    return { pid: child.pid, url, stop };
  }
}

test("the archive matches its checksum, and has the documents and no hidden file", () => {
  assert.match(basename(archive), /^towline-\d+\.\d+\.\d+\S*-\w+-\w+-[\w-]+\.tar\.gz$/);
  execFileSync("sha256sum", ["--check", `${archive}.sha256`], { cwd: dist });
  const files = readdirSync(unpacked, { recursive: true });
  for (const file of ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "docs/guides/deploy.md", "examples/agents/claude.toml"]) {
    assert.ok(files.includes(file), file);
  }
  assert.doesNotMatch(files.join("\n"), /(^|\/)\./m);
  assert.match(read(unpacked, "completions/_towline"), /^#compdef towline/);
  assert.match(read(unpacked, "completions/towline.fish"), /^complete -c towline/m);
});

test("bash completes a command with the archive's script", (t) => {
  const script = `source "$0" && read -r _ completer _ < <(complete -p towline | grep -o -- '-F .*')
    COMP_WORDS=(towline superv) COMP_CWORD=1
    "$completer" towline superv towline && echo "\${COMPREPLY[*]}"`;
  const completions = join(unpacked, "completions/towline.bash");
  assert.equal(new Machine(t).run({}, "bash", "-c", script, completions), "supervise\n");
});

test("the archive's binary serves a server and runs a command, away from the checkout", async (t) => {
  const machine = new Machine(t);
  const daemon = await machine.start({}, binary, "serve", "--listen", "127.0.0.1:0", "--", process.execPath, SERVER);
  assert.match(machine.run({}, binary, "tools"), /test_simple_text/);
  assert.match(machine.run({}, binary, "call", "default", "test_simple_text"), /Ahoy\./);
  assert.equal(machine.run({}, binary, "run", "--", "seq", "3"), "1\n2\n3\n");
  await daemon.stop();
});

/** What the Dockerfile's last stage gives a container. */
function readImage() {
  const stages = read(REPOSITORY, "Dockerfile")
    .replaceAll("\\\n", " ")
    .split(/^FROM /m);
  const all = (word) => [...stages.at(-1).matchAll(new RegExp(`^${word} (.*)`, "gm"))].map(([, rest]) => rest);
  const list = (word) => JSON.parse(all(word)[0].match(/\[.*\]/)[0]);
  const [entrypoint, command, health] = ["ENTRYPOINT", "CMD", "HEALTHCHECK"].map(list);
  assert.deepEqual(entrypoint.slice(0, 2), ["tini", "--"]);
  const env = Object.fromEntries(all("ENV").map((pair) => pair.split("=")));
  return { program: entrypoint.slice(2), command, health, env };
}

/** Compose's `${NAME:-default}` and `${NAME:?error}`, innermost first. */
function interpolate(text, variables) {
  const done = text.replace(/\$\{(\w+):([-?])([^${}]*)\}/g, (_, name, kind, rest) => {
    assert.ok(name in variables || kind === "-", `${name}: ${rest}`);
    return variables[name] ?? rest;
  });
  return done === text ? text : interpolate(done, variables);
}

/** Starts a service as Compose would, and waits for its health check. `peers` are those that have started. */
async function startService(machine, service, peers) {
  const image = readImage();
  const mounts = service.volumes.map((volume) => {
    const [source, target] = volume.source ? [volume.source, volume.target] : volume.split(":");
    const isNamed = !/^[./]/.test(source);
    return [target, isNamed ? machine.folder("volumes", source) : resolve(unpacked, "deploy/compose", source)];
  });
  const swap = (text) => {
    for (const [target, source] of mounts) text = text.replace(new RegExp(`(?<=^|")${target}`, "g"), source);
    for (const [name, peer] of Object.entries(peers)) text = text.replace(`http://${name}:${peer.port}`, peer.url);
    return text;
  };
  const env = mapValues({ ...image.env, ...service.environment }, swap);
  const command = [...image.program, ...(service.command ?? image.command)];

  let listen;
  if (command.includes("serve")) {
    listen = command.splice(command.indexOf("--listen") + 1, 1, "127.0.0.1:0")[0];
    for (const path of [env.TOWLINE_CONFIG, env.TOWLINE_DATA_DIR]) {
      assert.ok(path.startsWith(machine.root) || path.startsWith(unpacked), `${path} is not mounted`);
    }
    writeFileSync(env.TOWLINE_CONFIG, swap(read(env.TOWLINE_CONFIG)));
    assert.doesNotMatch(read(env.TOWLINE_CONFIG).replaceAll(machine.root, "~"), /"\//, "a folder is not mounted");
  } else {
    listen = `${env.SUPERVISE_BIND}:${env.SUPERVISE_PORT}`;
    Object.assign(env, { SUPERVISE_BIND: "127.0.0.1", SUPERVISE_PORT: "0" });
    assert.ok(env.SUPERVISE_QUEUE_DIR.startsWith(machine.root), "the queue is not mounted");
  }
  const [address, port] = listen.split(":");
  assert.equal(address, "0.0.0.0", "nothing outside the container would reach it");
  for (const published of service.ports ?? []) assert.equal(published, `127.0.0.1:${port}:${port}`);
  if (env.CLAUDE_API_URL) assert.equal(env.CLAUDE_API_URL, peers.runner.url);

  const started = await machine.start(env, ...command);
  const check = service.healthcheck?.test.slice(1) ?? image.health;
  const probe = new URL(check.at(-1));
  assert.equal(probe.host, `127.0.0.1:${port}`);
  await until("the health check to pass", () => {
    return machine.try(env, ...check.with(-1, started.url + probe.pathname)).status === 0;
  });
  return { ...started, port, env };
}

test("the Compose file's services run a command remotely, watch the plans and pass a proposal", async (t) => {
  const machine = new Machine(t);
  const text = read(unpacked, "deploy/compose/compose.yaml");
  const variables = { PRP_DIR: machine.folder("plans"), RUNNER_TOKEN: crypto.randomUUID() };
  assert.throws(() => interpolate(text, { PRP_DIR: "." }), /RUNNER_TOKEN/);
  const { services } = parse(interpolate(text, variables), { merge: true });
  assert.deepEqual(services.towline.depends_on, { runner: { condition: "service_healthy" } });
  assert.deepEqual(services.sidecar.volumes, ["queue:/run/supervise/queue"]);
  assert.equal(services.runner.ports, undefined);
  writeFileSync(join(variables.PRP_DIR, "menu.md"), "# PRP-001: Menu\n");

  const up = {};
  for (const name of ["runner", "towline", "sidecar"]) up[name] = await startService(machine, services[name], up);
  assert.deepEqual(Object.keys(up).sort(), Object.keys(services).sort());
  const towline = (...args) => machine.run(up.towline.env, binary, ...args);

  assert.equal(towline("run", "--", "printenv", "TOWLINE_DATA_DIR"), `${up.runner.env.TOWLINE_DATA_DIR}\n`);
  await until("the plan to be listed", () => towline("prp", "list").includes("PRP-001"));

  // Between containers the Host is the service's name. 401 means that it passed, and only the key is missing.
  const statusAs = async (host, { url }) => {
    const [response] = await once(get(`${url}/api/v1/runs`, { agent: false, headers: { host } }), "response");
    return response.resume().statusCode;
  };
  for (const name of ["runner", "towline"]) {
    assert.deepEqual([await statusAs(`${name}:8003`, up[name]), await statusAs("other", up[name])], [401, 403]);
  }

  const params = { name: "pipelock-block", arguments: { allowlist: "example.com\n", justification: "For its docs." } };
  const answer = fetch(up.sidecar.url, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  });
  const { id } = await until("the proposal to arrive", () => JSON.parse(towline("approvals", "--json")).items[0]);
  towline("approve", id);
  assert.match((await (await answer).json()).result.content[0].text, /^status: approved/);

  for (const service of Object.values(up).reverse()) await service.stop();
});

test("the systemd unit's commands reload the config, and a run goes on over a restart", async (t) => {
  const machine = new Machine(t);
  const unit = read(unpacked, "deploy/systemd/towline.service")
    .replaceAll("/usr/local/bin/towline", binary)
    .replace(/(?<==)\/(etc|var)\//g, `${machine.root}$&`);
  const all = (key) => [...unit.matchAll(new RegExp(`^${key}=(.*)`, "gm"))].map(([, value]) => value);
  assert.deepEqual(all("KillMode"), ["process"]);
  assert.deepEqual(["PrivateTmp", "RuntimeDirectory", "RemoveIPC", "DynamicUser"].flatMap(all), []);
  const env = Object.fromEntries(all("Environment").map((pair) => pair.split("=")));
  const state = all("StateDirectory")[0].split(" ");
  assert.deepEqual(
    state.map((path) => machine.folder("var/lib", path)),
    [env.TOWLINE_DATA_DIR, all("WorkingDirectory")[0]],
  );
  mkdirSync(dirname(env.TOWLINE_CONFIG), { recursive: true });
  const configure = (more) => writeFileSync(env.TOWLINE_CONFIG, `listen = "127.0.0.1:0"\n${more}`);
  const start = () => machine.start(env, ...all("ExecStart")[0].split(" "));
  const reload = ({ pid }) =>
    all("ExecReload").every((line) => machine.try(env, ...line.replace("$MAINPID", pid).split(" ")).status === 0);
  const towline = (...args) => machine.run(env, binary, ...args);

  configure("");
  const first = await start();
  configure("misspelt = true");
  assert.equal(reload(first), false);
  configure(`[runners.added]\ncommand = "sh"\nargs = ["-c"]`);
  assert.equal(reload(first), true);
  await until("the reload", () => machine.try(env, binary, "run", "--runner", "added", "--", "true").status === 0);

  const script = "echo before; touch begun; until [ -e go ]; do sleep 0.05; done; echo after";
  const id = towline("run", "--detach", "--", "sh", "-c", script).trim();
  await until("the run to begin", () => existsSync(join(machine.root, "begun")));
  await first.stop();
  const second = await start();
  writeFileSync(join(machine.root, "go"), "");
  assert.equal(towline("logs", "-f", id), "before\nafter\n");
  await second.stop();
});
