// Sends forms without leaving the page. What was typed stays until the daemon has taken it.
//
//   data-confirm  a question to ask first
//   data-go       goes to the page that the daemon answers with
//   data-into     shows the answer in the element of this id; data-stream does so with each of several
//   data-once     is safe to send again after a failure, since it keeps its idempotency key
//
// What is sent is what is on the screen. So a section with a changed field stays open, and a form that has sections is
// marked autocomplete="off", which keeps a browser from filling them again after Back or a reload.

import { saveDraft } from "./drafts.js";
import { refresh } from "./live.js";
import { parse, part, Refusal, request, tell, values } from "./network.js";

const PATIENCE_MS = 90_000;
const DOUBLE_TAP_MS = 500;
const UNREACHABLE =
  "The daemon did not answer, so this may or may not have happened. Check once the page is live again.";

/** @type {WeakSet<HTMLFormElement>} */
const sending = new WeakSet();

/**
 * @param {string} id
 * @param {string} html
 */
function fill(id, html) {
  const place = part(`#${id}`);
  place.replaceChildren(...parse(html).body.childNodes);
  place.scrollIntoView({ block: "nearest" });
}

/**
 * @param {HTMLFormElement} form
 * @param {string} id
 * @param {(signal: AbortSignal) => Promise<Response>} post
 */
async function stream(form, id, post) {
  const stop = part("[data-stop]", form);
  const stopping = new AbortController();
  stop.onclick = () => stopping.abort();
  stop.hidden = false;
  try {
    for await (const html of values(await post(stopping.signal))) fill(id, html);
  } catch (error) {
    fill(id, "");
    if (!stopping.signal.aborted) throw error;
  } finally {
    stop.hidden = true;
  }
}

/**
 * Returns a file as its contents in base64, a space, and its name.
 * @param {File} file
 * @returns {Promise<string>}
 */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${String(reader.result).split(",")[1] ?? ""} ${file.name}`);
    reader.onerror = () => reject(new Refusal(`The file ${file.name} can't be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function send(form, submitter) {
  const { go, into, once, stream: streamInto } = form.dataset;
  const body = new URLSearchParams();
  for (const [name, value] of new FormData(form, submitter)) {
    if (typeof value === "string") body.append(name, value);
    else if (value.name) body.append(name, await encode(value));
  }
  if (once !== undefined)
    body.set("once", (form.dataset.once ||= crypto.getRandomValues(new Uint32Array(4)).join("-")));
  const redirect = go === undefined ? "manual" : "follow";
  /** @param {AbortSignal} signal */
  const post = (signal) => request(form.getAttribute("action") ?? "", { method: "POST", body, redirect, signal });
  if (streamInto) return stream(form, streamInto, post);

  const response = await post(AbortSignal.timeout(PATIENCE_MS));
  if (go !== undefined) location.assign(response.url);
  if (into) fill(into, await response.text());
  // What was typed while it was on its way is the start of the next.
  const fields = [...form.querySelectorAll("textarea"), ...form.querySelectorAll("input")];
  for (const field of fields) {
    if (["checkbox", "hidden", "file"].includes(field.type)) continue;
    const sent = body.get(field.name) ?? "";
    if (field.value === sent) field.value = field.defaultValue;
    else if (once !== undefined && field.value.startsWith(sent)) field.value = field.value.slice(sent.length);
    saveDraft(field);
  }
  if (once !== undefined) form.dataset.once = "";
}

/**
 * Whether a form would send something from this section that the daemon did not put there.
 * @param {HTMLDetailsElement} section
 */
function holdsChange(section) {
  // Such a section is switched off when it closes.
  if ("instead" in section.dataset) return false;
  const fields = [...section.querySelectorAll("textarea"), ...section.querySelectorAll("input")];
  const isTyped = fields.some((field) => field.value !== field.defaultValue);
  const isChosen = [...section.querySelectorAll("select")].some((choice) => choice.selectedIndex > 0);
  return isTyped || isChosen;
}

/** @param {MouseEvent} event */
function keepChangeInSight(event) {
  if (!(event.target instanceof Element)) return;
  const section = event.target.closest("form summary")?.parentElement;
  if (section instanceof HTMLDetailsElement && section.open && holdsChange(section)) {
    event.preventDefault();
    tell("This stays open while it holds a change.");
  }
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  // A search only leads to another page, which the browser does by itself.
  if (!(form instanceof HTMLFormElement) || form.getAttribute("method") === "get") return;
  event.preventDefault();
  const unseen = [...form.querySelectorAll("details")].find((section) => !section.open && holdsChange(section));
  if (unseen) {
    unseen.open = true;
    tell("Nothing was sent, since a change was out of sight. Check it, and press the button again.");
    return;
  }
  if (sending.has(form) || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  sending.add(form);
  const buttons = form.querySelectorAll("button:not([data-stop])");
  for (const button of buttons) button.setAttribute("aria-disabled", "true");
  tell("");
  try {
    await send(form, event.submitter);
  } catch (error) {
    tell(error instanceof Refusal ? error.message : UNREACHABLE);
  }
  // The second half of a double tap comes after a quick answer.
  const release = () => {
    sending.delete(form);
    for (const button of buttons) button.removeAttribute("aria-disabled");
  };
  setTimeout(release, "once" in form.dataset ? 0 : DOUBLE_TAP_MS - (performance.now() - event.timeStamp));
  refresh();
}

/** @param {Event} event */
function type({ target: field }) {
  const form = field instanceof Element ? field.closest("form") : null;
  if (form && "once" in form.dataset) form.dataset.once = "";
  if (!(field instanceof HTMLTextAreaElement) || !field.form || field.name !== "draft") return;
  const button = part("[data-edited]", field.form);
  button.dataset.unedited ??= button.textContent ?? "";
  button.textContent = (field.value === field.defaultValue ? button.dataset.unedited : button.dataset.edited) ?? "";
}

/**
 * Enter sends where there is a keyboard with Shift for a new line. On a box to tick or a list it does nothing, where a
 * browser would press the form's first button.
 * @param {KeyboardEvent} event
 */
function press(event) {
  const field = event.target;
  if (event.key !== "Enter") return;
  const isTicked = field instanceof HTMLInputElement && ["checkbox", "radio"].includes(field.type);
  if (isTicked || field instanceof HTMLSelectElement) event.preventDefault();
  if (!(field instanceof HTMLTextAreaElement) || !("enter" in field.dataset)) return;
  if (event.shiftKey || event.isComposing || !(event.ctrlKey || event.metaKey || matchMedia("(hover: hover)").matches))
    return;
  event.preventDefault();
  field.form?.requestSubmit();
}

/**
 * Only what is in sight is sent: a tool's fields, or the JSON that stands for them.
 * @param {Event} event
 */
function toggle({ target: box }) {
  if (!(box instanceof HTMLDetailsElement) || !("instead" in box.dataset)) return;
  part("textarea", box).toggleAttribute("disabled", !box.open);
  box.previousElementSibling?.toggleAttribute("disabled", box.open);
}

export function handleForms() {
  document.addEventListener("toggle", toggle, true);
  document.addEventListener("click", keepChangeInSight);
  document.addEventListener("submit", submit);
  document.addEventListener("input", type);
  document.addEventListener("keydown", press);
}
