// Each contended lock, with those who held it beside those who waited.

import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { counted, exactPattern } from "../lib/format.js";
import { addressWith } from "../lib/route.js";
import { matcherFor } from "../lib/search.js";
import { amount } from "../lib/table.js";
import { addressAtSameTime } from "../shell/links.js";
import { findingTable } from "./overview.js";

const FIRST_LOCKS = 50;
const ROWS_PER_SIDE = 6;

/**
 * @param {LockRow} lock
 * @param {"holders" | "waiters"} side
 */
function sideTable(lock, side) {
  const [title, profile] = side === "holders" ? ["Holders", "mutex"] : ["Waiters", "block"];
  // A comma would separate two patterns.
  const tagfocus = `lock=${exactPattern(lock.name).replaceAll(",", "\\x2c")}`;
  const source = { profile, sample_index: "delay", fold_runtime: 1, tagfocus };
  const measures = { unit: "nanoseconds", total: lock[`${side}_ns`] };
  const rows = lock[side].slice(0, ROWS_PER_SIDE);
  const href = addressAtSameTime({ view: "flame", ...source });
  return h(
    "div",
    { class: side },
    findingTable(title, rows, measures, source),
    rows.length > 0
      ? h("p", { class: "more" }, h("a", { href }, `All ${side}' stacks`))
      : h("p", { class: "more" }, `None of its ${side} was sampled.`),
  );
}

/** @param {LockRow} lock */
function lockCard(lock) {
  const waited = amount(lock.delay_ns, "nanoseconds");
  return h(
    "section",
    { class: "card lock" },
    h(
      "header",
      {},
      h("h2", { class: "code" }, lock.name),
      h("p", { class: "dim" }, waited, ` waited, in ${counted(lock.contentions, "contention")}`),
    ),
    h("div", { class: "sides" }, sideTable(lock, "holders"), sideTable(lock, "waiters")),
  );
}

/** @param {boolean} recorded */
function noLocks(recorded) {
  return recorded
    ? notice("No contended locks", "No thread was seen waiting for a lock.")
    : notice("Locks were not recorded", "Record with ", h("code", {}, "--mutex-fraction 5"));
}

/** @returns {import("./all.js").View} */
export function locksView() {
  const element = h("div", { class: "page" });
  const summary = h("span", { class: "dim" });
  /** @type {Answers["findings"] & {rows: number, range?: string} | undefined} Kept while the reader searches. */
  let held;
  return {
    element,
    tools: [summary],
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    async update(route, signal) {
      const rows = Number(route.rows) || FIRST_LOCKS;
      const { range } = route;
      if (held?.rows !== rows || held.range !== range)
        held = { rows, range, ...(await ask("findings", { rows, range }, signal)) };
      const { findings, locks } = held.findings;
      const matches = matcherFor(route.search ?? "");
      const shown = locks.filter((lock) =>
        [lock, ...lock.holders, ...lock.waiters].some(({ name }) => matches(name)),
      );
      const outcome = findings.find(({ id }) => id === "locks")?.text;
      const why =
        locks.length > 0
          ? notice("No match", "No lock, holder or waiter matches the search.")
          : noLocks(outcome !== undefined);
      const more = h("a", { href: addressWith({ rows: rows * 4 }) }, "Show more locks");
      fill(summary, locks.length > 0 && outcome);
      fill(element, shown.length > 0 ? shown.map(lockCard) : why, locks.length >= rows && more);
      return held;
    },
  };
}
