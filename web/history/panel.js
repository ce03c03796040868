// What sits above every view of a source with a history: the curves, the episodes on them, and the
// range in words with what can be done to it.

import { bindKeys, clamp, h, refill, styled } from "../lib/dom.js";
import { addressWith, change, currentRoute } from "../lib/route.js";
import { session } from "../lib/session.js";
import { isLevel, profileName, rangedProfile } from "../shell/state.js";
import { Curves } from "./curves.js";
import { timesDialog } from "./dialog.js";
import { chosenStretch, HistoryStore, stretchChanges } from "./store.js";
import { clockText, lengthOf, lengthText, roundLength, SECOND, stretchText } from "./time.js";

/** @typedef {import("./time.js").Stretch} Stretch */
/** @typedef {import("../lib/route.js").Changes} Changes */

const SHORTEST_SPAN = 10 * SECOND;
const KEY_STEPS = 120;
const NO_RANGE = { range: undefined, base_range: undefined, heat: undefined };

/**
 * @param {string} id
 * @param {string} text
 * @param {string} title
 * @param {Changes | false | undefined} changes Without any, there is no link.
 */
function action(id, text, title, changes) {
  return changes && h("a", { id, class: "button", title, href: addressWith(changes) }, text);
}

export class HistoryPanel {
  /** @type {import("../views/all.js").ViewKind | undefined} */
  kind;
  episodes = h("div", { class: "episodes" });
  words = h("span", { class: "range-words" });
  notes = h("div", { class: "range-notes", role: "status" });
  /** What the episodes' links were made from. */
  shownEpisodes = "";

  constructor() {
    this.store = new HistoryStore(() => this.show());
    this.curves = new Curves(this.store, () => this.placeEpisodes());
    this.dialog = timesDialog(this.store);
    const type = h("button", { onclick: this.dialog.open, title: "Type times (g)" }, "Times…");
    this.element = h(
      "section",
      { class: "history", "aria-label": "History" },
      h("div", { class: "curves" }, this.curves.surface.element, this.episodes),
      h("div", { class: "bar" }, type, this.words),
      this.notes,
    );
    this.overlays = [this.curves.tooltip.element, this.dialog.element];
    this.keys = { g: this.dialog.open, h: () => this.curves.surface.element.focus() };
    /** @type {(changes: () => Changes | false | undefined) => () => void} */
    const applying = (changes) => () => change(changes() || {});
    bindKeys(this.curves.surface.element, {
      ArrowLeft: (event) => this.nudge(-1, event.shiftKey),
      ArrowRight: (event) => this.nudge(1, event.shiftKey),
      z: applying(() => this.zoomIn()),
      x: applying(() => this.zoomOut()),
      b: applying(() => this.asBase()),
      Escape: applying(() => (currentRoute().range ? NO_RANGE : { ...NO_RANGE, span: undefined })),
    });
  }

  /**
   * A stretch of that length, moved or cut to lie within the history.
   * @param {number} from
   * @param {number} length
   */
  within(from, length) {
    const { whole } = this.store;
    const start = clamp(from, whole.from, Math.max(whole.from, whole.to - length));
    return { from: start, to: Math.min(start + length, whole.to) };
  }

  /**
   * Moves the range by a step, or only its end. The first press chooses a step at that side.
   * @param {number} direction
   * @param {boolean} resizes
   */
  nudge(direction, resizes) {
    const axis = chosenStretch("span") ?? this.store.whole;
    const step = roundLength(lengthOf(axis) / KEY_STEPS);
    const range = chosenStretch("range");
    const last = Math.floor(axis.to / SECOND) * SECOND - step;
    let moved = this.within(direction > 0 ? axis.from : last, step);
    if (range && resizes) {
      const to = Math.max(range.to + direction * step, Math.min(range.to, range.from + SECOND));
      moved = { from: range.from, to: Math.min(to, this.store.whole.to) };
    } else if (range) moved = this.within(range.from + direction * step, lengthOf(range));
    if (lengthOf(moved) > 0) change(stretchChanges("range", moved), { replace: !!range });
  }

  /**
   * An axis of whole seconds around a stretch.
   * @param {Stretch} stretch
   * @param {number} factor How much longer it is.
   * @returns {Changes}
   */
  spanAround(stretch, factor) {
    const length = Math.ceil(Math.max(lengthOf(stretch) * factor, SHORTEST_SPAN) / SECOND) * SECOND;
    const from = Math.round((stretch.from + stretch.to - length) / 2 / SECOND) * SECOND;
    const isAll = length >= lengthOf(this.store.whole);
    return { span: isAll ? undefined : stretchText(this.within(from, length)), heat: undefined };
  }

  zoomIn() {
    const range = chosenStretch("range");
    const changes = range && this.spanAround(range, 1.25);
    return changes?.span !== currentRoute().span && changes;
  }

  zoomOut() {
    const span = chosenStretch("span");
    return span && this.spanAround(span, 8);
  }

  asBase() {
    const { range } = currentRoute();
    return !!range && { range: undefined, base_range: range };
  }

  /**
   * The base made as long as the range.
   * @param {Stretch} range
   * @param {Stretch} base
   */
  sameLength(range, base) {
    const length = lengthOf(range);
    const fitted = this.within(base.from < range.from ? base.to - length : base.from, length);
    return lengthOf(base) !== length && { base_range: stretchText(fitted) };
  }

