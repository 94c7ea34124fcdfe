// The interpreter that has the packages of requirements.txt.

import { join } from "node:path";

export const PYTHON =
  process.env.TOWLINE_PYTHON ?? join(import.meta.dirname, "../../../target/tools/interop/bin/python");
