// One function's source with the cost of each line, and beside it its instructions.

import { ask } from "../lib/api.js";
import { fill, h, notice, styled } from "../lib/dom.js";
import { baseName, percent } from "../lib/format.js";
import { addressWith, routeFlag } from "../lib/route.js";
import { session } from "../lib/session.js";
import { amount, table } from "../lib/table.js";
import { selectionOf } from "../shell/state.js";
import { functionHeading, functionView, missingFunction } from "./function.js";

/**
 * @typedef {object} CodeRow
 * @property {number} flat
 * @property {number} cum
 * @property {string | null} text
 * @property {number} [line] In the function's own source.
 * @property {string} place What the link to that line says.
 */

/**
 * Rows of source or of instructions. Those of the chosen line are marked on both sides.
 * @param {[string, string]} titles
 * @param {CodeRow[]} rows
 * @param {SourceData} data
 * @param {string | undefined} chosen
 */
function codeTable([placeTitle, title], rows, { unit, function: subject }, chosen) {
  /** @param {number} value */
  const cost = (value) => value !== 0 && amount(value, unit);
  /** @param {CodeRow} row */
  const code = ({ text, cum, line }) =>
    styled(h("pre", { class: `${line}` === chosen && "chosen" }, text ?? " "), {
      "--share": percent(Math.abs(cum), subject?.cum ?? 0),
    });
  /** @param {CodeRow} row */
  const link = ({ line, place }) =>
    h(
      line ? "a" : "span",
      {
        class: "dim",
        href: !!line && addressWith({ line }),
        id: placeTitle === "Line" && `line-${line}`,
      },
      place,
    );
  /** @type {import("../lib/table.js").Column<CodeRow>[]} */
  const columns = [
    { title: "Flat", kind: "number", cell: (row) => cost(row.flat) },
    { title: "Cum", kind: "number", cell: (row) => cost(row.cum) },
    { title: placeTitle, kind: "number", cell: link },
    { title, kind: "name", cell: code },
  ];
  return table(title, columns, rows);
}

/**
 * @param {SourceData} data
 * @param {string | undefined} chosen
 */
function sourcePage(data, chosen) {
  const listings = data.files.flatMap(({ path, problem, lines }) => {
    const rows = lines.map((line) => ({ ...line, place: `${line.line}` }));
    return [
      problem && h("p", { class: "warnings" }, problem),
      rows.length > 0 && codeTable(["Line", path || "No source position"], rows, data, chosen),
    ];
  });
  const none =
    listings.length === 0 &&
    notice("No source", "A row here is no function. Remove the granularity.");
  return h("div", { class: "page flush listing" }, listings, none);
}

/**
 * @param {Answers["instructions"]} answer
 * @param {SourceData} data
 * @param {string | undefined} chosen
 */
function instructionsPage({ assembly }, data, chosen) {
  /** @type {Assembly} */
  const { rows: routines } = JSON.parse(assembly);
  const listed = new Set(
    data.files.flatMap(({ path, lines }) => lines.map(({ line }) => `${baseName(path)}:${line}`)),
  );
  const tables = routines.map(({ name, instructions }) => {
    const rows = instructions.map(({ address, text, target, file, line, flat, cum }) => {
      const position = line ? `${baseName(file ?? "")}:${line}` : "";
      const isOwn = listed.has(position);
      const place = isOwn ? `${line}` : position;
      const code = `${address.toString(16)}  ${text}${target ? `  ; ${target}` : ""}`;
      return { flat, cum, text: code, line: isOwn ? line : undefined, place };
    });
    return codeTable(["From line", `Instructions of ${name}`], rows, data, chosen);
  });
  return tables.length > 0 && h("div", { class: "page flush listing instructions" }, tables);
}

/**
 * The chosen line, else the hottest.
 * @param {Element} page
 */
function revealLine(page) {
  const costs = [...page.querySelectorAll("data")];
  const hottest = costs.sort((a, b) => Math.abs(Number(b.value)) - Math.abs(Number(a.value)))[0];
  (page.querySelector(".chosen") ?? hottest)
    ?.closest("tr")
    ?.firstElementChild?.scrollIntoView({ block: "center" });
}

/** @returns {import("./all.js").View} */
export function sourceView() {
  const body = h("div", { class: "stage" });
  const flag = routeFlag("instructions", "Instructions");
  flag.element.hidden = !session.has_instructions;
  const view = functionView("source", body, async (route, signal) => {
    const parameters = { ...selectionOf(route), function: route.function };
    const [data, instructions] = await Promise.all([
      ask("source", parameters, signal),
      flag.sync() && session.has_instructions && ask("instructions", parameters, signal),
    ]);
    if (!data.function) {
      fill(body, notice("Nothing to show", missingFunction(route.function)));
      return data;
    }
    const beside = instructions && instructionsPage(instructions, data, route.line);
    const columns = h("div", { class: "columns" }, sourcePage(data, route.line), beside);
    fill(body, functionHeading(data.function, data), columns);
    const problems = instructions ? instructions.warnings : [];
    const why = problems.join("; ") || "this function has no machine code of its own";
    const none = instructions && !beside;
    return { warnings: [...data.warnings, ...(none ? [`No instructions: ${why}.`] : problems)] };
  });
  return {
    ...view,
    tools: [flag.element],
    reveal: () => body.querySelectorAll(".listing").forEach((page) => revealLine(page)),
  };
}
