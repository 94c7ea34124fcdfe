// Real programs in a sandbox's network: those that use its proxy, and those that ignore it.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { chmodSync, existsSync, realpathSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";

import { writeFiles } from "./support/agent-rig.js";
import { onlyPending, towline } from "./support/approvals.js";
import { BINARY, Daemon } from "./support/daemon.js";
import { whyNoDisk } from "./support/disk.js";
import { temporaryFolder } from "./support/folders.js";
import { startRegistry } from "./support/registry.js";
import { sandboxObstacle } from "./support/sandbox.js";
import { skipOutsideCi } from "./support/skip.js";
import { until } from "./support/wait.js";

const skip = skipOutsideCi(sandboxObstacle() || whyNoDisk());
const BASH = { command: "bash", args: ["-c"] };
const NOBODY = 65534;
const AS_ROOT_OF_A_NAMESPACE = ["unshare", "--user", "--map-root-user"];
const PATH = `${dirname(process.execPath)}:/usr/bin:/bin`;

/** Runs shell text to its end, while the mocks in this process go on answering. */
async function run(daemon, runner, command) {
  const options = { env: daemon.stdio().env, timeout: 60_000 };
  const running = promisify(execFile)(BINARY, ["run", "--no-stdin", "--runner", runner, "--", command], options);
  const { code = 0, stdout, stderr } = await running.catch((failure) => failure);
  return { code, stdout, stderr };
}

