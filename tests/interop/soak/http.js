// HTTP on connections that the soak can stall, drop and close at will, which `fetch` doesn't allow.

import { Agent, request } from "node:http";

/** @import { IncomingMessage } from "node:http" */

/** How long anything may take. An agent's pause before another try grows to a minute. */
export const PATIENCE_MS = 90_000;

/** A failure that a fault may explain. */
export class CutOff extends Error {}

const pool = new Agent({ keepAlive: true });

/** Closes every connection. */
export const hangUp = () => pool.destroy();

/** @typedef {{method?: string, headers?: Record<string, string>, body?: object, signal?: AbortSignal}} Request */

/**
 * Gives the response, with its body unread.
 * @param {string} url
 * @param {Request} options
 * @returns {Promise<IncomingMessage>}
 */
export function open(url, { body, method = body ? "POST" : "GET", headers, signal }) {
  return new Promise((resolve, reject) => {
    headers = { "content-type": "application/json", ...headers };
    const sending = request(url, { method, headers, signal, agent: pool, timeout: PATIENCE_MS }, resolve);
    sending.on("error", (error) => reject(new CutOff(`${method} ${url}: ${error.message}`)));
    sending.on("timeout", () => {
      reject(new Error(`${method} ${url} was never answered`));
      sending.destroy();
    });
    sending.end(body && JSON.stringify(body));
  });
}

/**
 * Hands over the body as it comes.
 * @param {IncomingMessage} response
 * @param {(text: string) => void} take
 */
export async function pour(response, take) {
  let silent = false;
  response.on("timeout", () => (silent = true));
  try {
    for await (const text of response.setEncoding("utf8")) take(text);
  } catch (error) {
    throw silent ? new Error("a response never ended") : new CutOff(`a response broke off: ${error}`);
  }
}

/**
 * The whole body. A status from 500 is a `CutOff`.
 * @param {IncomingMessage} response
 */
export async function read(response) {
  let text = "";
  await pour(response, (more) => (text += more));
  if (Number(response.statusCode) >= 500) throw new CutOff(`${response.statusCode} ${text}`);
  return text;
}

/**
 * The data of the server-sent events that are whole in this text.
 * @param {string} text
 * @returns {any[]}
 */
export function eventsIn(text) {
  const lines = text.split("\n").slice(0, -1);
  return lines.filter((line) => /^data: ?\S/.test(line)).map((line) => JSON.parse(line.slice("data:".length)));
}
