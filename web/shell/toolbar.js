// The bar above a view: what is shown, search, filters and the view's own tools.

import { fill, h, refill } from "../lib/dom.js";
import { change, currentRoute } from "../lib/route.js";
import { searchBox } from "../lib/search.js";
import { session } from "../lib/session.js";
import { filterDialog, stateChips } from "./filters.js";
import {
  baseCautions,
  choosing,
  loadedProfile,
  profileId,
  profileName,
  profilesNamed,
  rangedProfile,
  splitId,
  subjectId,
  whichOne,
} from "./state.js";

/** @typedef {import("../lib/route.js").Route} Route */
/** @typedef {import("../views/all.js").ViewKind} ViewKind */

/**
 * Those that are known without reading or capturing it.
 * @param {string} name
 */
function typesOf(name) {
  const all = [...profilesNamed(name), ...(session.ranged_profiles ?? [])];
  return all.find((profile) => profile.name === name && profile.sample_types.length > 0);
}

/**
 * Every profile that is held, can be captured or is in the history, by its sample types.
 * @param {Route} route
 */
function profileOptions(route) {
  const isLive = session.live_profiles.length > 0;
  const held = session.loaded_profiles.filter(({ role }) => role !== "base");
  const kept = (isLive || route.range) && session.ranged_profiles;
  const others = [...held, ...(kept || [])].map(({ name }) => name);
  const names = new Set([...session.live_profiles, ...others, profileName(route)]);
  return [...names].map((name) => {
    const { sample_types: types = [], default_type: usual = "" } = typesOf(name) ?? {};
    const index = route.sample_index ?? usual;
    const chosen = name === profileName(route) ? (types[Number(index || NaN)] ?? index) : undefined;
    const listed = new Set([...types, chosen ?? types[0] ?? ""]);
    const options = [...listed].map((type) => {
      const text = type === name || !type ? name : `${name} · ${type}`;
      return h("option", { value: JSON.stringify([name, type]), selected: type === chosen }, text);
    });
    return h("optgroup", { label: name }, options);
  });
}

/**
 * The captures, snapshots or recordings that have what the view shows. None if there is no choice.
 * @param {string} id
 */
function instanceOptions(id) {
  const all = profilesNamed(splitId(id).name);
  const options = all.map((loaded) =>
    h("option", { value: loaded.id, selected: loaded.id === id }, whichOne(loaded)),
  );
  const isPlain = all.every(({ role, id: other }) => role === "main" || other.endsWith("@base"));
  if (isPlain && !splitId(id).tag) return [];
  return loadedProfile(id)
    ? options
    : [...options, h("option", { value: id, selected: true }, "…")];
}

/**
 * @param {HTMLSelectElement} menu
 * @param {HTMLElement[]} options
 */
function showOptions(menu, options) {
  refill(menu, options);
  menu.value = menu.querySelector("option[selected]")?.getAttribute("value") ?? "";
}

export class Toolbar {
  /** @type {ViewKind | undefined} */
  kind;
  filters = filterDialog();
  tools = h("span", { class: "tools" });
  chips = h("div", { class: "bar chips", hidden: true });
  warnings = h("div", { class: "warnings", role: "status", hidden: true });
  filterButton = h("button", { onclick: this.filters.open, title: "Filters (f)" }, "Filters");
  picker = h("select", { "aria-label": "Profile and sample type", onchange: () => this.choose() });
  instances = h("select", { "aria-label": "As of", onchange: () => this.chooseInstance() });
  asOf = h("label", { class: "field" }, "As of", this.instances);

  /** @param {() => void} focusView */
  constructor(focusView) {
    this.search = searchBox(focusView, () => this.kind?.searches ?? "search");
    const controls = [this.picker, this.asOf, this.search.element, this.filterButton, this.tools];
    this.bar = h("div", { class: "bar" }, controls);
    this.element = h("div", {}, this.bar, this.chips, this.warnings, this.filters.element);
    this.keys = {
      "/": this.search.focus,
      p: () => this.picker.focus(),
      f: () => this.filterButton.hidden || this.filters.open(),
    };
  }

  /** Another profile of the same moment if there is one, else of the end or of now. */
  choose() {
    const route = currentRoute();
    const [name, type] = JSON.parse(this.picker.value);
    const { tag } = splitId(profileId(route));
    const same =
      name === profileName(route) ? profileId(route) : loadedProfile(`${name}@${tag}`)?.id;
    const id = same ?? (name === "trace" ? subjectId("trace", route) : name);
    change({ ...choosing(route, id, "profile"), sample_index: type });
  }

  chooseInstance() {
    change(choosing(currentRoute(), this.instances.value, this.kind?.shows ?? "profile"));
  }

  /**
   * @param {ViewKind} kind
   * @param {import("../views/all.js").View} view
   */
  adopt(kind, { tools = [] }) {
    this.kind = kind;
    this.picker.hidden = kind.shows !== "profile";
    this.filterButton.hidden = !kind.uses.includes("filters");
    this.search.element.hidden = !kind.searches;
    this.bar.hidden = !kind.shows && !kind.searches && tools.every((tool) => tool.hidden);
    fill(this.tools, tools);
    this.showWarnings([]);
  }

  /**
   * @param {ViewKind} kind
   * @param {Route} route
   */
  sync(kind, route) {
    showOptions(this.picker, profileOptions(route));
    const isRange = kind.shows === "profile" && rangedProfile(route);
    showOptions(
      this.instances,
      kind.shows && !isRange ? instanceOptions(subjectId(kind.shows, route)) : [],
    );
    this.asOf.hidden = this.instances.length === 0;
    this.search.sync();
    const chips = stateChips(kind, route);
    refill(this.chips, chips);
    this.chips.hidden = chips.length === 0;
  }

  /** @param {string[]} warnings */
  showWarnings(warnings) {
    const route = currentRoute();
    const ofBase = this.kind?.shows === "profile" ? baseCautions(route) : [];
    const lines = new Set([...ofBase, ...warnings, ...session.warnings]);
    fill(
      this.warnings,
      [...lines].map((text) => h("p", {}, text)),
    );
    this.warnings.hidden = lines.size === 0;
  }
}
