// The heat map of as many seconds as fit, over the CPU flame graph of the range. That starts
// from the leaves, as it has room for only a few rows.

import { ServedFlame } from "../flame/served.js";
import { HeatMap } from "../history/heat.js";
import { askHistory, chosenStretch, stretchChanges } from "../history/store.js";
import { clockText, lengthOf, SECOND, stretchText } from "../history/time.js";
import { clamp, fill, h, notice, swatch } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { addressWith, change, queryOf } from "../lib/route.js";
import { frameActions } from "../shell/links.js";
import { selectionOf } from "../shell/state.js";

/** @typedef {import("../history/time.js").Stretch} Stretch */

/** The map is of CPU time, whatever profile the other views show. */
const OF_CPU = { profile: "cpu", sample_index: undefined };

/** @param {Frame} frame */
function cpuActions(frame) {
  return frameActions(frame).map((link) => {
    link.search = queryOf({ ...Object.fromEntries(new URLSearchParams(link.search)), ...OF_CPU });
    link.setAttribute("href", link.search);
    return link;
  });
}

/**
 * The seconds to show: from `heat` in the address, else around the range, else the latest.
 * @param {Stretch} axis
 * @param {number} length
 * @param {import("../lib/route.js").Route} route
 */
function shownSeconds(axis, length, route) {
  const range = chosenStretch("range");
  const around = range && range.from - Math.max(0, length - lengthOf(range)) / 2;
  const wanted = /^\d+$/.test(route.heat ?? "")
    ? Number(route.heat) * SECOND
    : (around ?? Infinity);
  const first = clamp(wanted, axis.from, Math.ceil((axis.to - length) / SECOND) * SECOND);
  const from = Math.floor(first / SECOND) * SECOND;
  return { from, to: Math.min(from + length, axis.to) };
}

/**
 * @param {import("../history/store.js").HistoryStore} history
 * @returns {import("./all.js").View}
 */
export function heatView(history) {
  const map = new HeatMap(history, (name, stretch) =>
    change({ ...stretchChanges(name, stretch), heat: (map.data?.from ?? 0) / SECOND }),
  );
  const graph = new ServedFlame("Flame graph of the range", "heat_zoom", cpuActions);
  const hint = notice(
    "Drag over the map for the stacks of that time",
    "Each column is a second, read downwards. A gap is a stall, and what recurs makes a line.",
  );
  const below = h("div", { class: "stage" });
  const pager = h("span", { class: "tools" });
  /** @type {string | undefined} A range chosen on a live map does not move the map. */
  let heldFor;

  /**
   * @param {Stretch} shown
   * @param {Stretch} axis
   * @param {CurvesData} data
   */
  const showPager = (shown, axis, { clocks }) => {
    /** @type {(text: string, from: number) => HTMLElement} */
    const link = (text, from) =>
      h(
        "a",
        {
          id: `heat-${text}`,
          class: "button",
          href: addressWith({ heat: Math.max(0, from) / SECOND }),
        },
        text,
      );
    const step = map.capacity * SECOND;
    const refresh = () => ((heldFor = undefined), change({ heat: undefined }));
    fill(
      pager,
      h("span", {}, `CPU, ${clockText(clocks, shown)}`),
      shown.from > axis.from && link("Earlier", shown.from - step),
      shown.to < axis.to && link("Later", shown.from + step),
      history.isGrowing && h("button", { onclick: refresh }, "Refresh"),
      h(
        "span",
        { class: "legend" },
        history.episodes.length > 0 && swatch("var(--match)", "episode"),
        swatch("var(--hot)", `${duration(map.full)} of CPU or more in 20 ms`),
      ),
    );
  };

  return {
    element: h("div", { class: "stage heat" }, map.element, below),
    tools: [pager],
    focus: () => graph.surface.element.focus(),
    async update(route, signal) {
      const { data } = history;
      if (!data) throw new Error(history.problem);
      const axis = chosenStretch("span") ?? history.whole;
      const shown = shownSeconds(axis, map.capacity * SECOND, route);
      if (lengthOf(shown) <= 0) throw new Error("The history is still empty.");
      const range = chosenStretch("range");
      const isHeld =
        heldFor === `${route.span}` && String((map.data?.from ?? 0) / SECOND) === route.heat;
      if (!isHeld) {
        const cells = await askHistory("heat", { range: stretchText(shown) }, signal);
        map.show({ ...cells, clocks: data.clocks });
        heldFor = `${route.span}`;
      }
      map.surface.invalidate();
      showPager(map.data ?? shown, axis, data);
      const lost = { from: data.from, to: map.data?.detail_from ?? 0 };
      const warnings = [];
      if (lost.to > shown.from)
        warnings.push(
          `From ${clockText(data.clocks, lost)} the samples have lost their own times, to keep the ` +
            "history within its size. The curves and profiles still cover that time, in longer steps.",
        );
      if (!range) fill(below, hint);
      else {
        if (!graph.element.isConnected) fill(below, graph.element);
        const selection = selectionOf({ ...route, ...OF_CPU });
        warnings.push(...(await graph.load({ ...selection, inverted: 1 }, signal)).warnings);
      }
      return { warnings };
    },
  };
}
