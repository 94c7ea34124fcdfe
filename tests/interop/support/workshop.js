// A daemon with something for each page of the console: servers, agents, plans, rules and a file to propose.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { towline } from "./approvals.js";
import { Daemon } from "./daemon.js";
import { EVERYTHING, node } from "./eras.js";
import { temporaryFolder } from "./folders.js";

/** @import { TestContext } from "node:test" */

export const ALLOWLIST = "# Hosts that the sandbox may reach\ngit.example.net\napi.example.net\n";

/** @param {TestContext} t */
export async function workshop(t) {
  // Agents and runs outlive the daemon, so they are ended first. Hooks run in order.
  t.after(() => {
    for (const agent of ["dev", "reviewer"]) towline(daemon, "agent", "stop", agent);
    for (const { id, finished_at } of JSON.parse(towline(daemon, "ps", "--json")).items) {
      if (!finished_at) daemon.cli("cancel", id);
    }
  });
  const folder = temporaryFolder(t);
  const [plans, allowlist] = [join(folder, "PRPs"), join(folder, "allowlist")];
  mkdirSync(plans);
  writeFileSync(allowlist, ALLOWLIST);
  const daemon = await Daemon.forTest(t, {
    servers: {
      everything: EVERYTHING.legacy,
      warehouse: { command: "/bin/sh", args: ["-c", "echo 'could not read warehouse.db' >&2; exit 1"] },
    },
    agents: {
      dev: { ...node("fixtures/agent.js"), cwd: folder, role: "developer" },
      reviewer: { ...node("fixtures/agent.js"), cwd: folder },
    },
    rules: [
      { on: "run:*", when: 'args.command.contains("push")', then: "ask" },
      { on: "tool:everything/echo", when: 'caller.name == "agent"', then: "ask" },
    ],
    approvals: { hold: "100ms", proposals: { "pipelock-block": { current: allowlist, apply: `cat > ${allowlist}` } } },
    prps: { dirs: [plans] },
  });
  return { daemon, folder, plans, allowlist };
}

/**
 * Has the key `agent` call a tool that is held, and returns the approval's id.
 * @param {Daemon} daemon
 * @param {string} server
 * @param {string} tool
 * @param {object} args
 */
export async function hold(daemon, server, tool, args) {
  const { url, key } = daemon.http(server);
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const mirrors = { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": tool };
  const headers = {
    ...mirrors,
    authorization: `Bearer ${key}`,
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: tool, arguments: args, _meta },
  });
  assert.match(await (await fetch(url, { method: "POST", headers, body })).text(), /pending/);
  return String(JSON.parse(towline(daemon, "approvals", "--json")).items[0].id);
}

/**
 * @param {Daemon} daemon
 * @param {string} path Under `/api/v1/`.
 * @returns {Promise<any>}
 */
export async function read(daemon, path) {
  const { url, headers } = daemon.asRunner();
  const response = await fetch(`${url}/api/v1/${path}`, { headers: { ...headers, connection: "close" } });
  assert.equal(response.status, 200);
  return response.json();
}
