// This browser's half of its token. Unlike a cookie, it is out of the reach of other ports; credentials.rs has the rest.

const NAME = "towline-secret";

export const SECRET_HEADER = "x-towline-secret";

/** @returns {string} The secret, which is made when it is first needed. */
export function secret() {
  const stored = localStorage.getItem(NAME);
  if (stored) return stored;
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  const made = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  localStorage.setItem(NAME, made);
  return made;
}
