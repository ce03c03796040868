// The table of functions. The server sorts and searches, so only one page of rows is sent.

import { NO_SAMPLES } from "../flame/graph.js";
import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { baseName, counted } from "../lib/format.js";
import { amount, moreRows, share, sortOf, table } from "../lib/table.js";
import { functionLink } from "../shell/links.js";
import { pick, selectionOf } from "../shell/state.js";

export const SORTS = ["flat", "cum", "name"];

/**
 * @param {TopData} data
 * @param {string} opens The view that a name leads to.
 * @returns {import("../lib/table.js").Column<FunctionRow>[]}
 */
function topColumns({ unit, total }, opens) {
  const flat = "In the function itself";
  const cum = "In the function and all that it calls";
  return [
    { title: "Flat", kind: "number", sort: "flat", hint: flat, cell: (r) => amount(r.flat, unit) },
    { title: "Flat %", kind: "number", hint: flat, cell: (r) => share(r.flat, total) },
    { title: "Cum", kind: "number", sort: "cum", hint: cum, cell: (r) => amount(r.cum, unit) },
    { title: "Cum %", kind: "number", hint: cum, cell: (r) => share(r.cum, total) },
    { title: "Function", kind: "name", sort: "name", cell: (r) => functionLink(r, opens, 72) },
    { title: "File", kind: "dim", cell: (r) => h("span", { title: r.file }, baseName(r.file)) },
    { title: "Library", kind: "dim", cell: (r) => r.library },
  ];
}

/** @param {string | undefined} search */
export function noRows(search) {
  return search
    ? notice("No match", "No function matches the search. Esc in the search box clears it.")
    : notice("No samples", NO_SAMPLES);
}

/**
 * Fills `element` with the table. Views of one function use it to choose that function.
 * @param {HTMLElement} element
 * @param {import("../lib/route.js").Route} route
 * @param {AbortSignal} signal
 * @param {string} opens
 */
export async function showTop(element, route, signal, opens) {
  const sort = sortOf(route, SORTS);
  const parameters = { ...selectionOf(route), ...pick(route, ["search", "rows"]), sort };
  const data = await ask("top", parameters, signal);
  fill(
    element,
    data.rows.length === 0
      ? noRows(route.search)
      : table("Functions", topColumns(data, opens), data.rows, sort),
    moreRows(data.rows.length, data.row_count),
  );
  return data;
}

/** @returns {import("./all.js").View} */
export function topView() {
  const element = h("div", { class: "page flush" });
  const summary = h("span", { class: "legend" });
  return {
    element,
    tools: [summary],
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    async update(route, signal) {
      const data = await showTop(element, route, signal, "calls");
      const total = h("span", {}, "Total ", amount(data.total, data.unit));
      fill(summary, h("span", {}, counted(data.row_count, "row")), total);
      return data;
    },
  };
}
