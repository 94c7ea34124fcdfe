// Works a fresh copy of the page into the one that is shown, without disturbing whoever uses it.
//
//   data-keep    is left as it is, for as long as the fresh page has it
//   data-same    in the fresh page, stands for the part that is shown
//   data-steady  a list that only grows at its end: what has gone keeps its place, and what has closed its height
//   data-follow  scrolls along while it is at its end
//
// No field's value is touched, and a field that was typed in is never removed. A button that has moved or appeared all
// the same takes no tap for a moment.

import { part } from "./network.js";

const SETTLE_MS = 600;
/** The attributes that the browser or a script sets. */
const OWN = ["style", "open", "aria-disabled", "data-stale", "data-settling"];

/** @param {Element} root */
export function isTouched(root) {
  const fields = [...root.querySelectorAll("textarea"), ...root.querySelectorAll("input")];
  return fields.some(
    (field) => field === document.activeElement || (field.value !== field.defaultValue && field.type !== "checkbox"),
  );
}

/** @param {Node | null} node */
function idOf(node) {
  return node instanceof Element ? node.getAttribute("id") : null;
}

/** @param {Node} node What tells apart those that have no id. */
function kindOf(node) {
  return node instanceof Element ? `${node.tagName}.${node.classList[0]}` : node.nodeName;
}

/** @param {ChildNode} node */
function retire(node) {
  if (node instanceof Element && isTouched(node)) spoil(node);
  else node.remove();
}

/** @param {Element} element It stays, though it stands for nothing any more. */
function spoil(element) {
  element.toggleAttribute("data-stale", true);
  for (const button of element.querySelectorAll("button")) button.disabled = true;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.hasAttribute("data-same") || old.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && !OWN.includes(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.hasAttribute("data-steady")) morphSteadily(old, fresh);
  else morphChildren(old, fresh);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  const unmatched = new Set(old.childNodes);
  const byId = new Map([...unmatched].map((node) => [idOf(node), node]));
  const wanted = [...fresh.childNodes].map((node) => {
    let match = idOf(node) ? byId.get(idOf(node)) : undefined;
    if (!idOf(node)) {
      for (const candidate of unmatched) {
        if (idOf(candidate) || kindOf(candidate) !== kindOf(node)) continue;
        match = candidate;
        break;
      }
    }
    if (!match) return node;
    unmatched.delete(match);
    morph(match, node);
    return match;
  });
  unmatched.forEach(retire);
  let next = old.firstChild;
  for (const node of wanted) {
    while (next && unmatched.has(next)) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphSteadily(old, fresh) {
  const coming = new Map([...fresh.children].map((child) => [child.id, child]));
  for (const child of [...old.children]) {
    const update = coming.get(child.id);
    coming.delete(child.id);
    if (!update) spoil(child);
    else if (child.hasAttribute("data-stale")) child.replaceWith(update);
    else {
      const closes = update.hasAttribute("data-closed") && !child.hasAttribute("data-closed");
      if (closes && child instanceof HTMLElement) child.style.height = `${child.getBoundingClientRect().height}px`;
      morph(child, update);
    }
  }
  while (old.lastElementChild?.hasAttribute("data-stale")) old.lastElementChild.remove();
  old.append(...[...coming.values()].filter((child) => !child.hasAttribute("data-closed")));
}

/** The buttons on the screen, each with where it is. */
function buttons() {
  const all = [...document.querySelectorAll("#main button, #main .button")];
  const placed = all.map((button) => /** @type {const} */ ([button, button.getBoundingClientRect()]));
  return new Map(placed.filter(([, box]) => box.height > 0 && box.bottom > 0 && box.top < innerHeight));
}

/** @param {() => void} change */
function carefully(change) {
  const before = buttons();
  const focused = document.activeElement;
  const around = [];
  for (let element = focused; element; element = element.parentElement) around.push(element);
  const followers = [...document.querySelectorAll("[data-follow]")];
  const atEnd = followers.filter((it) => it.scrollHeight - it.scrollTop - it.clientHeight < 40);

  change();

  for (const follower of atEnd) follower.scrollTop = follower.scrollHeight;
  const [anchor, was] = [...before].findLast(([button]) => button.isConnected) ?? [];
  if (anchor && was && scrollY > 0) scrollBy(0, anchor.getBoundingClientRect().top - was.top);
  for (const [button, { top, left }] of buttons()) {
    const box = before.get(button);
    if (box && Math.abs(box.top - top) < 2 && Math.abs(box.left - left) < 2) continue;
    button.toggleAttribute("data-settling", true);
    setTimeout(() => button.removeAttribute("data-settling"), SETTLE_MS);
  }
  // The keyboard goes on from as near as it can.
  const nearest = around.find((element) => element.isConnected);
  if (document.activeElement === focused || !(nearest instanceof HTMLElement)) return;
  if (nearest !== focused) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

/** @param {Document} page */
export function update(page) {
  document.title = page.title;
  carefully(() => {
    for (const root of ["#tabs", "#main"]) morph(part(root), part(root, page));
  });
}

/**
 * Takes away what has only been keeping its place.
 * @param {Event} event Unless a person asks for it, what they have typed in stays.
 */
export function tidy({ type }) {
  carefully(() => {
    for (const done of document.querySelectorAll("[data-steady] > :is([data-closed], [data-stale])")) {
      if (type === "click" || !isTouched(done)) done.remove();
    }
  });
}

document.addEventListener("visibilitychange", (event) => document.hidden && tidy(event));
