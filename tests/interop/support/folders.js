// Folders that go when their test ends.

import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** @param {{after: (hook: () => void) => void}} scope A test, or a suite's hook. */
export function temporaryFolder(scope) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "towline-interop-")));
  scope.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
