// The timeline, and under it the selected slice's stack and the selected range's flame graph.

import { ShapedFlame } from "../flame/served.js";
import { ask } from "../lib/api.js";
import { fill, h, notice, swatch } from "../lib/dom.js";
import { counted, duration, moment } from "../lib/format.js";
import { addressWith, queryOf, routeFlag, routeMenu } from "../lib/route.js";
import { matcherFor } from "../lib/search.js";
import { stackList } from "../lib/stack.js";
import { amount } from "../lib/table.js";
import { viewAddress } from "../shell/links.js";
import { ASPECTS, pick, selectionOf, subjectId, without } from "../shell/state.js";
import { followInput } from "../timeline/input.js";
import { stateLegend, threadTitle } from "../timeline/states.js";
import { Timeline } from "../timeline/timeline.js";

/** @typedef {import("../lib/route.js").Route} Route */

/** @type {[string, string][]} */
const RANGE_PROFILES = [
  ["wall", "all time"],
  ["cpu", "CPU"],
  ["sync", "synchronization"],
  ["io", "I/O"],
  ["syscall", "system calls"],
  ["sched", "scheduler wait"],
  ["sleep", "sleep"],
];

/** @type {[string, string][]} */
const WAKER_DEPTHS = [
  ["2", "2 steps"],
  ["0", "none"],
  ["1", "1 step"],
  ["3", "3 steps"],
  ["8", "8 steps"],
];

/** @param {import("../lib/route.js").Changes} changes */
function closeLink(changes) {
  return h("a", { href: addressWith(changes), class: "button", "aria-label": "Close" }, "×");
}

/** @param {SliceData} slice */
function sliceDetails({ thread, start, end, what, waker, woken, stack }) {
  const wakerAddress = waker && addressWith({ slice: `${waker.id}@${Math.max(0, woken - 1)}` });
  return [
    h(
      "header",
      { class: "bar" },
      h("h2", { class: "grow" }, `${threadTitle(thread)}: ${what}`),
      closeLink({ slice: undefined }),
    ),
    h(
      "div",
      { class: "page" },
      h(
        "p",
        {},
        amount(end - start, "nanoseconds"),
        ` from ${moment(start, 1e3)}`,
        waker && [", woken by ", h("a", { href: wakerAddress }, threadTitle(waker))],
      ),
      stackList(stack),
    ),
  ];
}

function slicePanel() {
  const element = h("section", { class: "pane slice", "aria-live": "polite", hidden: true });
  return {
    element,
    /** @type {(route: Route, signal: AbortSignal) => Promise<SliceData | undefined>} */
    async update({ trace, slice: place }, signal) {
      const [thread, at] = place?.split("@") ?? [];
      const { slice } = place ? await ask("slice", { trace, thread, at }, signal) : {};
      element.hidden = !slice;
      fill(element, slice ? sliceDetails(slice) : []);
      return slice;
    },
  };
}

function rangePanel() {
  const graph = new ShapedFlame("Flame graph of the range");
  graph.links = () => [];
  const kind = routeMenu("kind", "Show");
  const title = h("h2", { class: "grow" });
  const links = h("span", { class: "actions" });
  const bar = h("header", { class: "bar" }, title, graph.inverted.element, kind.element, links);
  const element = h("section", { class: "pane range", hidden: true }, bar, graph.element);
  let loaded = "";
  return {
    element,
    /** @type {(route: Route, threadCount: number, signal: AbortSignal) => Promise<void>} */
    async update(route, threadCount, signal) {
      element.hidden = !route.to;
      if (!route.to) return;
      const [from, to] = [Number(route.from ?? 0), Number(route.to)];
      const profile = { profile: subjectId("trace", route), sample_index: route.kind ?? "wall" };
      const selection = selectionOf({ ...route, ...profile, ...without(route, ASPECTS.base) });
      kind.sync(route.thread ? [...RANGE_PROFILES, ["path", "critical path"]] : RANGE_PROFILES);
      fill(
        title,
        `${duration(to - from)} from ${moment(from, 1e3)}, ${counted(threadCount, "thread")}`,
      );
      fill(
        links,
        h("a", { href: viewAddress("flame", profile), class: "button" }, "Open"),
        closeLink({ from: undefined, to: undefined }),
      );
      const wanted = queryOf({
        ...selection,
        ...pick(route, ["zoom", "inverted", "by", "search"]),
      });
      if (wanted !== loaded) await graph.load(selection, signal);
      loaded = wanted;
    },
  };
}

