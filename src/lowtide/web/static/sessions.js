// The first page: the composer, and a search that goes on until it has a page of matches.

import "./composer.js";
import "./setup.js";
import { $, call } from "./shell.js";

for (let searching; (searching = $(".listing [data-next]")); ) {
  searching.outerHTML = await call(searching.dataset.next);
}
