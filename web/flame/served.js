// A flame graph whose boxes come from the server, which sends only those wide enough to see.

import { ask } from "../lib/api.js";
import { bindKeys, h, refill } from "../lib/dom.js";
import { addressWith, change, currentRoute, routeFlag, routeMenu } from "../lib/route.js";
import { frameActions } from "../shell/links.js";
import { CODE_TITLES } from "./describe.js";
import { FlameGraph } from "./graph.js";

const NARROWEST_BOX = 2;

/** @type {Record<string, string>} What `hide` takes for each kind of code: its mapping's name. */
const CODE_PATTERNS = {
  python: "^\\[python\\]$",
  generated: "^\\[generated\\]$",
  kernel: "^\\[kernel",
};

/**
 * Hides a kind of code, or shows it again. `fold_runtime` hides the kernel too, in Sonde's own profiles.
 * @param {string} code
 * @param {Frame[]} frames Those on screen.
 */
function hidingLink(code, frames) {
  const { hide, fold_runtime: folds } = currentRoute();
  const patterns = hide?.split("|") ?? [];
  const others = patterns.filter((pattern) => pattern !== CODE_PATTERNS[code]);
  const isFolded = code === "kernel" && folds && !frames.some((frame) => frame.code === code);
  const isHidden = others.length < patterns.length || isFolded;
  const href = addressWith({
    hide: (isHidden ? others : [...others, CODE_PATTERNS[code]]).join("|"),
    fold_runtime: isFolded ? undefined : folds,
  });
  return h(
    "a",
    { id: `hide-${code}`, href, class: "button" },
    `${isHidden ? "Show" : "Hide"} ${CODE_TITLES[code].replace(/^[GK]/, (c) => c.toLowerCase())}`,
  );
}

export class ServedFlame extends FlameGraph {
  /**
   * @param {string} label
   * @param {string} [zoomName] Where the address keeps this graph's zoom.
   * @param {(frame: Frame) => HTMLAnchorElement[]} [links]
   */
  constructor(label, zoomName = "zoom", links = frameActions) {
    super({ label, links, onZoom: (path) => change({ [zoomName]: path }) });
    this.zoomName = zoomName;
  }

  /**
   * @param {import("../lib/route.js").Changes} parameters
   * @param {AbortSignal} signal
   */
  async load(parameters, signal) {
    const { [this.zoomName]: zoom = "", search } = currentRoute();
    const pixels = Math.ceil(innerWidth / NARROWEST_BOX);
    const data = await ask("flame", { search, ...parameters, zoom, pixels }, signal);
    this.show(data, zoom);
    return data;
  }
}

/** One that is shaped as the address says, with the tools for that. */
export class ShapedFlame extends ServedFlame {
  inverted = routeFlag("inverted", "Inverted", { zoom: undefined });
  breakdown = routeMenu("by", "Break down by", { zoom: undefined });
  hiding = h("span", { class: "tools" });
  tools = [this.inverted.element, this.breakdown.element, this.hiding, this.matches, this.legend];

  /** @param {string} label */
  constructor(label) {
    super(label);
    bindKeys(this.element, { i: this.inverted.toggle });
    this.breakdown.sync([["", "nothing"]]);
  }

  /** @type {ServedFlame["load"]} */
  async load(parameters, signal) {
    const shape = { by: currentRoute().by, inverted: Number(this.inverted.sync()) };
    const data = await super.load({ ...parameters, ...shape }, signal);
    /** @type {[string, string][]} */
    const labels = data.label_keys.map((key) => [key, key]);
    this.breakdown.sync([["", "nothing"], ...labels]);
    this.breakdown.element.hidden = labels.length === 0 && !shape.by;
    refill(
      this.hiding,
      data.code_kinds.map((code) => hidingLink(code, data.frames)),
    );
    const lacks = shape.by && !data.label_keys.includes(shape.by);
    return lacks
      ? { ...data, warnings: [...data.warnings, `No sample here has the label ${shape.by}.`] }
      : data;
  }
}
