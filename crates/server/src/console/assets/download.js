// Saves what a link with the attribute `download` leads to. Left to itself, a browser would ask without the secret.

import { Refusal, request, tell } from "./network.js";

/** How long the browser is given to start saving a file, before its copy is dropped. */
const KEEP_MS = 60_000;

/** @param {HTMLAnchorElement} link */
async function save(link) {
  const response = await request(link.href);
  const copy = document.createElement("a");
  copy.href = URL.createObjectURL(await response.blob());
  copy.download = link.download;
  copy.click();
  setTimeout(() => URL.revokeObjectURL(copy.href), KEEP_MS);
}

/** @param {MouseEvent} event */
async function download(event) {
  const link = event.target;
  if (!(link instanceof HTMLAnchorElement) || !link.download) return;
  event.preventDefault();
  if (link.hasAttribute("aria-disabled")) return;
  link.setAttribute("aria-disabled", "true");
  try {
    await save(link);
  } catch (error) {
    tell(error instanceof Refusal ? error.message : "The download was cut off. Try again.");
  } finally {
    link.removeAttribute("aria-disabled");
  }
}

export function handleDownloads() {
  document.addEventListener("click", download);
}
