// What covers a view that cannot be shown: why, and what can still be done.

import { FlameGraph } from "../flame/graph.js";
import { messageOf } from "../lib/api.js";
import { h, notice } from "../lib/dom.js";
import { change, currentRoute } from "../lib/route.js";
import { session } from "../lib/session.js";
import { viewAddress } from "./links.js";
import { choosing, loadedProfile, splitId, subjectId, whichOne } from "./state.js";

/** @typedef {import("../views/all.js").ViewKind} ViewKind */

/** @param {ViewKind} kind */
function earlierCaptures({ id: view, shows }) {
  const route = currentRoute();
  const links = session.loaded_profiles
    .filter(({ role, id }) => role === "capture" && id !== (shows && route[shows]))
    .map((loaded) => {
      const subject = loaded.name === "trace" ? "trace" : "profile";
      const changes = {
        ...choosing(route, loaded.id, subject),
        sample_index: undefined,
        range: undefined,
      };
      const href = viewAddress(
        shows === subject ? view : subject === "trace" ? "trace" : "flame",
        changes,
      );
      return h("a", { href, class: "capture" }, `${loaded.name}, ${whichOne(loaded)}`);
    });
  return links.length > 0 ? ["\n\nEarlier captures:", ...links] : [];
}

/** @param {ViewKind} kind */
function nextSteps({ id: view, shows }) {
  const route = currentRoute();
  const id = shows && subjectId(shows, route);
  const isGone = id && splitId(id).tag && !loadedProfile(id) && session.live_profiles.length > 0;
  const anew = isGone && viewAddress(view, choosing(route, splitId(id).name, shows));
  return h(
    "span",
    { class: "actions" },
    anew
      ? h("a", { href: anew, class: "button" }, "Take a new one")
      : h("button", { onclick: () => change({}) }, "Try again"),
    h("a", { href: `?${session.start}`, class: "button" }, "Start over"),
  );
}

/** @param {ViewKind} kind */
export function cancelledNotice(kind) {
  return notice(
    "Cancelled",
    "Nothing has been loaded for this view.\n\n",
    nextSteps(kind),
    earlierCaptures(kind),
  );
}

/**
 * @param {ViewKind} kind
 * @param {unknown} error
 */
export function failureNotice(kind, error) {
  const element = notice(
    "This cannot be shown",
    messageOf(error),
    "\n\n",
    nextSteps(kind),
    earlierCaptures(kind),
  );
  element.role = "alert";
  return element;
}

/**
 * The flame graph that came with a capture, when its server has ended with the program.
 * @param {FlameData} picture
 * @param {string[]} warnings
 */
export function lastPicture(picture, warnings) {
  /** @type {FlameGraph} */
  const graph = new FlameGraph({
    label: "Flame graph",
    onZoom: (path) => graph.show(picture, path),
  });
  graph.show(picture, "");
  const why =
    "Sonde has ended too, so only this picture remains, without filters or a base. The recording's folder has the rest.";
  return h(
    "div",
    { class: "stage" },
    h("p", { class: "warnings" }, [...warnings, why].join(" ")),
    graph.element,
  );
}
