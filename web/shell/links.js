// Which parts of the address choose the samples, and so follow the reader from view to view.

import { h } from "../lib/dom.js";
import { briefName, exactPattern } from "../lib/format.js";
import { addressWith, currentRoute, queryOf } from "../lib/route.js";

/** pprof's filters, under its names. */
export const FILTERS = {
  focus: "Keep stacks through a matching function",
  ignore: "Drop stacks through a matching function",
  hide: "Remove matching frames",
  show: "Keep only matching frames",
  show_from: "Drop the callers above a match",
  prune_from: "Drop the callees below a match",
  tagfocus: "Keep samples by label: thread=worker",
  tagignore: "Drop samples by label",
};

export const FLAGS = {
  fold_runtime: "Charge allocator, lock and runtime internals to their callers",
  noinlines: "Charge inlined functions to their callers",
  relative_percentages: "Take percentages of what the filters leave",
};

/** Set by the command line or by other views, and shown only while they are set. */
const OTHER_CHOICES = [
  ...["granularity", "tagroot", "tagleaf", "tagshow", "taghide"],
  ...["mean", "divide_by", "drop_negative", "showcolumns"],
];

export const BASE_CHOICES = ["base", "diff_base", "normalize"];

/** A part of a trace. */
export const TRACE_CHOICES = ["from", "to", "group", "thread", "depth"];

/** Of the history: the range, the one that it is compared with, and the time on the axis. */
export const TIME_CHOICES = ["range", "base_range", "span"];

export const GRAPH_OPTIONS = ["nodecount", "nodefraction", "edgefraction", "call_tree", "trim"];

export const CHOICES = [
  ...Object.keys({ ...FILTERS, ...FLAGS }),
  ...OTHER_CHOICES,
  ...BASE_CHOICES,
  ...TRACE_CHOICES,
];

/**
 * @param {import("../lib/route.js").Route} route
 * @param {string[]} names
 */
export function pick(route, names) {
  return Object.fromEntries(names.map((name) => [name, route[name]]));
}

/** @param {import("../lib/route.js").Route} route */
export function selectionOf(route) {
  return pick(route, ["profile", "sample_index", "range", "base_range", ...CHOICES]);
}

/**
 * An address that keeps only the time that is being looked at.
 * @param {import("../lib/route.js").Changes} values
 */
export function addressAtSameTime(values) {
  return queryOf({ ...pick(currentRoute(), TIME_CHOICES), ...values });
}

/**
 * The same samples in another view.
 * @param {string} view
 * @param {import("../lib/route.js").Changes} [changes]
 */
export function viewAddress(view, changes) {
  const route = currentRoute();
  const kept = pick(route, ["search", "function", "trace", "span", ...GRAPH_OPTIONS]);
  const showsTrace =
    ["trace", "timeline"].includes(view) || route.profile?.split("@")[0] === "trace";
  const dropped = showsTrace ? {} : pick({}, TRACE_CHOICES);
  return queryOf({ view, ...selectionOf(route), ...kept, ...dropped, ...changes });
}

/**
 * A function's name, as a link to its callers and callees.
 * @param {{name: string, inlined?: boolean}} row
 * @param {string} [view]
 * @param {number} [longest] About how many characters there is room for.
 */
export function functionLink({ name, inlined }, view = "calls", longest = 60) {
  const href = viewAddress(view, { function: name, search: undefined });
  return [
    h("a", { href, class: "code", title: name }, briefName(name, longest)),
    inlined && h("span", { class: "badge" }, "inlined"),
  ];
}

/**
 * What can be done with one function.
 * @param {string} name
 */
export function functionActions(name) {
  const route = currentRoute();
  /** @type {(view: string, text: string, key: string) => HTMLAnchorElement[]} */
  const open = (view, text, key) => {
    const href = viewAddress(view, { function: name, search: undefined });
    const link = h("a", { href, class: "button", "data-key": key }, text);
    return route.view === view ? [] : [link];
  };
  /** @type {(filter: "focus" | "ignore" | "hide", text: string) => HTMLAnchorElement} */
  const narrow = (filter, text) => {
    const patterns = [filter !== "focus" && route[filter], exactPattern(name)];
    const href = addressWith({ [filter]: patterns.filter(Boolean).join("|") });
    return h("a", { href, class: "button", title: FILTERS[filter] }, text);
  };
  return [
    ...open("calls", "Calls", "c"),
    ...open("source", "Source", "s"),
    narrow("focus", "Focus"),
    narrow("ignore", "Ignore"),
    narrow("hide", "Hide"),
  ];
}

/** @param {Frame} frame */
export function frameActions(frame) {
  return frame.kind === "function" ? functionActions(frame.name) : [];
}
