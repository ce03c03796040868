// What the views of one function share: its heading, and the table for choosing another.

import { NO_SAMPLES } from "../flame/graph.js";
import { fill, h } from "../lib/dom.js";
import { percent, position } from "../lib/format.js";
import { amount } from "../lib/table.js";
import { functionActions } from "../shell/links.js";
import { showTop } from "./top.js";

/**
 * @param {FunctionRow} row
 * @param {Measures} measures
 */
export function functionHeading(row, { unit, total }) {
  /** @type {(label: string, value: number) => HTMLElement} */
  const figure = (label, value) =>
    h("span", {}, `${label} `, amount(value, unit), ` (${percent(value, total)})`);
  return h(
    "div",
    { class: "function-heading" },
    h(
      "div",
      { class: "details" },
      h("strong", { class: "code", title: row.name }, row.name),
      h("div", { class: "figures" }, figure("Flat", row.flat), figure("Cum", row.cum)),
      h("div", { class: "origin" }, [position(row), row.library].filter(Boolean).join(" · ")),
    ),
    h("div", { class: "actions" }, functionActions(row)),
  );
}

/**
 * A view of the function in the address, or of the heaviest. Searching lists functions instead.
 * @param {string} id
 * @param {HTMLElement} body
 * @param {import("./all.js").View["update"]} updateBody
 * @returns {import("./all.js").View}
 */
export function functionView(id, body, updateBody) {
  const choices = h("div", { class: "page flush" });
  const element = h("div", { class: "stage" }, body);
  return {
    element,
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    update(route, signal) {
      const wanted = route.search ? choices : body;
      if (!wanted.isConnected) fill(element, wanted);
      return route.search ? showTop(choices, route, signal, id) : updateBody(route, signal);
    },
  };
}

/** @param {string | undefined} name */
export function missingFunction(name) {
  return name ? `${name} has no samples here. Search for another function.` : NO_SAMPLES;
}
