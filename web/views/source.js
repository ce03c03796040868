// One function's source, with the cost of each line.

import { ask } from "../lib/api.js";
import { fill, h, notice, styled } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { amount, table } from "../lib/table.js";
import { selectionOf } from "../shell/links.js";
import { functionHeading, functionView, missingFunction } from "./function.js";

/**
 * @param {SourceFile} file
 * @param {SourceData} data
 */
function listing(file, { unit, function: subject }) {
  /** @param {number} value */
  const cost = (value) => value !== 0 && amount(value, unit);
  /** @param {SourceLine} line */
  const code = ({ text, cum }) =>
    styled(h("pre", {}, text ?? " "), { "--share": percent(Math.abs(cum), subject?.cum ?? 0) });
  /** @type {import("../lib/table.js").Column<SourceLine>[]} */
  const columns = [
    { title: "Flat", kind: "number", cell: (line) => cost(line.flat) },
    { title: "Cum", kind: "number", cell: (line) => cost(line.cum) },
    { title: "Line", kind: "number", cell: (line) => h("span", { class: "dim" }, `${line.line}`) },
    { title: file.path || "No source position", kind: "name", cell: code },
  ];
  return [
    file.problem && h("p", { class: "warnings" }, file.problem),
    table(`Source of ${file.path}`, columns, file.lines),
  ];
}

/** @param {HTMLElement} page */
function revealHottestLine(page) {
  const costs = [...page.querySelectorAll("data")].filter((cost) => cost.closest("tbody"));
  const hottest = costs.sort((a, b) => Math.abs(Number(b.value)) - Math.abs(Number(a.value)))[0];
  hottest?.scrollIntoView({ block: "center" });
}

export function sourceView() {
  const body = h("div", { class: "stage" });
  return functionView("source", body, async (route, signal) => {
    const data = await ask("source", { ...selectionOf(route), function: route.function }, signal);
    if (!data.function) {
      fill(body, notice("Nothing to show", missingFunction(route.function)));
      return data;
    }
    const listings = data.files.flatMap((file) => listing(file, data));
    const page = h("div", { class: "page flush listing" }, listings);
    fill(body, functionHeading(data.function, data), page);
    revealHottestLine(page);
    return data;
  });
}
