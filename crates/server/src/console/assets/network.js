// Requests to the daemon, and telling of those that fail.

import { secret, SECRET_HEADER } from "./secret.js";

/** The daemon answered, and said no. */
export class Refusal extends Error {}

/**
 * A browser that is no longer signed in is shown the page that says so.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  const headers = new Headers(options?.headers);
  headers.set(SECRET_HEADER, secret());
  const response = await fetch(url, { ...options, headers });
  if (response.ok || response.type === "opaqueredirect") return response;
  if (response.status === 401) location.reload();
  // A proxy answers for a daemon that is away, and not with a problem.
  if (response.headers.get("content-type") !== "application/problem+json") throw new Error(response.statusText);
  throw new Refusal((await response.json()).detail);
}

/**
 * The values in a body of JSON lines.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* values(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
    const lines = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) if (line) yield JSON.parse(line);
  }
}

/** @param {string} html As the daemon has rendered it. */
export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * The element that every page of its kind has.
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export function part(selector, within = document) {
  const found = within.querySelector(selector);
  if (found instanceof HTMLElement) return found;
  throw new Error(`the page has no ${selector}`);
}

/**
 * Shows a message over the page, where it moves nothing.
 * @param {string} message An empty one takes the last away.
 */
export function tell(message) {
  part("#toast").hidden = !message;
  part("#toast p").textContent = message.charAt(0).toUpperCase() + message.slice(1);
  part("#toast button").onclick = () => tell("");
}
