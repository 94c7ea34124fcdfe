// Rules for all JavaScript in the repository. It sits beside the packages that it imports; run it from the root, as
// `scripts/test lint` does.

import js from "@eslint/js";
import globals from "globals";

const CONSOLE = "crates/server/src/console/assets/*.js";

export default [
  { ignores: ["**/target/", "**/dist/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: [CONSOLE], languageOptions: { globals: globals.nodeBuiltin } },
  { files: [CONSOLE], languageOptions: { globals: globals.browser } },
];
