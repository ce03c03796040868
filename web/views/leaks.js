// The blocks that nothing points to, and the owners that keep the others.

import { ask, messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, duration, exactPattern } from "../lib/format.js";
import { change } from "../lib/route.js";
import { session } from "../lib/session.js";
import { amount, table } from "../lib/table.js";
import { freshAddress } from "../shell/links.js";
import { loadedProfile, whichOne } from "../shell/state.js";

/** @typedef {import("../lib/route.js").Changes} Changes */

/** A check pauses the program, so only this button makes one. */
function checkButton() {
  const outcome = h("span", { class: "dim" }, "It pauses the program while its memory is copied.");
  const check = async () => {
    const stop = new AbortController();
    button.disabled = true;
    fill(outcome, "Checking… ", h("button", { onclick: () => stop.abort() }, "Cancel"));
    try {
      const { id, loaded_profiles: loaded } = await ask("capture", { name: "leaks" }, stop.signal);
      session.loaded_profiles = loaded;
      change({ leaks: id });
    } catch (error) {
      fill(
        outcome,
        stop.signal.aborted ? "Cancelled." : h("span", { class: "grew" }, messageOf(error)),
      );
      button.disabled = false;
    }
  };
  const button = h("button", { onclick: check, id: "check-leaks" }, "Check for leaks");
  return h("p", {}, button, " ", outcome);
}

/**
 * @template {LeakAmount & {isPart?: boolean}} Row A part is of the row above it.
 * @param {string} title
 * @param {LeakAmount} sum
 * @param {Changes} source
 * @param {Row[]} rows
 * @param {(row: Row) => import("../lib/dom.js").Child[]} describe
 */
function leakCard(title, sum, source, rows, describe) {
  /** @type {import("../lib/table.js").Column<Row>[]} */
  const columns = [
    { title: "Bytes", kind: "number", cell: (row) => amount(row.bytes, "bytes") },
    { title: "Blocks", kind: "number", cell: (row) => counted(row.objects, "block") },
    { title, kind: "name", cell: describe },
  ];
  const rest = sum.bytes - rows.reduce((all, row) => all + (row.isPart ? 0 : row.bytes), 0);
  const total = [amount(sum.bytes, "bytes"), ` in ${counted(sum.objects, "block")}`];
  return h(
    "section",
    { class: "card plain leaks", id: `leaks-${title.toLowerCase()}` },
    h(
      "header",
      {},
      h("h2", {}, title),
      h("p", { class: "dim grow" }, sum.objects > 0 ? total : "nothing was found"),
      sum.objects > 0 &&
        h(
          "a",
          { href: freshAddress("flame", source) },
          title === "Lost" ? "All their stacks" : "All their paths",
        ),
    ),
    table(title, columns, rows),
    rest > 0 && h("p", { class: "more" }, "And ", amount(rest, "bytes"), " in smaller ones."),
  );
}

/**
 * @param {string | null} stack As "f (a.c:1) < g (a.c:9)".
 * @param {Changes} source A profile with the allocating stacks.
 */
function allocatedBy(stack, source) {
  if (!stack) return h("span", { class: "dim" }, "none of them was sampled");
  const [name] = stack.split(/ \([^()]*:\d+\)| < /);
  const href = freshAddress("flame", { ...source, search: exactPattern(name) });
  return h("a", { href, class: "code", title: stack }, stack.replaceAll(" < ", " ← "));
}

/**
 * @param {LeakReport} report
 * @param {string | undefined} capture Has the samples of both `lost` and `kept`.
 */
function leakCards({ lost, kept, undecided }, capture) {
  /** @type {(profile: string, verdict: string) => Changes} */
  const sourceOf = (profile, verdict) => ({
    profile: capture ?? profile,
    sample_index: "space",
    part: `verdict=${verdict}`,
  });
  const ofLost = sourceOf("lost", "direct");
  const ofHeap = { profile: "heap", sample_index: "inuse_space" };
  /** @type {(title: string, sum: LeakAmount, groups: LeakGroup[]) => HTMLElement} */
  const pathsCard = (title, sum, groups) => {
    const source = sourceOf("kept", title.toLowerCase());
    const rows = groups.flatMap(({ paths, name, kind, reason, thread, ...amounts }) => {
      const about = [kind ?? reason, thread].filter(Boolean).join(" of ");
      const parts = paths.slice(0, 3).map((path) => ({ ...path, about, isPart: paths.length > 1 }));
      const owner = {
        ...amounts,
        about,
        path: name ? [name] : [],
        allocated_by: null,
        isPart: false,
      };
      return paths.length === 1 ? parts : [owner, ...parts];
    });
    return leakCard(title, sum, source, rows, ({ about, isPart, path, allocated_by: stack }) => [
      isPart ? h("span", { class: "part" }) : h("span", { class: "badge lead" }, about),
      h(
        "a",
        {
          href: freshAddress("flame", { ...source, search: exactPattern(path[0] ?? "") }),
          class: "code",
        },
        path.join(" → "),
      ),
      stack && h("div", { class: "dim" }, "allocated by ", allocatedBy(stack, ofHeap)),
    ]);
  };
  return [
    leakCard("Lost", lost, ofLost, lost.sites, ({ type, allocated_by: stack }) => [
      type && h("span", { class: "badge lead" }, type),
      allocatedBy(stack, ofLost),
    ]),
    pathsCard("Kept", kept, kept.owners),
    undecided.objects > 0 && pathsCard("Undecided", undecided, undecided.reasons),
  ];
}

/**
 * @param {import("../lib/route.js").Route} route
 * @param {AbortSignal} signal
 */
export async function leaksSection(route, signal) {
  const isLive = session.live_profiles.length > 0;
  const capture = loadedProfile(route.leaks);
  if (isLive ? !capture : !loadedProfile("lost")) {
    const how = [
      "To tell lost blocks from kept ones, record with ",
      h("code", {}, "sonde run --leaks"),
    ];
    return [
      h("h2", { class: "headline" }, "Lost and kept blocks"),
      isLive ? checkButton() : h("p", { class: "dim" }, how),
    ];
  }
  const { leaks: report } = await ask("leaks", { profile: capture?.id }, signal);
  const when = capture ? whichOne(capture).replace("so far, ", "") : "at the end";
  return [
    h("h2", { class: "headline" }, `Lost and kept blocks, ${when}`),
    isLive && checkButton(),
    ...leakCards(report, capture?.id),
    ...[`The check paused the program for ${duration(report.paused_ns)}.`, ...report.notes].map(
      (text) => h("p", { class: "dim" }, text),
    ),
  ];
}
