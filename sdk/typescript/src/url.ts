// Where requests go.

import { TowlineError } from "./error.ts";

const ENDPOINT = /\/(ws(\/mcp)?|mcp(\/[^/]+)?|api\/v1(\/.*)?|execute\/stream)$/;

/** The root of the REST routes, from the URL of a daemon or of one of its endpoints. A proxy's prefix is kept. */
export function apiRoot(url: string | URL): URL {
  const web = String(url).replace(/^ws/i, "http");
  if (!/^https?:\/\//i.test(web) || !URL.canParse(web)) {
    throw new TowlineError("usage", "url must be an https, wss, http or ws URL");
  }
  const { origin, pathname, username, password } = new URL(web);
  if (username || password) throw new TowlineError("usage", "url must hold no credentials; give the key as apiKey");
  return new URL(`${origin}${pathname.replace(/\/+$/, "").replace(ENDPOINT, "")}/api/v1/`);
}

/** An id as one segment of a path. */
export function segment(id: string): string {
  // A URL has no way to escape these, and each would name another route.
  if (["", ".", ".."].includes(id)) throw new TowlineError("usage", `"${id}" is not an id`);
  return encodeURIComponent(id);
}
