// The flame graph of the chosen profile.

import { ServedFlame } from "../flame/served.js";
import { bindKeys } from "../lib/dom.js";
import { routeFlag, routeMenu } from "../lib/route.js";
import { selectionOf } from "../shell/links.js";

/** @returns {import("./all.js").View} */
export function flameView() {
  const graph = new ServedFlame("Flame graph");
  const inverted = routeFlag("inverted", "Inverted", { zoom: undefined });
  const breakdown = routeMenu("by", "Break down by", { zoom: undefined });
  bindKeys(graph.element, { i: inverted.toggle });
  breakdown.sync([["", "nothing"]]);
  return {
    element: graph.element,
    tools: [inverted.element, breakdown.element, graph.matches, graph.legend],
    focus: () => graph.surface.element.focus(),
    async update(route, signal) {
      const selection = selectionOf(route);
      // A label is the first row either way up: stacks begin with it, or end with it.
      if (route.by) selection[inverted.sync() ? "tagleaf" : "tagroot"] = route.by;
      const data = await graph.load({ ...selection, inverted: Number(inverted.sync()) }, signal);
      /** @type {[string, string][]} */
      const labels = data.label_keys.map((key) => [key, key]);
      breakdown.sync([["", "nothing"], ...labels]);
      breakdown.element.hidden = labels.length === 0;
      return data;
    },
  };
}
