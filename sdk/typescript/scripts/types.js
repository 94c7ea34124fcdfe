// What `src/openapi.ts` should hold.

import generate, { astToString } from "openapi-typescript";

export const TYPES_FILE = new URL("../src/openapi.ts", import.meta.url);

const HEADER = "// Generated from the daemon's /openapi.json by `npm run generate`. Do not edit.\n\n";

/** @param {string} daemonUrl */
export async function typesOf(daemonUrl) {
  const response = await fetch(`${daemonUrl}/openapi.json`, { headers: { connection: "close" } });
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
  const options = { defaultNonNullable: false, emptyObjectsUnknown: true };
  return HEADER + astToString(await generate(await response.json(), options));
}
