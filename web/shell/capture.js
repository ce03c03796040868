// Takes profiles and traces from a running program. A capture goes on whatever the reader does
// meanwhile. Its id then goes into the address, so that Back returns to the earlier one.

import { ask, messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { change, currentRoute } from "../lib/route.js";
import { session } from "../lib/session.js";
import { choosing, rangedProfile, splitId, subjectId } from "./state.js";

/** @typedef {"profile" | "trace"} Subject */

const WINDOWS = [1, 2, 5, 10, 30, 60];
const FIRST_WINDOW = 5;

export class Capture {
  /** @type {Subject | undefined} What the view shows. */
  subject;
  lastName = "";
  /** @type {{name: string, stop: AbortController, done: Promise<void>} | undefined} */
  running;
  /** @type {Answers["capture"] | undefined} */
  latest;
  seconds = h(
    "select",
    { "aria-label": "Length of the capture" },
    WINDOWS.map((value) => h("option", { value, selected: value === FIRST_WINDOW }, `${value} s`)),
    h("option", { value: 0 }, "so far"),
  );
  controls = h(
    "span",
    { class: "field", hidden: true },
    this.seconds,
    h("button", { class: "primary", title: "Capture (r)", onclick: () => this.again() }, "Capture"),
  );
  /** The countdown, or why the last capture failed. */
  status = h("div", { class: "bar countdown", hidden: true });

  again() {
    if (!this.subject || this.controls.hidden) return;
    const { name } = splitId(subjectId(this.subject, currentRoute()));
    const { stop, done } = this.start(this.subject, name, Number(this.seconds.value));
    done.catch((error) => {
      if (stop.signal.aborted) return;
      const close = h("button", { onclick: () => (this.status.hidden = true) }, "Close");
      fill(
        this.status,
        h("span", { class: "grew grow" }, `No new capture: ${messageOf(error)}`),
        close,
      );
      this.status.hidden = false;
    });
  }

  /**
   * Captures what the view needs, unless the address names a capture already.
   * @param {import("../views/all.js").ViewKind} kind
   * @param {import("../lib/route.js").Route} route
   * @returns {Promise<boolean>} Whether the address has changed.
   */
  async prepare({ shows }, route) {
    this.subject = shows;
    this.controls.hidden = !shows || session.live_profiles.length === 0;
    if (!shows || this.controls.hidden) return false;
    const { name, tag } = splitId(subjectId(shows, route));
    if (name !== this.lastName)
      this.seconds.value = `${session.moment_profiles.includes(name) ? 0 : FIRST_WINDOW}`;
    this.lastName = name;
    if (tag || (shows === "profile" && rangedProfile(route))) return false;
    if (this.running?.name !== name) this.start(shows, name, Number(route.seconds ?? 0));
    // The button may replace it meanwhile.
    while (this.running?.name === name) {
      await this.running.done.catch((error) => {
        if (!this.running) throw error;
      });
    }
    return true;
  }

  /**
   * Ends any other capture.
   * @param {Subject} subject
   * @param {string} name
   * @param {number} seconds 0 for all that has been recorded so far.
   */
  start(subject, name, seconds) {
    this.running?.stop.abort();
    const stop = new AbortController();
    const { range } = currentRoute();
    const take = async () => {
      let answer = await this.take(name, seconds, stop);
      // This profile exists only as a window.
      if (!answer.id)
        answer = await this.take(name, Number(this.seconds.value) || FIRST_WINDOW, stop);
      this.latest = answer;
      session.loaded_profiles = answer.loaded_profiles;
      return answer.id ?? name;
    };
    const done = take()
      .finally(() => this.running?.stop === stop && (this.running = undefined))
      .then((id) => this.show(subject, id, range));
    return (this.running = { name, stop, done });
  }

  /**
   * A reader who has gone on to another profile or range finds it in the menu instead.
   * @param {Subject} subject
   * @param {string} id
   * @param {string | undefined} range As it was when the capture began.
   */
  show(subject, id, range) {
    const route = currentRoute();
    const { name, tag } = splitId(subjectId(subject, route));
    const isRanged = subject === "profile" && !!rangedProfile(route);
    if (name !== splitId(id).name || (isRanged && route.range !== range)) return change({});
    const unranged = isRanged && { range: undefined, base_range: undefined };
    change(
      { ...choosing(route, id, subject), ...unranged, seconds: undefined },
      { replace: !tag && !isRanged },
    );
  }

  /**
   * @param {string} name
   * @param {number} seconds
   * @param {AbortController} stop
   */
  async take(name, seconds, stop) {
    const remaining = h("strong", { role: "timer" });
    const progress = h("progress", { max: 1, class: "grow" });
    const began = performance.now();
    const tick = () => {
      const passed = (performance.now() - began) / 1000;
      const left = seconds - passed;
      const text = left > 0 ? `Capturing ${name}: ${Math.ceil(left)} s left` : `Reading ${name}…`;
      if (remaining.textContent !== text) remaining.textContent = text;
      progress.value = seconds > 0 ? passed / seconds : 1;
      this.status.hidden = seconds === 0 && passed < 1;
    };
    fill(this.status, remaining, progress, h("button", { onclick: () => stop.abort() }, "Cancel"));
    tick();
    const timer = setInterval(tick, 50);
    try {
      return await ask("capture", { name, seconds }, stop.signal);
    } finally {
      clearInterval(timer);
      if (remaining.isConnected) this.status.hidden = true;
    }
  }
}
