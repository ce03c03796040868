// The page that `sonde flame -o page.html` writes: one flame graph, with its data inside.

import { FlameGraph } from "./flame/graph.js";
import { FlameTree, overlaps } from "./flame/tree.js";
import { bindKeys, forwardKeys, h } from "./lib/dom.js";
import { setShownUnit } from "./lib/format.js";
import { change, currentRoute, routeFlag, watchRoute } from "./lib/route.js";
import { matcherFor, searchBox } from "./lib/search.js";
import { toggleTheme } from "./lib/theme.js";

/**
 * Marks the frames that match, and sums the samples in the zoom that have one.
 * @param {FlameData} data
 * @param {string} search
 * @param {string} zoomPath
 * @returns {FlameData}
 */
function searched(data, search, zoomPath) {
  if (search === "") return data;
  const matches = matcherFor(search);
  const frames = data.frames.map((frame) => ({
    ...frame,
    match: frame.kind !== "root" && matches(frame.name),
  }));
  const tree = new FlameTree({ ...data, frames });
  const zoomed = tree.follow(zoomPath);
  let matched = 0;
  const pending = [tree.root];
  for (let box = pending.pop(); box; box = pending.pop()) {
    if (!overlaps(box, zoomed)) continue;
    if (box.frame.match) matched += Math.min(box.width, zoomed.width);
    else for (const child of box.children) pending.push(child);
  }
  return { ...data, frames, matched, matched_at_least: data.trimmed };
}

/** @param {StandalonePage} page */
function startStandalone(page) {
  const graph = new FlameGraph({ label: "Flame graph", onZoom: (zoom) => change({ zoom }) });
  const search = searchBox(() => graph.surface.element.focus());
  const inverted = routeFlag("inverted", "Inverted", { zoom: undefined });
  const trimmed = page.upright.trimmed || page.inverted.trimmed;
  document.body.append(
    h(
      "header",
      { class: "bar" },
      h("h1", {}, page.title),
      h("span", { class: "dim grow" }, page.notes.join(" · ")),
      trimmed && h("span", { class: "dim" }, "The narrowest boxes were left out."),
      h("button", { onclick: toggleTheme }, "Theme"),
    ),
    h("div", { class: "bar" }, search.element, inverted.element, graph.matches, graph.legend),
    h("main", {}, graph.element),
  );
  bindKeys(document.body, { "/": search.focus, i: inverted.toggle, t: toggleTheme });
  forwardKeys(() => graph.surface.element.focus());
  setShownUnit(page.unit);
  if (page.opens_inverted && location.search === "") change({ inverted: 1 }, { replace: true });
  watchRoute(() => {
    const { zoom = "", search: text = "" } = currentRoute();
    search.sync();
    graph.show(searched(inverted.sync() ? page.inverted : page.upright, text, zoom), zoom);
  });
  graph.surface.element.focus();
}

startStandalone(JSON.parse(document.getElementById("profile")?.textContent ?? ""));
