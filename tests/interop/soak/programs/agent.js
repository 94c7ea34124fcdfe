// Usage: node agent.js WITNESS
//
// An ACP agent that appends each mark of a prompt to WITNESS. For a mark of the kind `deed` it first asks for
// permission. It replies with the marks that it wrote, and says so if it was refused one.

import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { marksIn } from "../journal.js";

/** @type {Map<string, (result: any) => void>} */
const asked = new Map();

/** @param {object} message */
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));

/** @param {string} mark */
async function mayDo(mark) {
  const toolCall = { toolCallId: mark, title: mark, kind: "execute", rawInput: { command: mark } };
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
  send({ id: mark, method: "session/request_permission", params: { sessionId: "s", toolCall, options } });
  const result = await new Promise((resolve) => asked.set(mark, resolve));
  asked.delete(mark);
  return result?.outcome.optionId === "allow_once";
}

/** @param {string} prompt */
async function takeTurn(prompt) {
  const marks = marksIn(prompt);
  // A rejection's note names only its deed. Nobody would answer a second request for that.
  const isNote = marks.every((mark) => mark.startsWith("deed-"));
  for (const mark of new Set(isNote ? [] : marks)) {
    const isRefused = mark.startsWith("deed-") && !(await mayDo(mark));
    if (!isRefused) appendFileSync(process.argv[2], `${mark}\n`);
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: isRefused ? " No. " : mark } };
    send({ method: "session/update", params: { sessionId: "s", update } });
  }
  return { stopReason: "end_turn" };
}

for await (const line of createInterface(process.stdin)) {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "initialize") send({ id, result: { protocolVersion: 1 } });
  else if (method === "session/new") send({ id, result: { sessionId: "s" } });
  else if (method === "session/prompt") takeTurn(params.prompt[0].text).then((result) => send({ id, result }));
  else asked.get(id)?.(result);
}
