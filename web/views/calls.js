// One function's callers and callees: as tables, and as flame graphs that start from it.

import { ServedFlame } from "../flame/served.js";
import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { amount, moreRows, share, table } from "../lib/table.js";
import { frameActions, functionLink } from "../shell/links.js";
import { pick, selectionOf } from "../shell/state.js";
import { functionHeading, functionView, missingFunction } from "./function.js";

/** @param {"callers" | "callees"} side */
function callsPane(side) {
  const title = side === "callers" ? "Callers" : "Callees";
  const list = h("div", { class: "page flush" });
  const links = (/** @type {Frame} */ frame) => frameActions(frame).slice(0, 1);
  const graph = new ServedFlame(`Flame graph of the ${side}`, `${side}_zoom`, links);
  return {
    element: h("section", { class: `pane ${side}` }, list, graph.element),
    /**
     * @param {CallsData} data
     * @param {FunctionRow} subject
     * @param {import("../lib/route.js").Route} route
     * @param {AbortSignal} signal
     */
    show(data, subject, route, signal) {
      const { rows, row_count: available } = data[side];
      /** @param {CallRow} row Of an inlined call, only the callee is marked. */
      const link = (row) => functionLink({ ...row, inlined: row.inlined && side === "callees" });
      /** @type {import("../lib/table.js").Column<CallRow>[]} */
      const columns = [
        { title: "Cum", kind: "number", cell: (row) => amount(row.value, data.unit) },
        { title: "Share", kind: "number", cell: (row) => share(row.value, subject.cum) },
        { title, kind: "name", cell: link },
      ];
      const none = rows.length === 0 && h("p", { class: "more" }, `No ${side}.`);
      fill(list, table(title, columns, rows), none, moreRows(rows.length, available));
      const around = { around: subject.name, inverted: Number(side === "callers") };
      return graph.load({ ...selectionOf(route), ...around }, signal);
    },
  };
}

export function callsView() {
  const heading = h("div", { class: "heading" });
  const panes = [callsPane("callers"), callsPane("callees")];
  const columns = h("div", { class: "columns sandwich" }, ...panes.map((pane) => pane.element));
  const body = h("div", { class: "stage" }, heading, columns);
  return functionView("calls", body, async (route, signal) => {
    const parameters = { ...selectionOf(route), ...pick(route, ["function", "rows"]) };
    const data = await ask("calls", parameters, signal);
    const subject = data.function;
    columns.hidden = !subject;
    if (subject) {
      fill(heading, functionHeading(subject, data));
      await Promise.all(panes.map((pane) => pane.show(data, subject, route, signal)));
    } else {
      fill(heading, notice("Nothing to show", missingFunction(route.function)));
    }
    return data;
  });
}
