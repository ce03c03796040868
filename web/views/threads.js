// The thread dump: crashes, deadlocks and stalls first, then the threads, with those in the same place together.

import { ask } from "../lib/api.js";
import { fill, h, notice } from "../lib/dom.js";
import { counted, duration, position } from "../lib/format.js";
import { matcherFor } from "../lib/search.js";
import { stackList } from "../lib/stack.js";
import { moreRows } from "../lib/table.js";
import { freshAddress } from "../shell/links.js";
import { threadTitle } from "../timeline/states.js";
import { HeldAnswer } from "./fresh.js";

const FIRST_PLACES = 100;
const NAMED_THREADS = 12;

/** @param {DumpedThread} thread */
function threadFacts(thread) {
  const labels = Object.entries(thread.labels).map(([key, value]) => `${key}=${value}`);
  const waited = thread.waited_ns !== null && `for ${duration(thread.waited_ns)}`;
  const process = `in ${thread.process}, pid ${thread.pid}`;
  return [process, thread.kind === "fiber" && "fiber", waited, ...labels]
    .filter(Boolean)
    .map(String);
}

/**
 * The profile `threads` has the dump's stacks, so it has their lines.
 * @param {StackFrame} frame
 */
function sourceAddress({ function: name, line }) {
  return freshAddress("source", {
    profile: "threads",
    sample_index: undefined,
    function: name,
    line,
    fold_runtime: undefined,
  });
}

/** @param {DumpedThread} thread */
function threadLine(thread) {
  return h(
    "li",
    {},
    h("strong", {}, threadTitle(thread)),
    h("div", { class: "dim" }, threadFacts(thread).join(" · ")),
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
      stackList(stack, sourceAddress),
      origin.length > 0 &&
        h("details", {}, h("summary", {}, `Created by ${creators.join(", ")}`), stackList(origin)),
    ),
  );
}

/**
 * @param {string} title
 * @param {string | null} summary
 * @param {DumpedThread[]} members
 */
function alertCard(title, summary, members) {
  return h(
    "section",
    { class: "card trouble" },
    h("div", { class: "remark alert" }, h("h2", {}, title), h("p", {}, summary)),
    members.map((thread) => placeRow([thread])),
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
function dumpPage({ deadlocks, stalls = [], threads }, { search = "", rows }) {
  const matches = matcherFor(search);
  /** @type {(title: string, cycle: Cycle) => Parameters<typeof alertCard>} */
  const ofCycle = (title, cycle) => [title, cycle.summary, cycle.threads.map((at) => threads[at])];
  /** @type {Parameters<typeof alertCard>[]} */
  const crashes = threads
    .filter(({ state }) => state === "crashed")
    .map((thread) => [
      "Crash",
      `${thread.process} (pid ${thread.pid}) died in this thread`,
      [thread],
    ]);
  const troubles = [
    ...crashes,
    ...deadlocks.map((cycle) => ofCycle(cycle.confirmed ? "Deadlock" : "Possible deadlock", cycle)),
    ...stalls.map((cycle) => ofCycle("Stall", cycle)),
  ];
  const troubled = new Set(troubles.flatMap(([, , members]) => members));
  /** @param {DumpedThread} thread */
  const isFound = (thread) =>
    [threadTitle(thread), thread.state, thread.detail ?? "", ...threadFacts(thread)].some(
      matches,
    ) ||
    [...thread.stack, ...thread.creator_stack].some(
      (frame) => matches(frame.function) || matches(position(frame)),
    );
  const places = groupByPlace(threads.filter((thread) => !troubled.has(thread) && isFound(thread)));
  const shown = places.slice(0, Number(rows) || FIRST_PLACES);
  const none = search
    ? notice("No match", "No thread's name, state, labels or stack matches the search.")
    : notice("No threads", "Every thread had ended when the dump was taken.");
  return [
    ...troubles.map((trouble) => alertCard(...trouble)),
    shown.length > 0 && h("section", { class: "card" }, shown.map(placeRow)),
    shown.length === 0 && troubles.length === 0 && none,
    moreRows(shown.length, places.length),
  ];
}

/** @returns {import("./all.js").View} */
export function threadsView() {
  const element = h("div", { class: "page", tabindex: -1 });
  const summary = h("span", { class: "dim" });
  /** @type {HeldAnswer<Answers["threads"]>} Searching takes no new dump. */
  const held = new HeldAnswer();
  return {
    element,
    tools: [held.element, summary],
    focus: () => element.focus({ preventScroll: true }),
    async update(route, signal) {
      /** @type {ThreadDump} */
      const dump = JSON.parse((await held.get([], () => ask("threads", {}, signal))).dump);
      fill(summary, counted(dump.threads.length, "thread"), dump.ended && ", as the program ended");
      fill(element, dumpPage(dump, route));
      return { warnings: dump.notes };
    },
  };
}
