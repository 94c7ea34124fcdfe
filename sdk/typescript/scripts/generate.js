// Writes `src/openapi.ts` from a daemon of its own: the debug build, or TOWLINE_BIN.

import { writeFileSync } from "node:fs";

import { Daemon } from "../../../tests/interop/support/daemon.js";
import { TYPES_FILE, typesOf } from "./types.js";

const daemon = new Daemon({});
try {
  await daemon.start();
  writeFileSync(TYPES_FILE, await typesOf(daemon.url));
} finally {
  await daemon.dispose();
}
