// A recording's findings, as `sonde report` gives them, each leading to the view that shows it.

import { stretchText } from "../history/time.js";
import { ask } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { briefName, counted, exactPattern, shorterNames } from "../lib/format.js";
import { amount, share, table } from "../lib/table.js";
import { addressAtSameTime } from "../shell/links.js";

/**
 * A function and its caller, with no more of their namespaces than leaves room for both.
 * @param {FindingRow} row
 */
function placeNames({ name, caller }) {
  const names = (caller ? [name, caller] : [name]).map((whole) => briefName(whole, 40));
  return names.join().length > 50 ? names.map((brief) => shorterNames(brief)[2]) : names;
}

/** @param {FindingRow} row */
const arrowOf = (row) => (row.skips_frames ? " ← … ← " : " ← ");

/**
 * The heaviest functions of a finding. Each leads to its stacks.
 * @param {string} title
 * @param {FindingRow[]} rows
 * @param {{unit: string, total: number, id?: string}} measures
 * @param {import("../lib/route.js").Changes} source
 */
export function findingTable(title, rows, { unit, total, id }, source) {
  /** @param {FindingRow} row */
  const link = (row) => {
    if (id === "libraries" || id === "titles") return h("span", { class: "code" }, row.name);
    const href = addressAtSameTime({ view: "flame", ...source, search: exactPattern(row.name) });
    const [name, caller] = placeNames(row);
    return [
      row.reason && h("span", { class: "badge lead" }, row.reason),
      h("a", { href, class: "code", title: row.name }, name),
      row.caller && h("span", { class: "code dim", title: row.caller }, arrowOf(row) + caller),
    ];
  };
  /** @type {import("../lib/table.js").Column<FindingRow>[]} */
  const columns = [
    { title: "Amount", kind: "number", cell: (row) => amount(row.flat, unit) },
    { title: "Share", kind: "number", cell: (row) => share(row.flat, total) },
    { title, kind: "name", cell: link },
  ];
  return table(title, columns, rows);
}

/** @param {LockRow[]} locks */
function lockTable(locks) {
  /** @param {LockRow} lock */
  const link = ({ name, holders }) => [
    h(
      "a",
      { href: addressAtSameTime({ view: "locks", search: exactPattern(name) }), class: "code" },
      name,
    ),
    holders.length > 0 && h("span", { class: "dim" }, " held by "),
    holders.length > 0 &&
      h("span", { class: "code dim" }, placeNames(holders[0]).join(arrowOf(holders[0]))),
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
  const href = addressAtSameTime(listsLocks ? { view: "locks" } : { view: "flame", ...source });
  return h(
    "section",
    { class: "card plain", id: `finding-${id}` },
    h("header", {}, h("h2", {}, h("a", { href }, title)), h("p", { class: "dim grow" }, text)),
    listsLocks ? lockTable(locks) : rows.length > 0 && findingTable(title, rows, result, source),
  );
}

/**
 * @param {Remark} remark
 * @param {import("../lib/route.js").Changes | false | undefined} target Where it is shown.
 */
function remarkLine({ id, level, title, text }, target) {
  return h(
    "div",
    { class: `remark ${level} ${id}-remark` },
    h("h2", {}, target ? h("a", { href: addressAtSameTime(target) }, title) : title),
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
    async update({ range }, signal) {
      const answer = await ask("findings", { range, episodes: 1 }, signal);
      const { headline, findings, locks } = answer.findings;
      const hasEpisode = findings.some(({ id }) => id === "episode");
      const worst = hasEpisode && (await ask("episodes", { range }, signal)).episodes?.[0];
      /** @type {Record<string, Parameters<typeof remarkLine>[1]>} */
      const targets = {
        deadlock: session.has_threads && { view: "threads" },
        episode: worst && { view: "flame", profile: worst.profile, range: stretchText(worst) },
      };
      /** @param {Remark["level"]} level */
      const remarks = (level) =>
        findings.flatMap((finding) =>
          finding.level === level ? remarkLine(finding, targets[finding.id]) : [],
        );
      const cards = findings
        .flatMap((finding) => (finding.level === "result" ? resultCard(finding, locks) : []))
        .sort((a, b) => b.childElementCount - a.childElementCount); // Those without rows last.
      fill(
        element,
        h("h2", { class: "headline" }, headline),
        remarks("alert"),
        h("div", { class: "cards" }, cards),
        remarks("note"),
      );
      return answer;
    },
  };
}
