// The filter dialog, and a chip for each choice in force.

import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { addressWith, change, currentRoute } from "../lib/route.js";
import { CHOICES, FILTERS, FLAGS, TRACE_CHOICES } from "./links.js";

const GRANULARITIES = ["functions", "filefunctions", "wholefiles", "lines", "addresses"];

/** @param {import("../lib/route.js").Route} route */
function filterFields(route) {
  /** @type {(name: string, field: HTMLElement, help: string) => HTMLElement} */
  const line = (name, field, help) =>
    h("label", {}, h("code", {}, name), field, h("span", { class: "dim" }, help));
  const granularities = GRANULARITIES.map((name, at) =>
    h("option", { value: at === 0 ? "" : name, selected: route.granularity === name }, name),
  );
  return [
    ...Object.entries(FILTERS).map(([name, help]) =>
      line(
        name,
        h("input", { name, value: route[name], class: "code", spellcheck: "false" }),
        help,
      ),
    ),
    line("granularity", h("select", { name: "granularity" }, granularities), "What one row is"),
    ...Object.entries(FLAGS).map(([name, help]) =>
      line(name, h("input", { name, type: "checkbox", value: 1, checked: !!route[name] }), help),
    ),
  ];
}

export function filterDialog() {
  const fields = h("div", { class: "filter-fields" });
  /** @param {SubmitEvent} event */
  const apply = (event) => {
    event.preventDefault();
    const values = [...fields.querySelectorAll("input"), ...fields.querySelectorAll("select")].map(
      (field) => [field.name, field.matches("[type=checkbox]:not(:checked)") ? "" : field.value],
    );
    element.close();
    change(Object.fromEntries(values));
  };
  const element = h(
    "dialog",
    { "aria-label": "Filters" },
    h(
      "form",
      { onsubmit: apply },
      h("h2", {}, "Filters"),
      fields,
      h(
        "footer",
        {},
        h("span", { class: "dim grow" }, "Patterns are regular expressions, as in pprof."),
        h("button", { type: "button", onclick: () => element.close() }, "Cancel"),
        h("button", { class: "primary" }, "Apply"),
      ),
    ),
  );
  return {
    element,
    open() {
      fill(fields, filterFields(currentRoute()));
      element.showModal();
    },
  };
}

/** @param {import("../lib/route.js").Route} route */
export function filterChips(route) {
  return CHOICES.flatMap((name) => {
    const value = route[name];
    const hasOwnControl = route.view === "compare" && ["diff_base", "normalize"].includes(name);
    if (!value || hasOwnControl) return [];
    const isTime = name === "from" || name === "to";
    const isFlag = value === "1" && !TRACE_CHOICES.includes(name);
    return h(
      "a",
      { class: "chip", href: addressWith({ [name]: undefined }), title: `Remove ${name}=${value}` },
      h("b", {}, name),
      !isFlag && h("span", { class: "code" }, isTime ? moment(Number(value), 1e3) : value),
      "×",
    );
  });
}
