// Times of a history, which are nanoseconds from its start: in the address, and on the clock.

import { duration } from "../lib/format.js";

/** @typedef {{from: number, to: number}} Stretch */
/** @typedef {CurvesData["clocks"]} Clocks */

export const SECOND = 1e9;
const DAY_MS = 86_400_000;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
const TICK_HOURS = [1, 2, 3, 6, 12, 24, 48, 168, 720];
const TICKS = [...TICK_SECONDS, ...TICK_HOURS.map((hours) => hours * 3600)].map((s) => s * SECOND);

/**
 * "10s..12.5s", as the commands take it.
 * @param {Stretch} stretch
 */
export function stretchText({ from, to }) {
  return [from, to].map((at) => `${Math.floor(Math.round(at) / 1e5) / 1e4}s`).join("..");
}

/**
 * The reverse. Any other spelling is for the server to resolve.
 * @param {string | undefined} text
 * @returns {Stretch | undefined}
 */
export function parseStretch(text) {
  const ends = /^(\d+(?:\.\d+)?)s\.\.(\d+(?:\.\d+)?)s$/.exec(text ?? "");
  const [from, to] = [1, 2].map((at) => Math.round(Number(ends?.[at]) * SECOND));
  return from < to ? { from, to } : undefined;
}

/** @param {Stretch} stretch */
export function lengthOf({ from, to }) {
  return to - from;
}

/**
 * "40.0 ms", "12 s", "3 min 20 s", "2 d 4 h".
 * @param {number} length
 */
export function lengthText(length) {
  if (length < SECOND) return duration(length);
  if (length < 120 * SECOND) return `${Number((length / SECOND).toFixed(2))} s`;
  const whole = Math.round(length / SECOND);
  const parts = [whole / 86_400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60];
  const words = parts.map((part, at) => part >= 1 && `${part | 0} ${["d", "h", "min", "s"][at]}`);
  return words.slice(words.findIndex(Boolean)).slice(0, 2).filter(Boolean).join(" ");
}

/**
 * @param {Clocks} clocks
 * @param {number} at
 */
function dateAt(clocks, at) {
  const [since, unixMs] = clocks.findLast(([from]) => from <= at) ?? clocks[0];
  return new Date(unixMs + (at - since) / 1e6);
}

/** @param {Date} date */
function dayText(date) {
  return date.toLocaleDateString("en-US", { month: "short", day: "numeric" });
}

/** @param {Date} date */
function timeOfDay(date) {
  return date.toTimeString().slice(0, 8);
}

/**
 * "Mar 1 14:03:10 to 14:03:12", on the reader's clock.
 * @param {Clocks} clocks
 * @param {Stretch} stretch
 */
export function clockText(clocks, stretch) {
  const isFine = lengthOf(stretch) < 10 * SECOND && (stretch.from % SECOND || stretch.to % SECOND);
  const [first, last] = [stretch.from, stretch.to].map((at) => dateAt(clocks, at));
  const [start, end] = [first, last].map(
    (date) =>
      timeOfDay(date) + (isFine ? `.${String(date.getMilliseconds() + 1000).slice(1)}` : ""),
  );
  const otherDay = dayText(first) === dayText(last) ? "" : `${dayText(last)} `;
  return `${dayText(first)} ${start} to ${otherDay}${end}`;
}

/**
 * The shortest round length that is at least this long.
 * @param {number} least
 */
export function roundLength(least) {
  return TICKS.find((length) => length >= least) ?? least;
}

/**
 * Round readings of the clock within a stretch, no more than `most`.
 * @param {Clocks} clocks
 * @param {Stretch} stretch
 * @param {number} most
 */
export function clockTicks(clocks, stretch, most) {
  const stepMs = roundLength(lengthOf(stretch) / Math.max(1, most)) / 1e6;
  const ticks = [];
  for (let at = stretch.from; ticks.length <= most; at += 2e6) {
    const before = dateAt(clocks, at);
    const localMs = before.getTime() - before.getTimezoneOffset() * 60_000;
    at += ((stepMs - (localMs % stepMs)) % stepMs) * 1e6;
    if (at > stretch.to) break;
    const date = dateAt(clocks, at + 1e6);
    const time = timeOfDay(date);
    const isDay = stepMs >= DAY_MS || time === "00:00:00";
    ticks.push({ at, text: isDay ? dayText(date) : stepMs < 60_000 ? time : time.slice(0, 5) });
  }
  return ticks;
}

/**
 * A typed range for the server, whose clock may be in another zone: times on the reader's clock
 * become RFC 3339. A start is the latest such time in the history, and an end follows its start.
 * @param {CurvesData} history
 * @param {string[]} ends
 */
export function typedStretch({ clocks, from, to }, ends) {
  const [first, last] = [from, to].map((at) => dateAt(clocks, at).getTime());
  /** @type {number | undefined} */
  let start;
  const texts = ends.map((typed) => {
    const text = typed.trim();
    const time = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$/.exec(text);
    const hasDate = /^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(text);
    let moment = hasDate ? Date.parse(text.replace(" ", "T")) : NaN;
    if (time) {
      const days = [1, 0, -1].map((later) => {
        const date = new Date(start ?? last);
        date.setDate(date.getDate() + later);
        return date.setHours(Number(time[1]), Number(time[2]), 0, Number(time[3] ?? 0) * 1000);
      });
      const after = start;
      /** @type {(at: number) => number} */
      const distance = (at) =>
        after === undefined
          ? Math.max(first - at, at - last, 0)
          : at > after && at <= last
            ? (at - after) / DAY_MS
            : Math.abs(at - after) + 2;
      moment = days.reduce((best, at) => (distance(at) < distance(best) ? at : best));
    }
    if (Number.isNaN(moment)) return text;
    start = moment;
    return new Date(moment).toISOString();
  });
  return texts.join("..");
}
