// A flame graph whose boxes come from the server, which sends only those wide enough to see.

import { ask } from "../lib/api.js";
import { change, currentRoute } from "../lib/route.js";
import { frameActions } from "../shell/links.js";
import { FlameGraph } from "./graph.js";

const NARROWEST_BOX = 2;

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
    const pixels = Math.ceil((this.surface.width || innerWidth) / NARROWEST_BOX);
    const data = await ask("flame", { search, ...parameters, zoom, pixels }, signal);
    this.show(data, zoom);
    return data;
  }
}
