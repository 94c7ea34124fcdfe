// Keeps what is typed into a field with `data-draft` until it is sent, through any visit to other pages in this tab.

/** @param {HTMLTextAreaElement} field */
function keyOf(field) {
  return `towline-draft:${field.form?.getAttribute("action")}`;
}

/** @param {EventTarget | null} field Any other than a draft is left alone. */
export function saveDraft(field) {
  if (!(field instanceof HTMLTextAreaElement) || !("draft" in field.dataset)) return;
  if (field.value) sessionStorage.setItem(keyOf(field), field.value);
  else sessionStorage.removeItem(keyOf(field));
}

/** @param {boolean} isStale The page has come back from the browser's cache, with what it held when it was left. */
function restore(isStale) {
  for (const field of document.querySelectorAll("textarea")) {
    if (!("draft" in field.dataset)) continue;
    if (isStale || !field.value) field.value = sessionStorage.getItem(keyOf(field)) ?? "";
    else saveDraft(field);
  }
}

export function keepDrafts() {
  restore(false);
  addEventListener("pageshow", ({ persisted }) => persisted && restore(true));
  document.addEventListener("input", ({ target }) => saveDraft(target));
}
