// What the page knows of the history, and the ranges that the address names in it.

import { ask, messageOf } from "../lib/api.js";
import { change, currentRoute } from "../lib/route.js";
import { session } from "../lib/session.js";
import { lengthOf, parseStretch, SECOND, stretchText } from "./time.js";

/** @typedef {import("./time.js").Stretch} Stretch */

/** The range, the one that it is compared with, and the time on the axis. */
const TIME_CHOICES = ["range", "base_range", "span"];
const POINTS = 1000;
/** A live program is asked no more often, and for no more than this share of the time. */
const CURVES_PAUSE_MS = 1000;
const EPISODES_PAUSE_MS = 5000;
const BUSY_SHARE = 0.02;

/**
 * @template {"curves" | "episodes" | "range" | "heat"} Name
 * @param {Name} name
 * @param {import("../lib/route.js").Changes} parameters
 * @param {AbortSignal} [signal]
 */
export async function askHistory(name, parameters, signal) {
  const answer = await ask(name, parameters, signal);
  if (answer.problem) throw new Error(answer.problem);
  return answer;
}

/** @param {string} name One of TIME_CHOICES. */
export function chosenStretch(name) {
  return parseStretch(currentRoute()[name]);
}

/**
 * @param {string} name
 * @param {Stretch} stretch
 * @returns {import("../lib/route.js").Changes}
 */
export function stretchChanges(name, stretch) {
  return { [name]: stretchText(stretch), heat: undefined };
}

export class HistoryStore {
  /** @type {CurvesData | undefined} */
  data;
  /** @type {string | undefined} The span that `data` has the points of. */
  span;
  /** @type {Episode[]} */
  episodes = [];
  /** @type {Map<string, {text: string, notes: string[]}>} Why a range is not the typed one. */
  resolved = new Map();
  /** Why the last request for the curves failed. */
  problem = "";
  /** @type {Set<string>} */
  following = new Set();

  isLive = session.live_profiles.length > 0;
  onEpisodes = () => {};

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
  }

  /** A folder grows while its program is being recorded. */
  get isGrowing() {
    return this.isLive || !!this.data?.is_growing;
  }

  /** All that can be chosen. The second that a live program is in has no final figures yet. */
  get whole() {
    const { from = 0, to = 0 } = this.data ?? {};
    return { from, to: this.isLive && to > SECOND ? to - (to % SECOND) : to };
  }

  /** @param {string} name */
  notesOn(name) {
    const resolved = this.resolved.get(name);
    return resolved && resolved.text === currentRoute()[name] ? resolved.notes : [];
  }

  /** @param {AbortSignal} [signal] */
  async loadCurves(signal) {
    const { span } = currentRoute();
    const data = await askHistory(
      "curves",
      { range: parseStretch(span) && span, points: POINTS },
      signal,
    );
    if (this.data && span !== currentRoute().span) return;
    Object.assign(this, { data, span, problem: "" });
    session.ranged_profiles = data.profiles;
  }

  async loadEpisodes() {
    this.episodes = (await askHistory("episodes", {})).episodes;
    this.onEpisodes();
  }

  /**
   * Loads once, or for as long as the history grows and its server answers. What was seen stays after that.
   * @param {"loadCurves" | "loadEpisodes"} load
   * @param {number} leastPauseMs
   */
  async follow(load, leastPauseMs) {
    if (this.following.has(load)) return;
    this.following.add(load);
    try {
      do {
        const began = performance.now();
        await this[load]();
        this.onChange();
        const pauseMs = Math.max(leastPauseMs, (performance.now() - began) / BUSY_SHARE);
        await new Promise((resume) => setTimeout(resume, Math.min(pauseMs, 30 * leastPauseMs)));
        await new Promise(requestAnimationFrame); // A hidden tab has no frames.
      } while (this.isGrowing);
    } catch (error) {
      this.following.delete(load);
      if (load === "loadCurves" || !this.isLive) this.fail(error);
    }
  }

  /** The search takes a while, so it waits until the view is on screen. */
  findEpisodes() {
    void this.follow("loadEpisodes", EPISODES_PAUSE_MS);
  }

  /** @param {unknown} error */
  fail(error) {
    this.problem = messageOf(error);
    this.onChange();
  }

  /**
   * Turns ranges such as "-10m.." into times from the start, which stay where they are.
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} Whether the address has changed.
   */
  async fixRanges(signal) {
    const route = currentRoute();
    /** @type {import("../lib/route.js").Changes} */
    const changes = {};
    for (const name of TIME_CHOICES) {
      const stretch = parseStretch(route[name]);
      if (!route[name] || (stretch && this.data && stretch.to <= this.data.to)) continue;
      const answer = await askHistory("range", { range: route[name] }, signal);
      if (lengthOf(answer) <= 0) throw new Error("The history is still empty.");
      const text = stretchText(answer);
      if (text === route[name]) continue;
      this.resolved.set(name, { text, notes: answer.warnings });
      changes[name] = text;
    }
    if (Object.keys(changes).length > 0) change(changes, { replace: true });
    return Object.keys(changes).length > 0;
  }

  /**
   * Loads what the address asks for. Throws if it has a range that does not exist.
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} Whether the address has changed.
   */
  async prepare(signal) {
    if (!this.data || this.span !== currentRoute().span) {
      await this.loadCurves(signal).catch((error) => signal.aborted || this.fail(error));
      this.onChange();
    }
    signal.throwIfAborted();
    if (this.isGrowing) void this.follow("loadCurves", CURVES_PAUSE_MS);
    return this.fixRanges(signal);
  }
}
