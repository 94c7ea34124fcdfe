// Keeps the page up to date. The socket only says that something has changed, and the page is then fetched again, so
// whatever was missed is made up for by the next fetch.

import { isTouched, update } from "./morph.js";
import { parse, part, pause, Refusal, request, tell } from "./network.js";
import { secret } from "./secret.js";

/** The daemon sends a beat every ten seconds. */
const SILENCE_MS = 25_000;
const PATIENCE_MS = 15_000;

const main = part("#main");
const line = part("#line");

/** @type {WebSocket | undefined} */
let socket;
/** For the next attempt to connect, or for giving a silent socket up. */
let watchdog = 0;
let failures = 0;
let polling = 0;
let isFetching = false;
let isWanted = false;
/** Why the page could not be fetched the last time, which is told only once. */
let refusal = "";
/** Resolves when no finger is down. */
let released = Promise.resolve();

/**
 * @param {"live" | "connecting" | "offline"} state
 * @param {string} words
 */
function show(state, words) {
  if (line.dataset.state === state) return;
  line.dataset.state = state;
  line.textContent = words;
}

async function load() {
  const shown = [...main.querySelectorAll("[data-shown]")].map((element) => element.getAttribute("data-shown"));
  const headers = { "x-shown": shown.slice(-100).join(" ") };
  const response = await request(location.href, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = parse(await response.text());
  await Promise.race([released, pause(3000)]);
  const isUpgraded = part("#main", page).dataset.version !== main.dataset.version;
  if (isUpgraded && !isTouched(main)) location.reload();
  else update(page);
  refusal = "";
}

export async function refresh() {
  isWanted = true;
  if (isFetching) return;
  isFetching = true;
  while (isWanted) {
    isWanted = false;
    const began = performance.now();
    try {
      await load();
    } catch (error) {
      if (!(error instanceof Refusal)) {
        if (socket?.readyState === WebSocket.OPEN) lose();
      } else if (error.message !== refusal) tell((refusal = error.message));
    }
    // A busy daemon or a slow line is asked less often.
    await pause(Math.min(Math.max(200, performance.now() - began), 3000));
  }
  isFetching = false;
  poll();
}

function poll() {
  clearTimeout(polling);
  polling = setTimeout(() => document.hidden || refresh(), Number(main.dataset.every) * 1000);
}

/**
 * @param {() => void} then
 * @param {number} milliseconds
 */
function watch(then, milliseconds) {
  clearTimeout(watchdog);
  watchdog = setTimeout(then, milliseconds);
}

function hangUp() {
  if (!socket) return;
  socket.onopen = socket.onmessage = socket.onclose = null;
  socket.close();
  socket = undefined;
}

function lose() {
  hangUp();
  show("offline", "Offline, retrying");
  watch(connect, Math.min(250 * 2 ** failures++, 4000));
}

/** @param {string} [after] Where the events stood when the page was made. */
function connect(after) {
  hangUp();
  const url = new URL(after ? `/live?after=${after}` : "/live", location.href.replace(/^http/, "ws"));
  const follows = ["approval-update", "reset", ...(main.dataset.follows ?? "").split(" ")];
  socket = new WebSocket(url, `bearer.${secret()}`);
  watch(lose, PATIENCE_MS);
  socket.onopen = () => {
    failures = 0;
    show("live", "Live");
    watch(lose, SILENCE_MS);
    if (!after) refresh();
  };
  socket.onmessage = ({ data }) => {
    watch(lose, SILENCE_MS);
    // Of a hidden page only the count in its title is seen.
    if (document.hidden ? data === "approval-update" : follows.includes(data)) refresh();
  };
  socket.onclose = () => {
    lose();
    // A socket doesn't say why it was refused, and a fetch does.
    refresh();
  };
}

/** After a sleep, a socket can look open and be dead. */
function wake() {
  if (document.hidden) return;
  show("connecting", "Connecting");
  connect();
}

export function keepLive() {
  connect(main.dataset.cursor);
  poll();
  document.addEventListener("visibilitychange", wake);
  addEventListener("online", wake);
  addEventListener("offline", lose);
  addEventListener("pageshow", ({ persisted }) => persisted && wake());
  addEventListener("pointerdown", () => {
    released = new Promise((resolve) => {
      // The click that a release brings comes first.
      onpointerup = onpointercancel = () => setTimeout(resolve, 100);
    });
  });
}
