// A recording's findings, as `sonde report` gives them, each leading to the view that shows it.

import { chosenStretch } from "../history/store.js";
import { lengthOf, SECOND, stretchText } from "../history/time.js";
import { ask, messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { briefName, counted, exactPattern, isCode, shorterNames } from "../lib/format.js";
import { session } from "../lib/session.js";
import { amount, share, table } from "../lib/table.js";
import { freshAddress } from "../shell/links.js";
import { HeldAnswer } from "./fresh.js";

/** Searching one for episodes takes so long that the other findings are shown first. */
const LONG_HISTORY = 1800 * SECOND;
/** These are about a part of `block`, which has the finding's id as its name. */
const WAIT_PARTS = ["waits", "idle", "unexplained"];
/** Their rows are no functions. */
const BREAKDOWNS = ["libraries", "titles", "unexplained"];
/** These open in the view of memory. */
const OF_MEMORY = ["memory", "memory-sites", "lost", "kept"];
/** Their rows are parts of memory, or its owners. */
const WITHOUT_SOURCE = [...BREAKDOWNS, "memory", "kept"];
/** Their samples are of single instructions. */
const OF_INSTRUCTIONS = ["cpu", "event"];

/**
 * A function and its caller, with no more of their namespaces than leaves room for both.
 * @param {FindingRow} row
 */
function placeNames({ name, caller }) {
  const names = (caller ? [name, caller] : [name]).map((whole) => briefName(whole, 40));
  return names.join().length > 50 ? names.map((brief) => shorterNames(brief)[2]) : names;
}

/** @param {FindingRow} row A part of resident memory, or a place in the part that is its reason. */
const partOf = ({ name, reason }) =>
  reason === "kept" || reason === "pins" ? "allocator" : (reason ?? name);

/** @param {unknown} type */
const peakOf = (type) => (type === "peak_space" ? 1 : undefined);

/** @param {FindingRow} row */
const arrowOf = (row) => (row.skips_frames ? " ← … ← " : " ← ");

/**
 * The heaviest functions of a finding. Each leads to its stacks and to its source.
 * @param {string} title
 * @param {FindingRow[]} rows
 * @param {{unit: string, total: number, id?: string}} measures
 * @param {import("../lib/route.js").Changes} source
 */
export function findingTable(title, rows, { unit, total, id = "" }, source) {
  /** @param {FindingRow} row */
  const link = (row) => {
    if (BREAKDOWNS.includes(id)) return h("span", { class: "code" }, row.name);
    const href =
      id === "memory" || (id === "memory-sites" && !isCode(row.name))
        ? freshAddress("memory", { open: partOf(row), peak: peakOf(source.sample_index) })
        : freshAddress("flame", { ...source, search: exactPattern(row.name) });
    const [name, caller] = placeNames(row);
    return [
      row.reason && h("span", { class: "badge lead" }, row.reason),
      h("a", { href, class: "code", title: row.name }, name),
      row.caller && h("span", { class: "code dim", title: row.caller }, arrowOf(row) + caller),
    ];
  };
  /** @param {FindingRow} row */
  const sourceLink = ({ name }) => {
    const instructions = OF_INSTRUCTIONS.includes(id) && session.has_instructions ? 1 : undefined;
    const href = freshAddress("source", {
      ...source,
      function: name,
      line: undefined,
      instructions,
    });
    const attributes = { href, class: "to-source", "aria-label": `Source of ${name}` };
    return !WITHOUT_SOURCE.includes(id) && isCode(name) && h("a", attributes, "source");
  };
  /** @type {import("../lib/table.js").Column<FindingRow>[]} */
  const columns = [
    { title: "Amount", kind: "number", cell: (row) => amount(row.flat, unit) },
    { title: "Share", kind: "number", cell: (row) => share(row.flat, total) },
    { title, kind: "name", cell: link },
    { title: "", cell: sourceLink },
  ];
  return table(title, columns, rows);
}

/** @param {LockRow[]} locks */
function lockTable(locks) {
  /** @param {LockRow} lock */
  const link = ({ name, holders }) => [
    h("a", { href: freshAddress("locks", { search: exactPattern(name) }), class: "code" }, name),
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
  // Another tool's waits have no reasons to be told apart by.
  const isPart = WAIT_PARTS.includes(id) && title !== "Waiting";
  const source = { profile, sample_index: type, fold_runtime: 1, part: isPart ? id : undefined };
  const listsLocks = id === "locks" && locks.length > 0;
  const href =
    id === "locks"
      ? freshAddress("locks")
      : OF_MEMORY.includes(id)
        ? freshAddress("memory", {
            open: id.startsWith("memory") ? undefined : id,
            peak: peakOf(type),
          })
        : freshAddress("flame", source);
  return h(
    "section",
    { class: "card plain", id: `finding-${id}` },
    h("header", {}, h("h2", {}, h("a", { href }, title)), h("p", { class: "dim grow" }, text)),
    listsLocks ? lockTable(locks) : rows.length > 0 && findingTable(title, rows, result, source),
  );
}

/**
 * @param {Remark} remark
 * @param {Episode} [worst]
 */
function remarkAddress({ id }, worst) {
  if (id === "allocator") return freshAddress("memory", { open: id });
  if (["oom", "memory-limit"].includes(id)) return freshAddress("memory", { peak: 1 });
  if (id === "episode" && worst)
    return freshAddress("flame", {
      profile: worst.profile,
      sample_index: undefined,
      range: stretchText(worst),
    });
  return (
    ["crash", "deadlock", "stall"].includes(id) && session.has_threads && freshAddress("threads")
  );
}

/**
 * @param {Remark} remark
 * @param {Episode} [worst]
 */
export function remarkLine(remark, worst) {
  const { id, level, title, text } = remark;
  const href = remarkAddress(remark, worst);
  return h(
    "div",
    { class: `remark ${level} ${id}-remark` },
    h("h2", {}, href ? h("a", { href }, title) : title),
    h("p", {}, text),
  );
}

/** @typedef {Answers["findings"] & {worst?: Episode}} Findings */

/**
 * With those that come from the history.
 * @param {string | undefined} range
 * @param {AbortSignal} signal
 * @returns {Promise<Findings>}
 */
async function allFindings(range, signal) {
  const answer = await ask("findings", { range, episodes: 1 }, signal);
  if (answer.findings.findings.some(({ id }) => id === "episode")) {
    const found = await ask("episodes", { range }, signal).catch(() => undefined);
    Object.assign(answer, { worst: found?.episodes?.[0] });
  }
  return answer;
}

/**
 * @param {Findings} answer
 * @param {string} [pending] About what is still missing.
 */
function findingsPage({ findings: { headline, findings, locks }, worst }, pending) {
  /** @param {Remark["level"]} level */
  const remarks = (level) =>
    findings.flatMap((finding) => (finding.level === level ? remarkLine(finding, worst) : []));
  const cards = findings
    .flatMap((finding) => (finding.level === "result" ? resultCard(finding, locks) : []))
    .sort((a, b) => b.childElementCount - a.childElementCount); // Those without rows last.
  return [
    h("h2", { class: "headline" }, headline),
    ...remarks("alert"),
    pending && h("p", { class: "dim pending", role: "status" }, pending),
    h("div", { class: "cards" }, cards),
    ...remarks("note"),
  ];
}

/**
 * @param {import("../history/store.js").HistoryStore} history
 * @returns {import("./all.js").View}
 */
export function overviewView(history) {
  const element = h("div", { class: "page" });
  /** @type {HeldAnswer<Findings>} */
  const held = new HeldAnswer();
  return {
    element,
    tools: [held.element],
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    async update({ range }, signal) {
      const isLong = lengthOf(chosenStretch("range") ?? history.whole) > LONG_HISTORY;
      const all = () => held.get([range], () => allFindings(range, signal));
      const answer = await (isLong ? ask("findings", { range }, signal) : all());
      fill(element, findingsPage(answer, isLong ? "Looking for episodes…" : ""));
      if (isLong)
        void all()
          .then((whole) => findingsPage(whole, whole.warnings.join(" ")))
          .catch((error) => findingsPage(answer, `No episodes: ${messageOf(error)}`))
          .then((page) => signal.aborted || fill(element, page));
      return answer;
    },
  };
}
