// Takes profiles and traces from a running program. Each capture gets an id, which goes into
// the address, so that Back returns to the earlier one.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { change, currentRoute } from "../lib/route.js";
import { pick } from "./links.js";
import { rangedProfile } from "./toolbar.js";

const WINDOWS = [1, 2, 5, 10, 30, 60];
const FIRST_WINDOW = 5;

export class Capture {
  /** @type {"profile" | "trace" | undefined} The part of the address that the view reads. */
  subject;
  lastName = "";
  cancelled = new AbortController();
  remaining = h("h2", { role: "timer" });
  progress = h("progress", { max: 1 });
  seconds = h(
    "select",
    { "aria-label": "Length of the capture" },
    WINDOWS.map((value) => h("option", { value, selected: value === FIRST_WINDOW }, `${value} s`)),
    h("option", { value: 0 }, "so far"),
  );
  countdown = h(
    "div",
    { class: "cover countdown", hidden: true },
    h(
      "div",
      { class: "notice" },
      this.remaining,
      h("p", {}, this.progress),
      h("button", { onclick: () => this.cancelled.abort() }, "Cancel"),
    ),
  );
  controls = h(
    "span",
    { class: "field", hidden: true },
    this.seconds,
    h("button", { class: "primary", title: "Capture (r)", onclick: () => this.again() }, "Capture"),
  );

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
  }

  /** Asks for a new capture, by leaving only the profile's name in the address. */
  again() {
    if (!this.subject || this.controls.hidden) return;
    const name = this.nameOf(currentRoute()[this.subject]);
    change({
      [this.subject]: name,
      seconds: this.seconds.value,
      ...pick({}, ["window", "from", "to", "slice", "group"]),
      ...(this.subject === "profile" && { range: undefined, base_range: undefined }),
    });
  }

  /** @param {string | undefined} id */
  nameOf(id) {
    return (
      id?.split("@")[0] ?? (this.subject === "trace" ? "trace" : this.session.live_profiles[0])
    );
  }

  /**
   * Captures what the view needs, unless the address names a capture already.
   * @param {import("../views/all.js").ViewKind} kind
   * @param {import("../lib/route.js").Route} route
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} Whether the address has changed.
   */
  async prepare({ shows }, route, signal) {
    this.subject = shows;
    this.controls.hidden = !shows || this.session.live_profiles.length === 0;
    if (!shows || this.controls.hidden) return false;
    const name = this.nameOf(route[shows]);
    if (name !== this.lastName)
      this.seconds.value = `${this.session.moment_profiles.includes(name) ? 0 : FIRST_WINDOW}`;
    this.lastName = name;
    if (route[shows]?.includes("@")) return false;
    if (shows === "profile" && rangedProfile(this.session, route)) return false;
    const earlier = this.session.loaded_profiles.findLast((loaded) => loaded.name === name);
    const reused = route[shows] === undefined && earlier?.role === "capture" && earlier.id;
    const id =
      reused ||
      (await this.take(name, Number(route.seconds ?? 0), signal)) ||
      (await this.take(name, Number(this.seconds.value) || FIRST_WINDOW, signal));
    Object.assign(this.session, await ask("session", {}, signal));
    change({ [shows]: id, seconds: undefined }, { replace: true });
    return true;
  }

  /**
   * @param {string} name
   * @param {number} seconds 0 for all that has been recorded so far.
   * @param {AbortSignal} signal
   * @returns {Promise<string | undefined>} Nothing if this profile exists only as a window.
   */
  async take(name, seconds, signal) {
    const cancelled = (this.cancelled = new AbortController()).signal;
    const began = performance.now();
    const tick = () => {
      const left = seconds - (performance.now() - began) / 1000;
      const text = left > 0 ? `Capturing ${name}: ${Math.ceil(left)} s left` : `Reading ${name}…`;
      if (this.remaining.textContent !== text) this.remaining.textContent = text;
      this.progress.value = seconds > 0 ? 1 - left / seconds : 1;
    };
    tick();
    const timer = setInterval(tick, 50);
    this.countdown.hidden = seconds === 0;
    try {
      return (await ask("capture", { name, seconds }, AbortSignal.any([signal, cancelled]))).id;
    } catch (error) {
      throw cancelled.aborted ? new Error("The capture was cancelled.") : error;
    } finally {
      clearInterval(timer);
      if (this.cancelled.signal === cancelled) this.countdown.hidden = true;
    }
  }
}