/** @returns {import("./all.js").View} */
export function timelineView() {
  const timeline = new Timeline();
  followInput(timeline);
  const [slice, range] = [slicePanel(), rangePanel()];
  const hint = h(
    "p",
    { class: "hint" },
    "Drag over a range for its flame graph. Click a slice for its stack, or a thread's name for those that woke it. Zoom with W and S or Ctrl-wheel; pan with A and D or Shift-drag.",
  );
  const noMatch = notice("No match", "No thread's name or start function matches the search.");
  const panels = h("div", { class: "columns" }, range.element, slice.element);
  const scope = h("span", { class: "field" });
  const depth = routeMenu("depth", "Wakers");
  const path = routeFlag("path", "Critical path");
  const legend = stateLegend();
  legend.append(swatch("var(--gc)", "GC"));
  path.element.append(swatch("var(--match)", ""));
  const zoomButtons = h(
    "span",
    { class: "actions" },
    h("button", { onclick: () => timeline.zoom(0.5), "aria-label": "Zoom in" }, "+"),
    h("button", { onclick: () => timeline.zoom(2), "aria-label": "Zoom out" }, "−"),
    h("button", { onclick: () => timeline.moveTo(0, Infinity) }, "Fit"),
  );
  let shownPlace = "";
  noMatch.hidden = true;
  return {
    element: h("div", { class: "stage" }, noMatch, timeline.element, panels, hint),
    tools: [zoomButtons, scope, depth.element, path.element, legend],
    focus: () => timeline.surface.element.focus(),
    async update(route, signal) {
      depth.sync(WAKER_DEPTHS);
      depth.element.hidden = path.element.hidden = !route.thread;
      const pathOf = path.sync() && route.thread;
      const subject = pathOf
        ? { trace: route.trace, path: pathOf, path_from: route.from, path_to: route.to }
        : { trace: route.trace };
      const data = await ask(
        "lanes",
        { ...subject, ...pick(route, ["thread", "group", "depth"]) },
        signal,
      );
      const all = addressWith(without(route, ["thread", "group"]));
      const narrowed = (route.thread || route.group) && h("a", { href: all }, "Show all");
      const matches = matcherFor(route.lanes ?? "");
      const lanes = data.lanes.filter(
        (lane) => matches(threadTitle(lane)) || matches(lane.start_function),
      );
      const some = lanes.length < data.lanes.length && `${lanes.length} of `;
      fill(scope, some, counted(data.lanes.length, "thread"), narrowed);
      noMatch.hidden = !some || lanes.length > 0;
      timeline.element.hidden = !noMatch.hidden;
      const { scene } = timeline;
      scene.subject = route.thread ? Number(route.thread) : undefined;
      scene.range = route.to ? { from: Number(route.from ?? 0), to: Number(route.to) } : undefined;
      panels.hidden = !route.to && !route.slice;
      hint.hidden = !panels.hidden;
      timeline.setLanes({ ...data, lanes }, subject, route.window);
      const [chosen] = await Promise.all([
        slice.update(route, signal),
        range.update(route, data.chosen_count, signal),
        timeline.refresh(),
      ]);
      signal.throwIfAborted();
      scene.slice = chosen && { ...chosen, thread: chosen.thread.id };
      const place = queryOf(pick(route, ["trace", "thread", "group", "slice", "lanes"]));
      if (place !== shownPlace) timeline.reveal(chosen?.thread.id ?? scene.subject, chosen);
      shownPlace = place;
      await timeline.refresh();
      timeline.surface.invalidate();
      return data;
    },
  };
}
