// Tables of numbers: sortable by their headings, and walked with the arrow keys.

import { bindKeys, h, styled } from "./dom.js";
import { count, percent, quantity } from "./format.js";
import { addressWith } from "./route.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import("./dom.js").Child | import("./dom.js").Child[]} cell
 * @property {"number" | "name" | "dim" | "chart"} [kind]
 * @property {string} [sort] Its name in the address, if the table can be sorted by it.
 * @property {string} [hint]
 */

/**
 * "flat" is largest first or from A to Z, and "-flat" the other way.
 * @param {string} sort
 */
export function parseSort(sort) {
  return { key: sort.replace(/^-/, ""), reversed: sort.startsWith("-") };
}

/**
 * The address's order if the table has it, which may be another table's; else the first.
 * @param {import("./route.js").Route} route
 * @param {string[]} keys
 */
export function sortOf({ sort = "" }, keys) {
  return keys.includes(parseSort(sort).key) ? sort : keys[0];
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {string} sort
 */
function heading(column, sort) {
  const attributes = { class: column.kind, title: column.hint, scope: "col" };
  if (!column.sort) return h("th", attributes, column.title);
  const { key, reversed } = parseSort(sort);
  const direction = (column.kind === "number") === reversed ? "ascending" : "descending";
  const href = addressWith({ sort: sort === column.sort ? `-${column.sort}` : column.sort });
  return h(
    "th",
    { ...attributes, "aria-sort": key === column.sort && direction },
    h("a", { href, id: `sort-${column.sort}` }, column.title),
  );
}

/**
 * @param {HTMLTableElement} element
 * @param {number} step
 */
function focusRow(element, step) {
  const rows = [...element.tBodies[0].rows].filter((row) => row.querySelector("a"));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.querySelector("a")?.focus();
}

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} [sort] How the rows have been sorted.
 */
export function table(label, columns, rows, sort = "") {
  /** @param {Row} row */
  const cells = (row) => columns.map((column) => h("td", { class: column.kind }, column.cell(row)));
  const headings = columns.map((column) => heading(column, sort));
  const lines = rows.map((row, at) =>
    h("tr", sort ? { id: `row-${at}`, tabindex: -1 } : {}, cells(row)),
  );
  const element = h(
    "table",
    { "aria-label": label, tabindex: -1 },
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, lines),
  );
  bindKeys(element, {
    ArrowDown: () => focusRow(element, 1),
    ArrowUp: () => focusRow(element, -1),
  });
  return element;
}

/**
 * A rounded quantity that keeps its exact value.
 * @param {number} value
 * @param {string} unit
 * @param {string} [text]
 */
export function amount(value, unit, text = quantity(value, unit)) {
  const title = `${count(value)} ${unit}`;
  return h("data", { value, title, class: value === 0 && "zero" }, text);
}

/**
 * A percentage over a bar of that length.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  return styled(h("span", { class: part === 0 ? "share zero" : "share" }, percent(part, whole)), {
    "--share": percent(Math.abs(part), whole),
  });
}

/**
 * Says how many rows are left out, with a link to more. That has the id of the first new row, which
 * so takes over its focus.
 * @param {number} shown
 * @param {number} available
 */
export function moreRows(shown, available) {
  if (shown >= available) return null;
  return h(
    "p",
    { class: "more" },
    `Showing ${count(shown)} of ${count(available)}. `,
    h("a", { href: addressWith({ rows: shown * 4 }), id: `row-${shown}` }, "Show more"),
  );
}
