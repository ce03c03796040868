// The bar above a view: the profile and sample type, search, filters and the view's own tools.

import { fill, h, refill } from "../lib/dom.js";
import { change, currentRoute } from "../lib/route.js";
import { searchBox } from "../lib/search.js";
import { filterChips, filterDialog } from "./filters.js";
import { BASE_CHOICES, pick, TRACE_CHOICES } from "./links.js";

/** @typedef {import("../lib/route.js").Route} Route */

/**
 * The profile of the history that the address's range applies to, if any.
 * @param {Session} session
 * @param {Route} route
 */
export function rangedProfile({ ranged_profiles }, { profile = "cpu", range }) {
  return range ? ranged_profiles?.find(({ name }) => name === profile.split("@")[0]) : undefined;
}

/**
 * The profile that the address names, else the first.
 * @param {Session} session
 * @param {Route} route
 */
export function chosenProfile(session, route) {
  const loaded = session.loaded_profiles.find(({ id }) => !route.profile || id === route.profile);
  return rangedProfile(session, route) ?? loaded;
}

/**
 * @param {Session} session
 * @param {Route} route
 */
function profileOptions(session, route) {
  const chosen = chosenProfile(session, route);
  /** @type {(id: string, type: string, text: string, selected: boolean) => HTMLElement} */
  const option = (id, type, text, selected) =>
    h("option", { value: JSON.stringify([id, type]), selected }, text);
  const ranged = (route.range && session.ranged_profiles) || [];
  /** @param {string} name */
  const isWhole = (name) => !ranged.some((profile) => profile.name === name);
  const whole = session.loaded_profiles.filter(
    (loaded) => isWhole(loaded.name) && (loaded.role !== "base" || loaded === chosen),
  );
  const listed = [...ranged, ...whole];
  const groups = listed.map((loaded) => {
    const wanted = route.sample_index ?? loaded.default_type;
    const options = loaded.sample_types.map((type, at) => {
      const selected = loaded === chosen && (type === wanted || String(at) === wanted);
      return option(
        loaded.id,
        type,
        type === loaded.title ? type : `${loaded.title} · ${type}`,
        selected,
      );
    });
    return h("optgroup", { label: loaded.title }, options);
  });
  const fresh = session.live_profiles
    .filter(isWhole)
    .map((name) => option(name, "", name, name === route.profile));
  return [...groups, fresh.length > 0 && h("optgroup", { label: "Fetch now" }, fresh)];
}

export class Toolbar {
  filters = filterDialog();
  tools = h("span", { class: "tools" });
  chips = h("div", { class: "bar chips", hidden: true });
  warnings = h("div", { class: "warnings", role: "status", hidden: true });
  filterButton = h("button", { onclick: this.filters.open, title: "Filters (f)" }, "Filters");
  picker = h("select", { "aria-label": "Profile and sample type", onchange: () => this.choose() });

  /**
   * @param {Session} session
   * @param {() => void} focusView
   */
  constructor(session, focusView) {
    this.session = session;
    this.search = searchBox(focusView);
    const controls = [this.picker, this.search.element, this.filterButton, this.tools];
    this.bar = h("div", { class: "bar" }, controls);
    this.element = h("div", {}, this.bar, this.chips, this.warnings, this.filters.element);
    this.keys = {
      "/": this.search.focus,
      p: () => this.picker.focus(),
      f: () => this.picker.hidden || this.filters.open(),
    };
  }

  choose() {
    const [profile, type] = JSON.parse(this.picker.value);
    // A base, or a part of a trace, belongs to the profile that it was chosen for.
    const own =
      profile === chosenProfile(this.session, currentRoute())?.id
        ? []
        : [...BASE_CHOICES, ...TRACE_CHOICES];
    change({ profile, sample_index: type, ...pick({}, own) });
  }

  /**
   * @param {import("../views/all.js").ViewKind} kind
   * @param {import("../views/all.js").View} view
   */
  adopt({ shows, searches }, { tools = [] }) {
    this.picker.hidden = this.filterButton.hidden = shows !== "profile";
    this.search.element.hidden = !searches;
    this.bar.hidden = shows !== "profile" && !searches && tools.length === 0;
    fill(this.tools, tools);
    this.showReport(undefined);
  }

  /** @param {Route} route */
  sync(route) {
    refill(this.picker, profileOptions(this.session, route));
    this.picker.value = this.picker.querySelector("option[selected]")?.getAttribute("value") ?? "";
    this.search.sync();
    const chips = this.picker.hidden ? [] : filterChips(route);
    refill(this.chips, chips);
    this.chips.hidden = chips.length === 0;
  }

  /** @param {{warnings: string[]} | undefined} report */
  showReport(report) {
    const lines = [...this.session.warnings, ...(report?.warnings ?? [])].map((text) =>
      h("p", {}, text),
    );
    fill(this.warnings, lines);
    this.warnings.hidden = lines.length === 0;
  }
}
