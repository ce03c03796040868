// The dialog in which a range and its base are typed.

import { fill, h } from "../lib/dom.js";
import { change, currentRoute } from "../lib/route.js";
import { askHistory } from "./store.js";
import { typedStretch } from "./time.js";

const TITLES = { range: "Range", base_range: "Base" };

/** @param {import("./store.js").HistoryStore} store */
export function timesDialog(store) {
  const problem = h("p", { class: "grew", "aria-live": "polite" });
  const rows = Object.entries(TITLES).map(([name, title]) => {
    const ends = ["from", "to"].map((end) =>
      h("input", { "aria-label": `${title} ${end}`, class: "code", spellcheck: "false" }),
    );
    return { name, ends, cells: [h("b", {}, title), ends[0], h("span", {}, "to"), ends[1]] };
  });
  /** @param {SubmitEvent} event */
  const apply = async (event) => {
    event.preventDefault();
    /** @type {import("../lib/route.js").Changes} */
    const changes = { heat: undefined };
    try {
      for (const { name, ends } of rows) {
        const typed = ends.map((end) => end.value);
        const range = store.data && typed.join("").trim() && typedStretch(store.data, typed);
        if (range) await askHistory("range", { range });
        changes[name] = range;
      }
    } catch (error) {
      return fill(problem, error instanceof Error && error.message);
    }
    change(changes);
    element.close();
  };
  const forms =
    "14:03 or 2026-03-01 14:03:10 on your clock, 90s after the start, or -10m before the end. An empty end is that of the history.";
  const element = h(
    "dialog",
    { "aria-label": "Times", class: "times" },
    h(
      "form",
      { onsubmit: apply },
      h("h2", {}, "Times"),
      h("div", { class: "time-fields" }, ...rows.map(({ cells }) => cells)),
      h("p", { class: "dim" }, forms),
      problem,
      h(
        "footer",
        {},
        h("button", { type: "button", onclick: () => element.close() }, "Close"),
        h("button", { class: "primary" }, "Show"),
      ),
    ),
  );
  return {
    element,
    open() {
      for (const { name, ends } of rows) {
        const texts = currentRoute()[name]?.split("..") ?? [];
        ends.forEach((end, at) => (end.value = texts[at] ?? ""));
      }
      fill(problem);
      element.showModal();
      rows[0].ends[0].select();
    },
  };
}
