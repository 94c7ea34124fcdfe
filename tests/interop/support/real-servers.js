// Ten popular MCP servers, each with calls that give the same result every time. None reaches beyond loopback.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

import { EVERYTHING, node } from "./eras.js";
import { temporaryFolder } from "./folders.js";
import { PYTHON } from "./python.js";

/** @import { AddressInfo } from "node:net" */

/**
 * @typedef {object} RealServer
 * @property {string} command
 * @property {string[]} args
 * @property {Record<string, string>} [env]
 * @property {[tool: string, args: Record<string, unknown>, shows: RegExp][]} calls What a result `shows` proves
 *   that the server did the work, and did not merely fail in the same way each time.
 * @property {[prompt: string, args: Record<string, string>][]} [prompts]
 * @property {string[]} [reads] The URIs of resources.
 * @property {RegExp} [varies] The numbers and words that its results take from the clock, or from earlier calls.
 */

const TEXT = 'two\nlines, "quoted", ⚓ 🛟';

/** What the servers that call a web service find on loopback, by path. */
const SITE = new Map([
  ["/robots.txt", ["text/plain", ""]],
  ["/page", ["text/html; charset=utf-8", "<title>Harbour</title><h1>Tides ⚓</h1><p>High water is at noon.</p>"]],
  ["/v1/users/me", ["application/json", JSON.stringify({ object: "user", name: TEXT })]],
  ["/v2/context", ["text/plain; charset=utf-8", `How to tie a bowline: ${TEXT}`]],
]);

/** @param {{after: (hook: () => void) => void}} scope */
async function serveSite(scope) {
  const site = createServer((request, response) => {
    const found = SITE.get(new URL(request.url ?? "", "http://127.0.0.1").pathname);
    const [type, body] = found ?? ["application/json", '{"message":"No such berth"}'];
    response.writeHead(found ? 200 : 404, { "content-type": type }).end(body);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  scope.after(() => void site.close().closeAllConnections());
  return `http://127.0.0.1:${/** @type {AddressInfo} */ (site.address()).port}`;
}

/** @param {string} folder */
function makeRepository(folder) {
  mkdirSync(folder);
  writeFileSync(join(folder, "log.txt"), TEXT);
  writeFileSync(join(folder, "long.txt"), `${TEXT}\n`.repeat(20_000));
  writeFileSync(join(folder, "bytes.png"), Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)));
  writeFileSync(join(folder, "knot.js"), "bowline();\n");
  writeFileSync(join(folder, "eslint.config.mjs"), 'export default [{ rules: { "no-undef": "error" } }];\n');
  const identity = ["-c", "user.name=Ishmael", "-c", "user.email=ishmael@example.net"];
  for (const args of [["init"], ["add", "log.txt"], [...identity, "commit", "--message", "Cast off ⚓"]]) {
    execFileSync("git", args, { cwd: folder, env: { PATH: process.env.PATH }, stdio: "pipe" });
  }
}

/**
 * @param {string} script
 * @param {string[]} args
 */
function npm(script, ...args) {
  const program = node(`node_modules/${script}`);
  return { ...program, args: [...program.args, ...args] };
}

/**
 * Gives the servers, a folder that they may use, and the whole environment that they start with.
 * @param {{after: (hook: () => void) => void}} scope
 */
