// The caller's key, which goes in a header and never in a URL or an error.

import { TowlineError } from "./error.ts";

/** A token, or a function that is asked for one before each request and each reconnect. */
export type ApiKey = string | (() => string | Promise<string>);

export async function authorization(key: ApiKey | undefined): Promise<Record<string, string>> {
  if (key === undefined) return {};
  const token = (typeof key === "string" ? key : await freshToken(key)).trim();
  // The error of `fetch` would quote the token.
  if (!/^[!-~]+$/.test(token)) throw new TowlineError("usage", "apiKey must be one word of printable ASCII");
  return { authorization: `Bearer ${token}` };
}

async function freshToken(key: Exclude<ApiKey, string>): Promise<string> {
  try {
    return await key();
  } catch (cause) {
    // Whatever issues tokens is likely to be out of reach whenever the daemon is.
    throw new TowlineError("connection", "the apiKey function failed", { cause });
  }
}
