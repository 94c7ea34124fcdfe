// Clients that send what libraries won't: a message in pieces, of any size. Each gives the answer as text.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { constants, deflateRawSync, inflateRawSync } from "node:zlib";

import { pour } from "./padding.js";

/** @import { Daemon } from "./daemon.js" */

/** @typedef {Iterable<Buffer | string>} Pieces */

const REVISION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": REVISION,
  "io.modelcontextprotocol/clientCapabilities": {},
};

/** The headers that go with `call` over HTTP. */
export const STATELESS = { "mcp-protocol-version": REVISION, "mcp-method": "tools/call", "mcp-name": "fill" };

export const HELLO = JSON.stringify({
  jsonrpc: "2.0",
  id: 0,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "raw", version: "1" } },
});

/**
 * A call of the tool `fill`.
 * @param {object} args
 * @param {{inSession?: boolean}} [options]
 */
export function call(args, { inSession } = {}) {
  const params = { name: "fill", arguments: args, _meta: inSession ? undefined : META };
  return { jsonrpc: "2.0", id: 1, method: "tools/call", params };
}

/** @param {Pieces} pieces */
const lengthOf = (pieces) => [...pieces].reduce((sum, piece) => sum + Buffer.byteLength(piece), 0);

/**
 * Posts with the admin's key, and stops sending once it is answered. The answer's text starts with its status.
 * @param {Pick<Daemon, "asRunner">} daemon
 * @param {string} path
 * @param {Pieces} pieces
 * @param {{headers?: Record<string, string>, chunked?: boolean}} [options]
 */
export async function postRaw(daemon, path, [...pieces], { headers, chunked } = {}) {
  const { url, headers: key } = daemon.asRunner();
  const sending = request(url + path, {
    method: "POST",
    agent: false,
    headers: {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      connection: "keep-alive",
      ...(chunked ? {} : { "content-length": lengthOf(pieces) }),
      ...key,
      ...headers,
    },
  });
  const pouring = pour(sending, pieces).then(() => sending.end());
  const [response] = await once(sending, "response");
  const answer = `${response.statusCode} ${await text(response)}`;
  sending.on("error", () => {}).destroy();
  await pouring;
  return { answer, session: response.headers["mcp-session-id"] };
}

/**
 * Fails unless a small call is served.
 * @param {Daemon} daemon
 */
export async function assertServing(daemon) {
  const { answer } = await postRaw(daemon, "/mcp/bulk", [JSON.stringify(call({}))], { headers: STATELESS });
  assert.match(answer, /^200 .*"text":"x+"/s);
}

const [FINAL, COMPRESSED, TEXT, CLOSE] = [0x80, 0x40, 1, 8];
const SYNC = { finishFlush: constants.Z_SYNC_FLUSH };

/**
 * A frame's header, with a mask that changes nothing.
 * @param {number} flags
 * @param {number} length
 */
function header(flags, length) {
  const [mark, width] = length < 126 ? [length, 0] : length < 65536 ? [126, 2] : [127, 8];
  const extended = Buffer.from(length.toString(16).padStart(16, "0"), "hex").subarray(8 - width);
  return Buffer.concat([Buffer.of(flags, 0x80 | mark), extended, Buffer.alloc(4)]);
}

/** @type {Record<string, (pieces: (Buffer | string)[]) => Pieces>} The ways to put one message on a WebSocket. */
export const FRAMINGS = {
  "in one frame": (pieces) => [header(FINAL | TEXT, lengthOf(pieces)), ...pieces],
  "in fragments": (pieces) => [
    ...pieces.flatMap((piece, index) => [header(index ? 0 : TEXT, lengthOf([piece])), piece]),
    header(FINAL, 0),
  ],
  deflated(pieces) {
    const blocks = new Map([...new Set(pieces)].map((piece) => [piece, deflateRawSync(piece, SYNC)]));
    const payload = Buffer.concat(pieces.flatMap((piece) => blocks.get(piece) ?? [])).subarray(0, -4);
    return [header(FINAL | COMPRESSED | TEXT, payload.length), payload];
  },
};

/**
 * The messages of a WebSocket, and then "closed CODE REASON".
 * @param {AsyncIterable<Buffer>} socket
 */
async function* messages(socket) {
  let buffer = Buffer.alloc(0);
  for await (const chunk of socket) {
    buffer = Buffer.concat([buffer, chunk]);
    while (buffer.length >= 2) {
      const [flags, mark] = [buffer.readUInt8(0), buffer.readUInt8(1)];
      const start = mark < 126 ? 2 : mark === 126 ? 4 : 10;
      if (buffer.length < start) break;
      const end = start + (mark < 126 ? mark : mark === 126 ? buffer.readUInt16BE(2) : buffer.readUInt32BE(6));
      if (buffer.length < end) break;
      const payload = buffer.subarray(start, end);
      buffer = buffer.subarray(end);
      const opcode = flags & 0x0f;
      if (opcode === CLOSE) yield `closed ${payload.readUInt16BE()} ${payload.subarray(2)}`;
      if (opcode === TEXT) yield String(flags & COMPRESSED ? inflateRawSync(payload, SYNC) : payload);
    }
  }
}

/**
 * Sends one message on a new WebSocket, and gives the first that comes after any greeting.
 * @param {Daemon} daemon
 * @param {string} path
 * @param {Pieces} pieces
 * @param {string} [framing] A key of `FRAMINGS`.
 */
export async function sendRaw(daemon, path, [...pieces], framing = "in one frame") {
  const { url, headers: key } = daemon.asRunner();
  const headers = {
    ...key,
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": `${"A".repeat(22)}==`,
    ...(framing === "deflated" ? { "sec-websocket-extensions": "permessage-deflate" } : {}),
  };
  const [, socket, early] = await once(request(url + path, { headers, agent: false }).end(), "upgrade");
  socket.unshift(early);
  const pouring = pour(socket, FRAMINGS[framing]?.(pieces) ?? assert.fail(framing));
  try {
    for await (const message of messages(socket)) if (!message.includes('"connected"')) return message;
    return "closed without a code";
  } finally {
    socket.destroy();
    await pouring;
  }
}

/**
 * Sends one line through a new `towline stdio`, and gives all that it prints, or how it died.
 * @param {Daemon} daemon
 * @param {Pieces} pieces
 * @param {number} memory The most bytes that it can allocate.
 */
export async function relayRaw(daemon, pieces, memory) {
  const { command, args, env } = daemon.stdio("bulk");
  const child = spawn("prlimit", [`--data=${memory}`, "--core=0", command, ...args], {
    env: { ...env, PATH: process.env.PATH },
  });
  // A relay that dies is reported below.
  child.stdin.on("error", () => {});
  const pouring = pour(child.stdin, [...pieces, "\n"]).then(() => child.stdin.end());
  const [[code, signal], output, errors] = await Promise.all([
    once(child, "close"),
    text(child.stdout),
    text(child.stderr),
    pouring,
  ]);
  return code === 0 ? output : `ended with ${signal ?? code}: ${errors}`;
}
