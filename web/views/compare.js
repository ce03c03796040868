// What changed against a base: a flame graph in two colours, over a table.

import { ShapedFlame } from "../flame/served.js";
import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { quantity, relativeChange, signed } from "../lib/format.js";
import { addressWith, routeFlag, routeMenu } from "../lib/route.js";
import { session } from "../lib/session.js";
import { amount, moreRows, sortOf, table } from "../lib/table.js";
import { functionLink } from "../shell/links.js";
import {
  baseId,
  chosenProfile,
  hasBase,
  pick,
  profileName,
  profilesNamed,
  selectionOf,
  whichOne,
} from "../shell/state.js";
import { noRows, SORTS } from "./top.js";

const OTHER_BASES = { base: undefined, base_range: undefined };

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

/** @param {LoadedProfile[]} bases */
function noBase(bases) {
  const links = bases.map((base) =>
    h(
      "a",
      { href: addressWith({ ...OTHER_BASES, diff_base: base.id }), class: "capture" },
      whichOne(base),
    ),
  );
  const how =
    session.live_profiles.length > 0
      ? ["Each capture of this profile can be the base of another."]
      : ["Or name a base when you start:\n", h("code", {}, "sonde web -diff_base BASE NEW")];
  const ranges = "Drag over the curves for a range, and Shift-drag for its base.\n\n";
  return notice(
    "Choose a base to compare with",
    links,
    links.length > 0 && "\n",
    session.has_history && ranges,
    how,
  );
}

/** @returns {import("./all.js").View} */
export function compareView() {
  const graph = new ShapedFlame("Flame graph of the changes");
  const normalize = routeFlag("normalize", "Same total");
  const baseMenu = routeMenu("diff_base", "Base", OTHER_BASES);
  const totals = h("p", { class: "totals" });
  const list = h("div", { class: "page flush" });
  const split = h("div", { class: "stage split" }, graph.element, h("div", {}, totals, list));
  const element = h("div", { class: "stage" }, split);
  const tools = h("span", { class: "tools" }, normalize.element, graph.tools);
  return {
    element,
    tools: [baseMenu.element, tools],
    focus: () => graph.surface.element.focus(),
    async update(route, signal) {
      const chosen = chosenProfile(route);
      const bases = profilesNamed(profileName(route)).filter((base) => base !== chosen);
      /** @type {[string, string][]} */
      const choices = bases.map((base) => [base.id, whichOne(base)]);
      baseMenu.sync(
        [["", route.base_range ? "the base range" : "none"], ...choices],
        baseId(route) ?? "",
      );
      baseMenu.element.hidden = bases.length === 0;
      normalize.sync();
      tools.hidden = !hasBase(route) && !chosen?.is_comparison;
      if (tools.hidden) {
        fill(element, noBase(bases));
        return undefined;
      }
      if (!split.isConnected) fill(element, split);
      const sort = sortOf(route, SORTS);
      // Both sides are shown, so -base is taken as -diff_base.
      const selection = { ...selectionOf(route), base: undefined, diff_base: baseId(route) };
      const [data, { warnings }] = await Promise.all([
        ask("compare", { ...selection, ...pick(route, ["search", "rows"]), sort }, signal),
        graph.load(selection, signal),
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
      return { warnings };
    },
  };
}
