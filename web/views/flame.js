// The flame graph of the chosen profile.

import { ShapedFlame } from "../flame/served.js";
import { selectionOf } from "../shell/state.js";

/** @returns {import("./all.js").View} */
export function flameView() {
  const graph = new ShapedFlame("Flame graph");
  return {
    element: graph.element,
    tools: graph.tools,
    focus: () => graph.surface.element.focus(),
    update: (route, signal) => graph.load(selectionOf(route), signal),
  };
}
