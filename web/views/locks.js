// Each contended lock, with those who held it beside those who waited.

import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { count, counted, duration } from "../lib/format.js";
import { amount, moreRows } from "../lib/table.js";
import { freshAddress } from "../shell/links.js";
import { HeldAnswer } from "./fresh.js";
import { findingTable, remarkLine } from "./overview.js";

const FIRST_LOCKS = 50;
const ROWS_PER_SIDE = 6;
const ABOUT_SIDES =
  "Holders and waiters are two estimates of the same time, from different samples, so their sums differ. " +
  "A holder is the function that released the lock. If that was its last statement, the compiler may " +
  "have made it a jump, and the function's caller is named instead.";

/**
 * @param {LockRow} lock
 * @param {"holders" | "waiters"} side
 */
function sideTable(lock, side) {
  const [title, profile] = side === "holders" ? ["Holders", "mutex"] : ["Waiters", "block"];
  const source = { profile, sample_index: "delay", fold_runtime: 1, part: `lock=${lock.name}` };
  const total = lock[`${side}_ns`];
  const rows = lock[side].slice(0, ROWS_PER_SIDE);
  /** @param {FindingRow[]} some */
  const sum = (some) => some.reduce((all, row) => all + row.flat, 0);
  const atLeast = sum(lock[side]) < total ? "at least " : "";
  const others = lock[side].length - rows.length;
  return h(
    "div",
    { class: side },
    findingTable(
      total > 0 ? `${title}, about ${duration(total)}` : title,
      rows,
      { unit: "nanoseconds", total },
      source,
    ),
    h(
      "p",
      { class: "more" },
      others > 0 && `And ${duration(total - sum(rows))} in ${atLeast}${count(others)} more. `,
      rows.length > 0
        ? h("a", { href: freshAddress("flame", source) }, `All ${side}' stacks`)
        : `None of its ${side} was sampled.`,
    ),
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

/**
 * @param {Remark | Result | undefined} outcome The finding about locks.
 * @param {string | undefined} search
 */
function noLocks(outcome, search) {
  if (outcome?.level !== "result")
    return notice(
      "Locks were not recorded",
      "Record with ",
      h("code", {}, "sonde run --mutex-fraction 5"),
    );
  if (search && outcome.total > 0)
    return notice("No match", "No lock's name, and no function in its stacks, matches the search.");
  const source = { profile: outcome.profile, sample_index: outcome.sample_type };
  const stacks =
    outcome.total > 0 && h("a", { href: freshAddress("flame", source) }, "\nThe stacks");
  return notice("No lock to list", `${outcome.title}: ${outcome.text}.`, stacks);
}

/** @returns {import("./all.js").View} */
export function locksView() {
  const element = h("div", { class: "page" });
  const summary = h("span", { class: "dim" });
  /** @type {HeldAnswer<Answers["findings"]>} */
  const held = new HeldAnswer();
  return {
    element,
    tools: [held.element, summary],
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    async update({ range, search, rows }, signal) {
      const question = { rows: Number(rows) || FIRST_LOCKS, range, search };
      const answer = await held.get(question, () => ask("findings", question, signal));
      const { findings, locks, lock_count: available } = answer.findings;
      const outcome = findings.find(({ id }) => id === "locks");
      // Waits that have not ended are in no profile.
      const stuck = findings.flatMap((finding) =>
        finding.level === "alert" && ["deadlock", "stall"].includes(finding.id)
          ? remarkLine(finding)
          : [],
      );
      fill(summary, locks.length > 0 && outcome?.text);
      fill(
        element,
        stuck,
        locks.length > 0
          ? [
              ...locks.map(lockCard),
              moreRows(locks.length, available),
              h("p", { class: "dim" }, ABOUT_SIDES),
            ]
          : noLocks(outcome, search),
      );
      return answer;
    },
  };
}
