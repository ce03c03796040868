// The filter dialog, and a chip for each choice in force.

import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { addressWith, change, currentRoute } from "../lib/route.js";
import {
  ASPECTS,
  baseId,
  FILTERS,
  FLAGS,
  loadedProfile,
  profileName,
  selectionOf,
  whichOne,
  without,
} from "./state.js";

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

/**
 * @param {string} name
 * @param {import("../lib/route.js").Route} route
 */
function chipText(name, route) {
  const value = route[name] ?? "";
  const base = name.endsWith("base") && loadedProfile(baseId(route) ?? value);
  if (base) return `${base.name}, ${whichOne(base)}`;
  if (name === "part")
    return value
      .replace(/^part=/, "")
      .replace("verdict=direct", "lost")
      .replace("verdict=", "");
  if (name === "from" || name === "to") return moment(Number(value), 1e3);
  return (value !== "1" || ASPECTS.trace.includes(name)) && value;
}

/**
 * One for each choice in the address. Those that do not shape this view say so.
 * @param {import("../views/all.js").ViewKind} kind
 * @param {import("../lib/route.js").Route} route
 */
export function stateChips({ shows, uses, title }, route) {
  const isTrace = shows === "trace" || (shows === "profile" && profileName(route) === "trace");
  const { base, filters, entries, breakdown, trace } = ASPECTS;
  const used = [
    "unit",
    ...uses.flatMap((aspect) => ASPECTS[aspect]),
    ...(isTrace ? ["group"] : []),
  ];
  /** @type {import("../lib/route.js").Route} */
  const applied = { ...route, ...selectionOf(shows ? route : { ...route, profile: "cpu" }) };
  const names = [...base, ...filters, ...entries, ...breakdown, "unit", ...(isTrace ? trace : [])];
  return names
    .filter((name) => route[name])
    .map((name) => {
      const isUsed = used.includes(name) && applied[name];
      const why = used.includes(name) ? "not for this profile" : `not used in ${title}`;
      const href = addressWith(without(route, [name]));
      const text = chipText(name, route);
      return h(
        "a",
        {
          id: `chip-${name}`,
          class: isUsed ? "chip" : "chip unused",
          href,
          title: `Remove ${name}=${route[name]}`,
        },
        h("b", {}, name),
        text && h("span", { class: "code" }, text),
        !isUsed && h("i", {}, why),
        "×",
      );
    });
}
