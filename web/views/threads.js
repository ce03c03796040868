// The thread dump: deadlocks first, then the threads, with those in the same place together.

import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { counted, duration } from "../lib/format.js";
import { change } from "../lib/route.js";
import { matcherFor } from "../lib/search.js";
import { stackList } from "../lib/stack.js";
import { moreRows } from "../lib/table.js";
import { threadTitle } from "../timeline/states.js";

const FIRST_PLACES = 100;
const NAMED_THREADS = 12;

/** @param {DumpedThread} thread */
function threadLine(thread) {
  const labels = Object.entries(thread.labels).map(([key, value]) => `${key}=${value}`);
  const waited = thread.waited_ns !== null && `for ${duration(thread.waited_ns)}`;
  const process = `in ${thread.process}, pid ${thread.pid}`;
  const facts = [process, thread.kind === "fiber" && "fiber", waited, ...labels].filter(Boolean);
  return h(
    "li",
    {},
    h("strong", {}, threadTitle(thread)),
    h("div", { class: "dim" }, facts.join(" · ")),
  );
}

/** @param {DumpedThread[]} threads In the same state and place. */
function placeRow(threads) {
  const [{ state, detail, stack, stack_is_sample: isSample, creator_stack: origin }] = threads;
  const creators = [...new Set(threads.flatMap((thread) => thread.created_by ?? []))];
  const others = threads.slice(NAMED_THREADS);
  const summary = h("summary", {}, counted(others.length, "more thread"));
  return h(
    "div",
    { class: "place" },
    h(
      "div",
      {},
      h("ul", {}, threads.slice(0, NAMED_THREADS).map(threadLine)),
      others.length > 0 && h("details", {}, summary, h("ul", {}, others.map(threadLine))),
    ),
    h(
      "div",
      {},
      h(
        "p",
        {},
        h("span", { class: "badge lead" }, state),
        detail,
        isSample && h("span", { class: "dim" }, " (stack from its latest CPU sample)"),
      ),
      stackList(stack),
      origin.length > 0 &&
        h("details", {}, h("summary", {}, `Created by ${creators.join(", ")}`), stackList(origin)),
    ),
  );
}

/**
 * @param {ThreadDump["deadlocks"][number]} deadlock
 * @param {DumpedThread[]} threads
 */
function deadlockCard({ confirmed, summary, threads: members }, threads) {
  return h(
    "section",
    { class: "card deadlock" },
    h(
      "div",
      { class: "remark alert" },
      h("h2", {}, confirmed ? "Deadlock" : "Possible deadlock"),
      h("p", {}, summary),
    ),
    members.map((index) => placeRow([threads[index]])),
  );
}

/**
 * The largest groups first.
 * @param {DumpedThread[]} threads
 */
function groupByPlace(threads) {
  /** @type {Map<string, DumpedThread[]>} */
  const places = new Map();
  for (const thread of threads) {
    const key = JSON.stringify([thread.state, thread.detail, thread.stack, thread.creator_stack]);
    const place = places.get(key) ?? [];
    place.push(thread);
    places.set(key, place);
  }
  return [...places.values()].sort((a, b) => b.length - a.length);
}

/**
 * @param {ThreadDump} dump
 * @param {import("../lib/route.js").Route} route
 */
function dumpPage({ deadlocks, threads }, { search = "", rows }) {
  const matches = matcherFor(search);
  const stuck = new Set(deadlocks.flatMap((deadlock) => deadlock.threads));
  /** @param {DumpedThread} thread */
  const isFound = (thread) =>
    [threadTitle(thread), thread.state, thread.detail ?? ""].some(matches) ||
    thread.stack.some((frame) => matches(frame.function));
  const places = groupByPlace(threads.filter((thread, at) => !stuck.has(at) && isFound(thread)));
  const shown = places.slice(0, Number(rows) || FIRST_PLACES);
  const none = search
    ? notice("No match", "No thread's name, state or stack matches the search.")
    : notice("No threads", "Every thread had ended when the dump was taken.");
  return [
    ...deadlocks.map((deadlock) => deadlockCard(deadlock, threads)),
    shown.length > 0 && h("section", { class: "card" }, shown.map(placeRow)),
    shown.length === 0 && deadlocks.length === 0 && none,
    moreRows(shown.length, places.length),
  ];
}

/**
 * @param {Session} session
 * @returns {import("./all.js").View}
 */
export function threadsView(session) {
  const element = h("div", { class: "page", tabindex: -1 });
  const summary = h("span", { class: "dim" });
  /** @type {ThreadDump | undefined} Kept, so that searching does not take a new one. */
  let dump;
  const takeAgain = () => {
    dump = undefined;
    change({});
  };
  const again = h("button", { onclick: takeAgain }, "Refresh");
  again.hidden = session.live_profiles.length === 0;
  return {
    element,
    tools: [again, summary],
    focus: () => element.focus(),
    async update(route, signal) {
      dump ??= /** @type {ThreadDump} */ (JSON.parse((await ask("threads", {}, signal)).dump));
      fill(summary, counted(dump.threads.length, "thread"), dump.ended && ", as the program ended");
      fill(element, dumpPage(dump, route));
      return { warnings: dump.notes };
    },
  };
}
