// Where the threads' time went: groups by start function, one group's threads, and the
// longest stretches.

import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { count, counted, duration, moment, shorterNames } from "../lib/format.js";
import { amount, moreRows, parseSort, sortOf, table } from "../lib/table.js";
import { freshAddress } from "../shell/links.js";
import { pick, PLACE_IN_TRACE, subjectId, without } from "../shell/state.js";
import { STATES, stateBar, stateLegend, threadTitle } from "../timeline/states.js";

/** @typedef {import("../lib/route.js").Route} Route */

const FIRST_ROWS = 200;

/**
 * @param {Route} route
 * @param {import("../lib/route.js").Changes} values
 * @param {string} text
 * @param {string} [style]
 */
function traceLink(route, values, text, style = "code") {
  const href = freshAddress("trace", { ...without(route, PLACE_IN_TRACE), ...values });
  return h("a", { href, class: style, title: text }, text);
}

/**
 * Rows with a stacked bar and a column for each state that occurs.
 * @template {StateTimes} Row
 * @param {string} label
 * @param {import("../lib/table.js").Column<Row>[]} leading
 * @param {Row[]} rows
 * @param {Route} route
 * @param {(row: Row) => number} fullWidth
 */
function timesTable(label, leading, rows, route, fullWidth) {
  /** @type {{key: keyof StateTimes, title: string}[]} */
  const all = [
    { key: "total_ns", title: "Total" },
    ...STATES,
    { key: "gc_ns", title: "GC" },
    { key: "sweep_ns", title: "Sweep" },
  ];
  const sort = sortOf(route, ["exec_ns", ...all.map(({ key }) => key)]);
  const { key: sortName, reversed } = parseSort(sort);
  const sortKey = all.find(({ key }) => key === sortName)?.key ?? "exec_ns";
  const shown = rows
    .toSorted((a, b) => (b[sortKey] - a[sortKey]) * (reversed ? -1 : 1))
    .slice(0, Number(route.rows) || FIRST_ROWS);
  /** @type {import("../lib/table.js").Column<Row>[]} */
  const columns = [
    ...leading,
    { title: "", kind: "chart", cell: (r) => stateBar(r, fullWidth(r)) },
  ];
  for (const { key, title } of all.filter((time) => rows.some((row) => row[time.key] > 0))) {
    columns.push({ title, kind: "number", sort: key, cell: (r) => amount(r[key], "nanoseconds") });
  }
  return [table(label, columns, shown, sort), moreRows(shown.length, rows.length)];
}

/** @param {Stretch} stretch */
function stretchPlace({ what, stack }) {
  const names = stack.map((frame) => frame.function);
  const brief = names.slice(0, 4).map((name) => shorterNames(name)[2]);
  return [
    what !== "busy" && h("span", { class: "badge lead" }, what),
    h("span", { class: "code", title: names.join("\n") }, brief.join(" ← ")),
    what === "busy" && names.length === 0 && h("span", { class: "dim" }, "not sampled"),
  ];
}

/**
 * @param {string} title
 * @param {Stretch[]} stretches
 * @param {Route} route
 */
function slowestTable(title, stretches, route) {
  /** @param {Stretch} stretch */
  const link = ({ thread, start, end }) => {
    const margin = Math.ceil((end - start) / 4);
    const place = {
      window: `${Math.max(0, start - margin)}-${end + margin}`,
      from: start,
      to: end,
    };
    return traceLink(route, { view: "timeline", thread: thread.id, ...place }, threadTitle(thread));
  };
  /** @type {import("../lib/table.js").Column<Stretch>[]} */
  const columns = [
    { title: "Length", kind: "number", cell: (s) => amount(s.end - s.start, "nanoseconds") },
    { title: "At", kind: "number", cell: (s) => moment(s.start, 1e6) },
    { title: "Thread", cell: link },
    { title: "What", kind: "name", cell: (s) => stretchPlace(s) },
  ];
  const content = stretches.length > 0 && table(title, columns, stretches);
  return content && h("section", { class: "card" }, h("h2", {}, title), content);
}

/**
 * @param {TraceData} data
 * @param {Route} route
 */
function groupsPage({ groups, slowest }, route) {
  /** @param {TraceGroup} group */
  const link = (group) =>
    traceLink(route, { view: "trace", group: group.index }, group.start_function);
  /** @type {import("../lib/table.js").Column<TraceGroup>[]} */
  const leading = [
    { title: "Start function", kind: "name", cell: link },
    { title: "Threads", kind: "number", cell: (group) => count(group.count) },
  ];
  const rows = timesTable("Groups", leading, groups, route, (group) => group.total_ns);
  return [
    h("section", { class: "card" }, h("h2", {}, "Threads by start function"), rows),
    h(
      "div",
      { class: "cards" },
      slowestTable("Longest busy stretches", slowest.busy, route),
      slowestTable("Longest waits", slowest.waits, route),
      slowestTable("Longest regions", slowest.regions, route),
    ),
  ];
}

/**
 * @param {TraceGroup} group
 * @param {TraceThread[]} threads
 * @param {Route} route
 */
function groupPage(group, threads, route) {
  /** @param {TraceThread} thread */
  const link = (thread) =>
    traceLink(route, { view: "timeline", thread: thread.id }, threadTitle(thread));
  const longest = threads.reduce((most, thread) => Math.max(most, thread.total_ns), 0);
  const profile = {
    view: "flame",
    profile: subjectId("trace", route),
    sample_index: undefined,
    group: group.index,
  };
  return h(
    "section",
    { class: "card" },
    h(
      "header",
      {},
      traceLink(route, { view: "trace" }, "← All groups", ""),
      h("h2", { class: "grow" }, `${group.start_function}: ${counted(threads.length, "thread")}`),
      traceLink(route, { view: "timeline", group: group.index }, "Timeline", "button"),
      traceLink(route, profile, "Flame graph", "button"),
    ),
    timesTable(
      "Threads",
      [{ title: "Thread", kind: "name", cell: link }],
      threads,
      route,
      () => longest,
    ),
  );
}

/** @returns {import("./all.js").View} */
export function traceView() {
  const element = h("div", { class: "page" });
  const summary = h("span", { class: "dim" });
  return {
    element,
    tools: [summary, stateLegend()],
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    async update(route, signal) {
      const data = await ask("trace", pick(route, ["trace", "group"]), signal);
      const threadCount = data.groups.reduce((sum, group) => sum + group.count, 0);
      const facts = [counted(threadCount, "thread"), counted(data.event_count, "event")];
      if (data.lost_events > 0) facts.push(`${count(data.lost_events)} lost`);
      fill(summary, [duration(data.duration_ns), ...facts].join(" · "));
      const group = data.groups.find(({ index }) => String(index) === route.group);
      if (threadCount === 0)
        fill(element, notice("No threads", "The trace is empty. Record a longer one."));
      else fill(element, group ? groupPage(group, data.threads, route) : groupsPage(data, route));
      return data;
    },
  };
}
