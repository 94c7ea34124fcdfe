// Clients that ask for more than a socket holds, and don't read it.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";

import { ERAS } from "../support/eras.js";
import { until } from "../support/wait.js";
import { read } from "./http.js";
import { answerTo, messagesOf, openMcp, openSession, statelessly, toolCall } from "./mcp.js";
import { accept } from "./work/calls.js";
import { finish, startTree, steer } from "./work/runs.js";

/** @import { Socket } from "node:net" */
/** @import { Dice } from "./dice.js" */
/** @import { World } from "./world.js" */

/** Linux lets a socket that is not read hold about 4 MiB. */
const REPLY_BYTES = 5 << 20;

/**
 * A WebSocket that has sent one message, and reads nothing.
 * @param {World} world
 * @param {string} server
 * @param {object} message
 * @returns {Promise<Socket>}
 */
async function deafWebSocket(world, server, message) {
  const { url, key } = world.daemon.http(server);
  const headers = {
    authorization: `Bearer ${key}`,
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-protocol": "mcp",
    "sec-websocket-key": randomBytes(16).toString("base64"),
  };
  const [, socket] = await once(request(url, { headers, agent: false }).end(), "upgrade");
  const payload = Buffer.from(JSON.stringify(message));
  // A whole text frame with a 16-bit length, and a mask that changes nothing.
  const head = Buffer.from([0x81, 0x80 | 126, payload.length >> 8, payload.length & 0xff, 0, 0, 0, 0]);
  socket.on("error", () => {}).write(Buffer.concat([head, payload]));
  return socket;
}

/**
 * A request that sends half of its body.
 * @param {World} world
 * @param {number} bytes That half.
 * @returns {Promise<Socket>}
 */
export async function halfRequest(world, bytes) {
  const { url, key } = world.daemon.http();
  const headers = {
    authorization: `Bearer ${key}`,
    "content-type": "application/json",
    "content-length": 2 * bytes,
    accept: "application/json, text/event-stream",
  };
  const sending = request(url, { method: "POST", headers, agent: false }).on("error", () => {});
  await new Promise((resolve) => sending.write(Buffer.alloc(bytes, " "), resolve));
  return /** @type {Socket} */ (sending.socket);
}

/**
 * Stalls a client of each kind. They then either `wake` and must get all that is theirs, or `vanish`.
 * @param {World} world
 * @param {Dice} dice
 * @param {number} ms How long their calls take.
 */
export async function stallClients(world, dice, ms) {
  const { journal } = world;
  const server = dice.pick(ERAS);
  const large = dice.below(3);
  const args = [0, 1, 2].map((n) => {
    const mark = journal.mark("call");
    return { mark, ms, times: n === large ? Math.ceil(REPLY_BYTES / mark.length) : 1 };
  });
  const calls = args.map((each) => toolCall(1, "free", each));

  const run = await startTree(world, 10_000);
  const viewer = await world.open(`runs/${run.id}/output?stream=stdout&follow=true`);
  const follower = await world.open(`events?after=${world.feed.cursor}`);
  const session = await openSession(world, server);
  const responses = [
    await openMcp(world, server, { headers: session, body: calls[0] }),
    await openMcp(world, server, statelessly(calls[1])),
  ];
  const others = [
    await deafWebSocket(world, server, statelessly(calls[2]).body),
    await halfRequest(world, 1000),
    follower.socket,
  ];
  await until("the deaf client's call to begin", () => journal.testimony().includes(args[2].mark));

  // A session keeps its replies for resuming, and a large one would swamp the samples of memory. Others just expire.
  async function endSession() {
    if (large === 0) await read(await openMcp(world, server, { headers: session, method: "DELETE" }));
  }

  async function endRun() {
    await steer(world, run, "input", { eof: true });
    await finish(world, run, "completed");
  }

  return {
    async wake() {
      await endRun();
      if ((await read(viewer)) !== run.stdout) journal.breach("kept", `a slow viewer of ${run.id} got other bytes`);
      for (const [n, response] of responses.entries()) {
        accept(world, args[n], answerTo(world, calls[n], await messagesOf(response)));
      }
      for (const socket of others) socket.destroy();
      await endSession();
    },

    async vanish() {
      for (const socket of [viewer.socket, ...responses.map(({ socket }) => socket), ...others]) {
        if (dice.below(2)) socket.resetAndDestroy();
        else socket.destroy();
      }
      await endRun();
      await endSession();
    },
  };
}
