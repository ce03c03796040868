// The words around a flame graph: a box's details, the matched share and the legend.

import { h, swatch } from "../lib/dom.js";
import { percent, position, quantity, relativeChange, signed } from "../lib/format.js";
import { changeColour, originColour } from "./colours.js";

/** @typedef {import("./tree.js").Box} Box */

const LEGEND_LENGTH = 6;

/** @type {Record<string, string>} Code that is in no library. */
export const CODE_TITLES = { python: "Python", generated: "Generated", kernel: "Kernel" };

/**
 * @param {Box} box
 * @param {FlameData} data
 */
function boxFigures({ value, self, base, isNoise }, { unit, total, compared }) {
  /** @type {(label: string, exact: number, text: string) => HTMLElement} */
  const figure = (label, exact, text) =>
    h("span", {}, `${label} `, h("data", { value: exact }, text));
  /** @param {number} part */
  const ofTotal = (part) => `${quantity(part, unit)} (${percent(part, total)})`;
  if (!compared)
    return [figure("Total", value, ofTotal(value)), figure("Self", self, ofTotal(self))];
  const change = `${signed(value - base, unit)} (${relativeChange(base, value)}${isNoise && value !== base ? ", within noise" : ""})`;
  return [
    figure("Base", base, quantity(base, unit)),
    figure("New", value, quantity(value, unit)),
    figure("Change", value - base, change),
  ];
}

/**
 * @param {Box} box
 * @param {FlameData} data
 */
export function describeBox(box, data) {
  const { frame } = box;
  const origin = [
    position(frame),
    CODE_TITLES[frame.code ?? ""] ?? frame.library,
    frame.inlined && "inlined",
  ].filter(Boolean);
  return [
    h("strong", { class: "code" }, frame.name),
    h("div", { class: "figures" }, boxFigures(box, data)),
    origin.length > 0 && h("div", { class: "origin" }, origin.join(" · ")),
  ];
}

/**
 * @param {FlameData} data
 * @param {Box} zoomed
 */
export function describeMatches(data, zoomed) {
  const { matched, matched_at_least: atLeast } = data;
  if (matched === undefined) return [];
  if (matched === 0 && !atLeast) return [zoomed.parent ? "No match in this zoom" : "No match"];
  // Widths are sums of raw values, which a comparison or a mean does not show.
  const showsWidths = !data.compared && zoomed.value === zoomed.width;
  const whole = showsWidths && !zoomed.parent ? data.total : zoomed.width;
  const size = showsWidths ? ` (${quantity(matched, data.unit)})` : "";
  return [
    `Matched ${atLeast ? "at least " : ""}`,
    h("data", { value: matched }, percent(matched, whole)),
    `${zoomed.parent ? " of this zoom" : ""}${size}`,
  ];
}

/** @param {import("./tree.js").FlameTree} tree */
export function describeColours({ data, rows }) {
  if (data.compared) {
    return [
      swatch(changeColour(-1), "▼ shrank"),
      swatch(changeColour(0), "same or noise"),
      swatch(changeColour(1), "▲ grew"),
    ];
  }
  if (data.matched !== undefined) return [];
  /** @type {Map<string, {frame: Frame, area: number}>} */
  const libraries = new Map();
  for (const { frame, width } of rows.flat()) {
    const title = CODE_TITLES[frame.code ?? ""] ?? frame.library;
    if (title) libraries.set(title, { frame, area: (libraries.get(title)?.area ?? 0) + width });
  }
  /** @param {{frame: Frame}} entry These come first, as a narrow legend is cut off. */
  const isKind = ({ frame }) => Number((frame.code ?? "") in CODE_TITLES);
  return [...libraries]
    .sort(([, a], [, b]) => isKind(b) - isKind(a) || b.area - a.area)
    .slice(0, LEGEND_LENGTH)
    .map(([title, { frame }]) => swatch(originColour(frame), title));
}