describe("through the proxy", { skip }, () => {
  const cleanups = [];
  const scope = { after: (hook) => cleanups.unshift(hook) };
  const output = (command, ...args) => execFileSync(command, args, { encoding: "utf8" }).trim();
  let daemon, registry, python, cargo;

  before(async () => {
    registry = await startRegistry(scope);
    const cwd = temporaryFolder(scope);
    writeFiles(cwd, {
      "ca.pem": registry.certificate,
      "package.json": "{}",
      "crate/Cargo.toml": '[package]\nname = "a"\nedition = "2021"\n[dependencies]\nleft-rope = { version = "1", registry = "mock" }',
      "crate/src/lib.rs": "",
    });
    python = process.env.TOWLINE_PYTHON ?? output("python3", "-c", "import sys; print(sys.executable)");
    const rust = output("rustc", "--print", "sysroot");
    cargo = `PATH=${rust}/bin:$PATH cargo`;
    const pythons = output(python, "-c", "import sys; print(sys.prefix); print(sys.base_prefix)").split("\n");
    const npm = dirname(dirname(realpathSync(output("which", "npm"))));
    const read = [dirname(dirname(process.execPath)), npm, rust, ...pythons];
    const env = { PATH: `${dirname(output("which", "npm"))}:${PATH}`, HOME: cwd };
    const rules = [{ on: `net:${registry.address}`, then: "allow" }];
    daemon = new Daemon({ runners: { default: { cwd, sandbox: { read } } }, rules, clearEnv: true, env });
    scope.after(() => daemon.dispose());
    await daemon.start();
  });
  after(async () => {
    for (const cleanup of cleanups) await cleanup();
  });

  const commands = {
    curl: () => `curl -sS --cacert ca.pem ${registry.url}/file.txt`,
    git: () => `git -c http.sslCAInfo=$PWD/ca.pem clone -q ${registry.url}/repository/.git clone && cat clone/file.txt`,
    npm: () => `npm install --no-audit --loglevel error --fetch-retries 0 --cafile ca.pem --registry ${registry.url}/npm/ left-rope >&2 && node -p 'require("left-rope")'`,
    pip: () =>
      `${python} -m pip install -q --disable-pip-version-check --cert ca.pem --index-url ${registry.url}/pypi --target site left-rope &&
      ${python} site/left_rope.py`,
    cargo: () =>
      `export CARGO_HTTP_CAINFO=$PWD/ca.pem CARGO_REGISTRIES_MOCK_INDEX=sparse+${registry.url}/cargo/
      ${cargo} fetch -q --manifest-path crate/Cargo.toml && cut -c4- .cargo/registry/src/*/left-rope-1.0.0/src/lib.rs`,
    "Node's fetch": () => `NODE_EXTRA_CA_CERTS=ca.pem node -e 'fetch("${registry.url}/file.txt").then((it) => it.text()).then((it) => console.log(it.trim()))'`,
  };
  for (const [name, command] of Object.entries(commands)) {
    test(`${name} gets what it asks for`, async () => {
      const { code, stdout, stderr } = await run(daemon, "default", command());
      assert.deepEqual({ code, stdout }, { code: 0, stdout: "rope\n" }, stderr);
    });
  }

  test("a program that is refused can print why", async (t) => {
    const other = await startRegistry(t);
    const running = run(daemon, "default", `curl -sS -v ${other.url}`);
    towline(daemon, "reject", (await onlyPending(daemon)).id, "--notes", "use the mirror");
    assert.match((await running).stderr, /403 Towline's sandbox refused the connection to 127\.0\.0\.2:.*use the mirror/);
  });
});

/** Starts a mock of each kind, which notes the word that it is sent. */
async function startMocks(t, folder) {
  const heard = [];
  async function listen(kind, ...place) {
    const server = createServer((request, response) => {
      heard.push(`${kind} ${request.url.slice(1)}`);
      response.end();
    });
    t.after(() => server.close().closeAllConnections());
    await once(server.listen(...place), "listening");
    return server.address().port;
  }
  const tcp = await listen("tcp", 0, "127.0.0.1");
  const otherTcp = await listen("other-tcp", 0, "127.0.0.2");
  await listen("unix", { path: join(folder, "mock.sock"), writableAll: true });
  await listen("abstract", `\0${folder}`);
  const udp = createSocket("udp4").on("message", (word) => heard.push(`udp ${word}`));
  t.after(() => udp.close());
  await once(udp.bind(0, "127.0.0.1"), "listening");

  const script = (word) => `
    curl --noproxy '*' http://127.0.0.1:${tcp}/${word} http://127.0.0.2:${otherTcp}/${word}
    curl --noproxy '*' --unix-socket mock.sock http://localhost/${word}
    curl --noproxy '*' --abstract-unix-socket ${folder} http://localhost/${word}
    printf ${word} > /dev/udp/127.0.0.1/${udp.address().port}
    id -u`;
  return { heard, script };
}

const isRoot = process.getuid() === 0;
const USERS = {
  "an ordinary user": { options: isRoot ? { uid: NOBODY } : {}, uid: isRoot ? NOBODY : process.getuid() },
  root: { options: isRoot ? {} : { wrapper: AS_ROOT_OF_A_NAMESPACE }, uid: 0 },
};

for (const [user, { options, uid }] of Object.entries(USERS)) {
  test(`as ${user}, a program that ignores the proxy reaches no mock by TCP, UDP or a Unix socket`, { skip }, async (t) => {
    const cwd = temporaryFolder(t);
    chmodSync(cwd, 0o777);
    const { heard, script } = await startMocks(t, cwd);
    const runners = { default: { ...BASH, cwd, sandbox: true }, free: { ...BASH, cwd } };
    const daemon = await Daemon.forTest(t, { runners, clearEnv: true, env: { PATH, HOME: cwd }, ...options });

    assert.equal((await run(daemon, "default", script("sandboxed"))).stdout, `${uid}\n`);
    await run(daemon, "free", script("free"));
    await until("the datagram", () => heard.includes("udp free"));
    assert.deepEqual(heard, ["tcp free", "other-tcp free", "unix free", "abstract free", "udp free"]);

    // The proxy still leads out.
    const registry = await startRegistry(t);
    const running = run(daemon, "default", `curl -sS --insecure ${registry.url}/file.txt`);
    towline(daemon, "approve", (await onlyPending(daemon)).id);
    assert.equal((await running).stdout, "rope\n");
  });
}

test("where namespaces are closed, the program does not start, and the error names both ways out", { skip }, async (t) => {
  const cwd = temporaryFolder(t);
  const closing = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"';
  const wrapper = [...AS_ROOT_OF_A_NAMESPACE, "sh", "-c", closing, "sh"];
  const runners = { default: { cwd, sandbox: true }, open: { cwd, sandbox: { network: "open" } } };
  const daemon = await Daemon.forTest(t, { runners, wrapper });

  const { code, stderr } = await run(daemon, "default", "touch ran");
  assert.notEqual(code, 0);
  assert.match(stderr, /AppArmor profile.*network = "open"/);
  assert.ok(!existsSync(join(cwd, "ran")));
  assert.equal((await run(daemon, "open", "touch ran")).code, 0);

  writeFiles(cwd, { "config/towline.toml": '[runners.default]\ncwd = "/usr"\nsandbox = true' });
  const check = [...wrapper.slice(1), BINARY, "check", "--json", "--config", join(cwd, "config/towline.toml")];
  const { warnings } = JSON.parse(execFileSync(wrapper[0], check, { encoding: "utf8" }));
  assert.match(warnings.join("\n"), /the runner "default" won't start: .*AppArmor profile/);
});
