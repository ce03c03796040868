// What changed against a base: a flame graph in two colours, over a table.

import { ServedFlame } from "../flame/served.js";
import { ask } from "../lib/api.js";
import { bindKeys, fill, h, notice } from "../lib/dom.js";
import { quantity, relativeChange, signed } from "../lib/format.js";
import { change, routeFlag, routeMenu } from "../lib/route.js";
import { amount, moreRows, table } from "../lib/table.js";
import { functionLink, pick, selectionOf } from "../shell/links.js";
import { chosenProfile, rangedProfile } from "../shell/toolbar.js";
import { noRows } from "./top.js";

/**
 * @param {Change} difference
 * @param {string} unit
 */
function changeCell({ base, value, is_noise: isNoise }, unit) {
  const direction = value === base || isNoise ? "dim" : value > base ? "grew" : "shrank";
  const arrow = value === base ? "" : isNoise ? "≈ " : value > base ? "▲ " : "▼ ";
  return h(
    "span",
    { class: direction },
    amount(value - base, unit, arrow + signed(value - base, unit)),
    h("small", { title: isNoise && "Within sampling noise" }, relativeChange(base, value)),
  );
}

/**
 * @param {string} unit
 * @returns {import("../lib/table.js").Column<ChangeRow>[]}
 */
function changeColumns(unit) {
  /** @type {(key: "flat" | "cum", name: string) => import("../lib/table.js").Column<ChangeRow>[]} */
  const columnsOf = (key, name) => [
    { title: `${name} change`, kind: "number", sort: key, cell: (r) => changeCell(r[key], unit) },
    { title: "Base", kind: "number", cell: (row) => amount(row[key].base, unit) },
    { title: "New", kind: "number", cell: (row) => amount(row[key].value, unit) },
  ];
  return [
    ...columnsOf("flat", "Flat"),
    ...columnsOf("cum", "Cum"),
    { title: "Function", kind: "name", sort: "name", cell: (row) => functionLink(row) },
  ];
}

/** @param {Session} session */
function noBase(session) {
  const how =
    session.live_profiles.length > 0
      ? ["Capture this profile a second time, and the first becomes the base."]
      : ["Name a base when you start:\n", h("code", {}, "sonde web -diff_base BASE NEW")];
  const ranges = "Drag over the curves for a range, and Shift-drag for its base.\n\n";
  return notice("Nothing to compare with", session.has_history && ranges, how);
}

/**
 * The profiles that the chosen one can be compared with, the likeliest first.
 * @param {Session} session
 * @param {import("../lib/route.js").Route} route
 */
function possibleBases(session, route) {
  const chosen = chosenProfile(session, route);
  const isRange = rangedProfile(session, route) !== undefined;
  return session.loaded_profiles
    .filter((loaded) => loaded !== chosen && loaded.name === chosen?.name)
    .filter((loaded) => !isRange || (loaded.id === route.diff_base && !route.base_range))
    .reverse();
}

/**
 * @param {Session} session
 * @returns {import("./all.js").View}
 */
export function compareView(session) {
  const graph = new ServedFlame("Flame graph of the changes");
  const inverted = routeFlag("inverted", "Inverted", { zoom: undefined });
  const normalize = routeFlag("normalize", "Same total");
  const baseMenu = routeMenu("diff_base", "Base");
  const totals = h("p", { class: "totals" });
  const list = h("div", { class: "page flush" });
  const split = h("div", { class: "stage split" }, graph.element, h("div", {}, totals, list));
  const element = h("div", { class: "stage" }, split);
  bindKeys(element, { i: inverted.toggle });
  return {
    element,
    tools: [baseMenu.element, normalize.element, inverted.element, graph.matches, graph.legend],
    focus: () => graph.surface.element.focus(),
    async update(route, signal) {
      const bases = possibleBases(session, route);
      baseMenu.sync(bases.map(({ id, title }) => [id, title]));
      const hasRanges = !!route.base_range && rangedProfile(session, route) !== undefined;
      baseMenu.element.hidden = bases.length === 0;
      normalize.element.hidden = bases.length === 0 && !hasRanges;
      normalize.sync();
      if (!route.diff_base && !route.base_range && bases.length > 0) {
        change({ diff_base: route.base ?? bases[0].id, base: undefined }, { replace: true });
        signal.throwIfAborted();
      }
      if (!route.diff_base && !hasRanges && !chosenProfile(session, route)?.is_comparison) {
        fill(element, noBase(session));
        return undefined;
      }
      if (!split.isConnected) fill(element, split);
      const { sort = "flat" } = route;
      const selection = selectionOf(route);
      const [data] = await Promise.all([
        ask("compare", { ...selection, ...pick(route, ["search", "rows"]), sort }, signal),
        graph.load({ ...selection, inverted: Number(inverted.sync()) }, signal),
      ]);
      const { sum, unit, rows } = data;
      const range = `Total: ${quantity(sum.base, unit)} → ${quantity(sum.value, unit)}`;
      const key = h("span", { class: "legend" }, "≈ marks a change within sampling noise");
      fill(totals, range, changeCell(sum, unit), key);
      fill(
        list,
        rows.length === 0
          ? noRows(route.search)
          : table("Changes", changeColumns(unit), rows, sort),
        moreRows(rows.length, data.row_count),
      );
      return data;
    },
  };
}
