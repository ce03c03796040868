// The list of keys.

import { h } from "../lib/dom.js";

/** @type {Record<string, [keys: string, meaning: string][]>} */
const KEYS = {
  Everywhere: [
    ["1 … 9 0 - = m", "Go to a view"],
    ["/", "Search"],
    ["p", "Choose the profile"],
    ["f", "Filters"],
    ["r", "Capture again, when live"],
    ["t", "Light or dark"],
    ["↑ ↓", "Walk a table"],
  ],
  "Curves, if there is a history": [
    ["g", "Type a range"],
    ["h", "Go to the curves, for these:"],
    ["← →", "Move the range; with Shift, its end"],
    ["z x", "Zoom to the range, and out"],
    ["b", "Use it as the base (or Shift-drag)"],
    ["Esc", "Clear the range, then show all"],
  ],
  "Flame graph": [
    ["← ↑ → ↓", "Select a box (or Shift-click)"],
    ["Enter", "Zoom in (or click)"],
    ["Backspace", "Zoom out a step"],
    ["Esc", "Show all"],
    ["n N", "Next and previous match"],
    ["i", "Invert"],
    ["c s", "Calls, source"],
  ],
  "Timeline and call graph": [
    ["w s", "Zoom (or Ctrl-wheel)"],
    ["a d", "Pan (or Shift-drag)"],
    ["← ↑ → ↓", "Select a slice"],
    ["Enter", "Show the thread with its wakers"],
    ["[ ]", "Start, end a range here (or drag)"],
    ["z", "Zoom to the range"],
    ["Esc", "Clear the range, then show all"],
  ],
};

export function helpDialog() {
  const sections = Object.entries(KEYS).map(([title, lines]) => {
    const entries = lines.flatMap(([keys, meaning]) => {
      const caps = keys.split(" ").map((key) => (key === "…" ? key : h("kbd", {}, key)));
      return [h("dt", {}, caps), h("dd", {}, meaning)];
    });
    return h("section", {}, h("h3", {}, title), h("dl", {}, entries));
  });
  const dialog = h(
    "dialog",
    { "aria-label": "Keys" },
    h("div", { class: "keys" }, sections),
    h("footer", {}, h("button", { onclick: () => dialog.close() }, "Close")),
  );
  return dialog;
}