  /**
   * @param {"range" | "base_range"} name
   * @param {string} title
   */
  chip(name, title) {
    const [text, stretch, { data }] = [currentRoute()[name], chosenStretch(name), this.store];
    const href = addressWith({ [name]: undefined, heat: undefined });
    const words =
      stretch && data && `${clockText(data.clocks, stretch)} (${lengthText(lengthOf(stretch))})`;
    return (
      !!text &&
      h(
        "a",
        { id: `clear-${name}`, class: `time-chip ${name}-chip`, href, title: `Clear @${text}` },
        h("b", {}, title),
        h("span", {}, words ?? text),
        "×",
      )
    );
  }

  /** Whether a folder has more than the profiles that were loaded from it. */
  hasGrown() {
    return !this.store.isLive && this.store.whole.to > session.loaded_to;
  }

  /** What the reader must know to read the view rightly. */
  cautions() {
    const { store, kind } = this;
    const [range, base] = ["range", "base_range"].map(chosenStretch);
    const ended = `The curves have stopped: the program has ended or cannot be reached.`;
    const lines = [
      store.problem && (store.isLive && store.data ? ended : store.problem),
      ...store.notesOn("range"),
      ...store.notesOn("base_range").map((note) => `The base: ${note}`),
    ];
    const route = currentRoute();
    const isProfile = kind?.shows === "profile";
    if (range && kind && !kind.uses.includes("range"))
      lines.push(
        `${kind.title} does not follow the range: what it shows is not kept in the history.`,
      );
    else if (range && isProfile && store.data && !rangedProfile(route))
      lines.push(`The range has no effect: '${profileName(route)}' is not kept in the history.`);
    else if (range && base && kind && !kind.uses.includes("base"))
      lines.push(`${kind.title} shows the range alone, without the base.`);
    else if (range && base && lengthOf(range) !== lengthOf(base) && !(isProfile && isLevel(route)))
      lines.push(
        `The range lasts ${lengthText(lengthOf(range))} and the base ${lengthText(lengthOf(base))}. ` +
          "Sums are not scaled by length: choose Same length, or Same total in Compare.",
      );
    if (!range && this.hasGrown())
      lines.push(
        "The recording has grown since its profiles were read. Choose All so far, or drag over the curves.",
      );
    return lines.filter(Boolean);
  }

  show() {
    const { store } = this;
    const route = currentRoute();
    const [range, base] = ["range", "base_range"].map(chosenStretch);
    const whole = store.data && `All of ${clockText(store.data.clocks, { ...store.whole })}. `;
    const marks = store.episodes.length > 0 ? ", or click an episode's mark above them" : "";
    const hint = route.base_range
      ? "Drag over the range to compare with this base."
      : `${store.isLive || this.hasGrown() ? "" : (whole ?? "")}Drag over the curves to choose a range${marks}.`;
    // A program that ended at once has no curves, and their zeros would be wrong.
    const isBare = store.data?.points.every((point) => !point.cpu_ns && !point.resident_bytes);
    this.element.hidden = !!isBare && !store.isGrowing && !range && !base && !route.span;
    const focused = this.words.contains(document.activeElement) && document.activeElement?.id;
    refill(this.words, [
      this.chip("range", "Range"),
      this.chip("base_range", "Base"),
      !route.range && h("span", { class: "dim" }, hint),
      action(
        "so-far",
        "All so far",
        "Take all that the history has now",
        this.hasGrown() && { range: stretchText(store.whole) },
      ),
      action("zoom-in", "Zoom in", "Fit the axis to the range (z)", this.zoomIn()),
      action("zoom-out", "Zoom out", "Show more time (x)", this.zoomOut()),
      action("zoom-all", "All time", "Show the whole history", !!route.span && { span: undefined }),
      action(
        "as-base",
        "Use as base",
        "Compare another range with this one (b, or Shift-drag)",
        !base && this.asBase(),
      ),
      action(
        "same-length",
        "Same length",
        "Make the base as long as the range",
        range && base && this.sameLength(range, base),
      ),
      ...store.episodes
        .filter((episode) => stretchText(episode) === route.range)
        .map(({ text }) => h("span", { class: "episode-text" }, text)),
    ]);
    if (focused) document.getElementById(focused)?.focus();
    refill(
      this.notes,
      this.cautions().map((text) => h("p", {}, text)),
    );
    this.curves.surface.invalidate();
  }

  /** @param {Episode} episode */
  episodeLink(episode) {
    const { clocks } = /** @type {CurvesData} */ (this.store.data);
    const title = `${clockText(clocks, episode)}: ${episode.text}`;
    const subject = { profile: episode.profile, sample_index: undefined, part: undefined };
    const href = addressWith({ ...stretchChanges("range", episode), ...subject });
    return h("a", { href, title, "aria-label": title });
  }

  placeEpisodes() {
    const { curves, store } = this;
    const { axis } = curves;
    const shown = store.episodes.filter(({ from, to }) => to > axis.from && from < axis.to);
    shown.reverse().sort((a, b) => lengthOf(b) - lengthOf(a)); // Shorter, then worse, lie on top.
    const key = JSON.stringify([shown, location.search]);
    if (key !== this.shownEpisodes)
      refill(
        this.episodes,
        shown.map((e) => this.episodeLink(e)),
      );
    this.shownEpisodes = key;
    this.episodes.querySelectorAll("a").forEach((link, at) => {
      const [left, right] = [shown[at].from, shown[at].to].map((time) => curves.xOf(time));
      styled(link, { left: `${(left + right) / 2}px`, width: `${right - left}px` });
    });
  }

  /**
   * @param {import("../views/all.js").ViewKind} kind
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} Whether the address has changed.
   */
  prepare(kind, signal) {
    this.kind = kind;
    this.show();
    return this.store.prepare(signal);
  }
}
