// Links that change one thing in the address, and keep the rest.

import { h } from "../lib/dom.js";
import { briefName, exactPattern } from "../lib/format.js";
import { addressWith, currentRoute } from "../lib/route.js";
import { FILTERS } from "./state.js";

/**
 * The same samples in another view.
 * @param {string} view
 * @param {import("../lib/route.js").Changes} [changes]
 */
export function viewAddress(view, changes) {
  return addressWith({ view, rows: undefined, ...changes });
}

/**
 * A view of other samples, such as a finding's. The range, base and filters stay.
 * @param {string} view
 * @param {import("../lib/route.js").Changes} [changes]
 */
export function freshAddress(view, changes) {
  return viewAddress(view, { part: undefined, search: undefined, zoom: undefined, ...changes });
}

/**
 * @param {string} view
 * @param {string} name
 */
export function functionAddress(view, name) {
  return viewAddress(view, { function: name, line: undefined, search: undefined });
}

/**
 * A function's name, as a link to its callers and callees.
 * @param {{name: string, inlined?: boolean}} row
 * @param {string} [view]
 * @param {number} [longest] About how many characters there is room for.
 */
export function functionLink({ name, inlined }, view = "calls", longest = 60) {
  return [
    h(
      "a",
      { href: functionAddress(view, name), class: "code", title: name },
      briefName(name, longest),
    ),
    inlined && h("span", { class: "badge" }, "inlined"),
  ];
}

/**
 * What can be done with one function. A filter takes all of a line's function, and all of the file
 * that an unnamed frame is in.
 * @param {{name: string} & Partial<Origin>} frame
 */
export function functionActions({ name, filter_text: text }) {
  const route = currentRoute();
  /** @type {(view: string, title: string, key: string) => HTMLAnchorElement[]} */
  const open = (view, title, key) => {
    const link = h(
      "a",
      { href: functionAddress(view, name), class: "button", "data-key": key },
      title,
    );
    return route.view === view ? [] : [link];
  };
  /** @type {(filter: "focus" | "ignore" | "hide", title: string) => HTMLAnchorElement[]} */
  const narrow = (filter, title) => {
    const patterns = [filter !== "focus" && route[filter], exactPattern(text ?? name)];
    const href = addressWith({ [filter]: patterns.filter(Boolean).join("|") });
    const help = `${FILTERS[filter]}: ${text ?? name}`;
    return text === "" ? [] : [h("a", { href, class: "button", title: help }, title)];
  };
  return [
    ...open("calls", "Calls", "c"),
    ...open("source", "Source", "s"),
    ...narrow("focus", "Focus"),
    ...narrow("ignore", "Ignore"),
    ...narrow("hide", "Hide"),
  ];
}

/** @param {Frame} frame */
export function frameActions(frame) {
  return frame.kind === "function" ? functionActions(frame) : [];
}
