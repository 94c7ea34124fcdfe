// Starts the parts that a page needs.

import { handleDownloads } from "./download.js";
import { keepDrafts } from "./drafts.js";
import { handleForms } from "./forms.js";
import { keepLive } from "./live.js";
import { tidy } from "./morph.js";

handleForms();
handleDownloads();
keepDrafts();
keepLive();
document.getElementById("tidy")?.addEventListener("click", tidy);
for (const scroller of document.querySelectorAll("[data-follow]")) scroller.scrollTop = scroller.scrollHeight;

const terminal = document.getElementById("terminal");
if (terminal) (await import("./output.js")).showOutput(terminal);
