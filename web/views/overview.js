// A recording's findings, as `sonde report` gives them, each leading to the view that shows it.

import { ask } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, exactPattern } from "../lib/format.js";
import { queryOf } from "../lib/route.js";
import { amount, share, table } from "../lib/table.js";

/**
 * The heaviest functions of a finding. Each leads to its stacks.
 * @param {string} title
 * @param {FindingRow[]} rows
 * @param {{unit: string, total: number}} measures
 * @param {import("../lib/route.js").Changes} source
 */
export function findingTable(title, rows, { unit, total }, source) {
  /** @param {FindingRow} row */
  const link = ({ name, caller, reason }) => {
    const href = queryOf({ view: "flame", ...source, search: exactPattern(name) });
    return [
      reason && h("span", { class: "badge lead" }, reason),
      h("a", { href, class: "code", title: name }, name),
      caller && h("span", { class: "code dim", title: caller }, ` ← ${caller}`),
    ];
  };
  /** @type {import("../lib/table.js").Column<FindingRow>[]} */
  const columns = [
    { title: "Flat", kind: "number", cell: (row) => amount(row.flat, unit) },
    { title: "Share", kind: "number", cell: (row) => share(row.flat, total) },
    { title, kind: "name", cell: link },
  ];
  return table(title, columns, rows);
}

/** @param {LockRow[]} locks */
function lockTable(locks) {
  /** @param {LockRow} lock */
  const link = ({ name, holders }) => [
    h("a", { href: queryOf({ view: "locks", search: exactPattern(name) }), class: "code" }, name),
    holders.length > 0 && h("span", { class: "dim" }, " held by "),
    holders.length > 0 && h("span", { class: "code dim" }, holders[0].name),
  ];
  /** @type {import("../lib/table.js").Column<LockRow>[]} */
  const columns = [
    { title: "Waited", kind: "number", cell: (lock) => amount(lock.delay_ns, "nanoseconds") },
    { title: "Waits", kind: "number", cell: (lock) => counted(lock.contentions, "wait") },
    { title: "Lock", kind: "name", cell: link },
  ];
  return table("Locks", columns, locks);
}

/**
 * @param {Result} result
 * @param {LockRow[]} locks
 */
function resultCard(result, locks) {
  const { id, title, text, rows, profile, sample_type: type } = result;
  const source = { profile, sample_index: type, fold_runtime: 1 };
  const listsLocks = id === "locks" && locks.length > 0;
  const href = queryOf(listsLocks ? { view: "locks" } : { view: "flame", ...source });
  return h(
    "section",
    { class: "card plain", id: `finding-${id}` },
    h("header", {}, h("h2", {}, h("a", { href }, title)), h("p", { class: "dim grow" }, text)),
    listsLocks ? lockTable(locks) : rows.length > 0 && findingTable(title, rows, result, source),
  );
}

/**
 * @param {Remark} remark
 * @param {Session} session
 */
function remarkLine({ id, level, title, text }, session) {
  const opensDump = id === "deadlock" && session.has_threads;
  return h(
    "div",
    { class: `remark ${level}`, id: `finding-${id}` },
    h("h2", {}, opensDump ? h("a", { href: "?view=threads" }, title) : title),
    h("p", {}, text),
  );
}

/**
 * @param {Session} session
 * @returns {import("./all.js").View}
 */
export function overviewView(session) {
  const element = h("div", { class: "page" });
  return {
    element,
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    async update(_route, signal) {
      const { headline, findings, locks } = (await ask("findings", {}, signal)).findings;
      /** @param {Remark["level"]} level */
      const remarks = (level) =>
        findings.flatMap((finding) =>
          finding.level === level ? remarkLine(finding, session) : [],
        );
      const cards = findings.flatMap((finding) =>
        finding.level === "result" ? resultCard(finding, locks) : [],
      );
      fill(
        element,
        h("h2", { class: "headline" }, headline),
        remarks("alert"),
        h("div", { class: "cards" }, cards),
        remarks("note"),
      );
      return undefined;
    },
  };
}