export async function realServers(scope) {
  const site = await serveSite(scope);
  const folder = temporaryFolder(scope);
  const home = join(folder, "home");
  const repo = join(folder, "repo");
  mkdirSync(home);
  makeRepository(repo);

  /** @type {Record<string, RealServer>} */
  const servers = {
    everything: {
      ...EVERYTHING.legacy,
      calls: [
        ["echo", { message: TEXT }, /🛟/],
        ["get-tiny-image", {}, /image\/png/],
        ["get-structured-content", { location: "Chicago" }, /structuredContent/],
        ["get-annotated-message", { messageType: "error", includeImage: true }, /priority/],
        ["get-resource-links", { count: 2 }, /resource_link/],
        ["get-sum", { a: "one" }, /isError/],
      ],
      prompts: [["args-prompt", { city: "Tromsø" }]],
      reads: ["demo://resource/static/document/architecture.md"],
    },
    filesystem: {
      ...npm("@modelcontextprotocol/server-filesystem/dist/index.js", repo),
      calls: [
        ["write_file", { path: join(repo, "new.txt"), content: TEXT }, /Successfully/],
        ["read_text_file", { path: join(repo, "long.txt") }, /🛟/],
        ["read_media_file", { path: join(repo, "bytes.png") }, /AAECAw/],
        ["read_text_file", { path: join(repo, "missing") }, /ENOENT/],
      ],
    },
    memory: {
      ...npm("@modelcontextprotocol/server-memory/dist/index.js"),
      env: { MEMORY_FILE_PATH: join(folder, "memory.jsonl") },
      calls: [
        ["create_entities", { entities: [{ name: "Pequod", entityType: "ship", observations: [TEXT] }] }, /🛟/],
        ["search_nodes", { query: "ship" }, /Pequod/],
        ["delete_entities", { entityNames: ["Pequod"] }, /deleted/],
      ],
    },
    thinking: {
      ...npm("@modelcontextprotocol/server-sequential-thinking/dist/index.js"),
      calls: [
        [
          "sequentialthinking",
          { thought: TEXT, thoughtNumber: 1, totalThoughts: 7, nextThoughtNeeded: true },
          /"totalThoughts":7/,
        ],
      ],
      varies: /(?<=thoughtHistoryLength[\\": ]+)\d+/g,
    },
    git: {
      command: PYTHON,
      args: ["-m", "mcp_server_git", "--repository", repo],
      calls: [
        ["git_log", { repo_path: repo }, /Cast off ⚓/],
        ["git_show", { repo_path: repo, revision: "HEAD" }, /🛟/],
        ["git_show", { repo_path: repo, revision: "no-such" }, /isError/],
      ],
    },
    time: {
      command: PYTHON,
      args: ["-m", "mcp_server_time", "--local-timezone", "UTC"],
      calls: [
        ["convert_time", { source_timezone: "UTC", time: "06:00", target_timezone: "Asia/Kathmandu" }, /T11:45/],
        ["get_current_time", { timezone: "Nowhere/Atlantis" }, /Atlantis/],
      ],
      varies: /\d{4}-\d\d-\d\d|\w+day/g,
    },
    fetch: {
      command: PYTHON,
      args: ["-m", "mcp_server_fetch", "--allow-private-ips"],
      // If it finds Node, it installs a package from npm to read pages with.
      env: { PATH: home },
      calls: [
        ["fetch", { url: `${site}/page` }, /High water/],
        ["fetch", { url: `${site}/missing` }, /404/],
      ],
      prompts: [["fetch", { url: `${site}/page` }]],
    },
    eslint: {
      ...npm("@eslint/mcp/src/mcp-cli.js"),
      calls: [["lint-files", { filePaths: [join(repo, "knot.js")] }, /'bowline' is not defined/]],
    },
    context7: {
      ...npm("@upstash/context7-mcp/dist/index.js"),
      env: { CONTEXT7_API_URL: site, OTEL_SDK_DISABLED: "true" },
      calls: [["query-docs", { libraryId: "/knots/bowline", query: TEXT }, /How to tie/]],
    },
    notion: {
      ...npm("@notionhq/notion-mcp-server/bin/cli.mjs"),
      env: { BASE_URL: site },
      calls: [
        ["API-get-self", {}, /🛟/],
        ["API-get-user", { user_id: "nobody" }, /No such berth/],
      ],
    },
  };
  return { servers, folder, env: { HOME: home, PATH: process.env.PATH ?? "" } };
}
