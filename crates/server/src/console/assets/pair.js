// Puts this browser's secret into the form that signs it in.

import { part } from "./network.js";
import { secret } from "./secret.js";

part("#secret").setAttribute("value", secret());
part("#sign-in").removeAttribute("disabled");
part("#needs").remove();
