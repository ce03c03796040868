// The pointer and the keys on the timeline. Choices go into the address.

import { bindKeys, clamp, h } from "../lib/dom.js";
import { count, duration, moment } from "../lib/format.js";
import { change } from "../lib/route.js";
import { AXIS_HEIGHT, BAR_HEIGHT, GUTTER, REGION_HEIGHT } from "./geometry.js";
import { STATES, threadTitle } from "./states.js";

/** @typedef {import("./timeline.js").Timeline} Timeline */

const DRAG_PIXELS = 4;

/**
 * @param {TraceLane} lane
 * @param {number} time
 * @param {{replace?: boolean}} [how]
 */
function selectSlice(lane, time, how) {
  change({ slice: `${lane.id}@${Math.floor(time)}` }, how);
}

/** @param {TraceLane} lane */
function openThread(lane) {
  change({ thread: lane.id, group: undefined });
}

/** @param {import("./geometry.js").Span | undefined} range */
function selectRange(range) {
  change({ from: range?.from, to: range?.to });
}

/**
 * @param {string} title
 * @param {number} start
 * @param {number} end
 * @param {string} [more]
 */
function spanTooltip(title, start, end, more) {
  const when = `${duration(end - start)} from ${moment(start, Math.max(1e3, (end - start) / 100))}`;
  return [h("strong", {}, title), h("div", {}, when), more && h("div", { class: "dim" }, more)];
}

/**
 * @param {Timeline} timeline
 * @param {{x: number, y: number}} point
 */
function tooltipAt(timeline, { x, y }) {
  const { geometry, scene } = timeline;
  const time = geometry.timeAt(x);
  const slack = geometry.nsPerPixel * 2;
  /** @param {Mark} mark */
  const isNear = ({ start, end }) => start - slack <= time && time <= end + slack;
  if (y < geometry.headHeight) {
    const phase = scene.data?.gc.find(isNear);
    return phase && spanTooltip("Garbage collection", phase.start, phase.end);
  }
  const at = geometry.laneAt(y);
  const lane = scene.lanes[at];
  if (lane && x < GUTTER) {
    return [h("strong", {}, threadTitle(lane)), h("div", { class: "code" }, lane.start_function)];
  }
  const content = timeline.contentOf(at);
  const regionDepth = Math.floor((y - geometry.y(at) - BAR_HEIGHT) / REGION_HEIGHT);
  const mark = content?.marks
    .filter(({ kind, depth }) => (kind === "region" ? depth === regionDepth : kind === "log"))
    .find(isNear);
  if (mark) return spanTooltip(mark.text, mark.start, mark.end);
  const slice = content?.slices.find(([start, end]) => start <= time && time < end);
  if (!slice) return undefined;
  const [start, end, caption, merged, ...shares] = slice;
  const parts = STATES.flatMap(({ title }, s) => (shares[s] ? `${title} ${shares[s]}%` : []));
  const title = merged > 1 ? `${count(merged)} slices` : caption || "Busy";
  return spanTooltip(title, start, end, parts.join(" · "));
}

/** @param {Timeline} timeline */
function followWheel(timeline) {
  const { surface, geometry } = timeline;
  /** @param {WheelEvent} event */
  const turn = (event) => {
    const scrolls = surface.element.scrollHeight > surface.height;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      timeline.pan(event.deltaX || event.deltaY);
    } else if (event.ctrlKey || event.metaKey || !scrolls) {
      const factor = Math.exp(clamp(event.deltaY, -40, 40) / 120);
      timeline.zoom(factor, geometry.timeAt(surface.pointOf(event).x));
    } else {
      return;
    }
    event.preventDefault();
  };
  surface.canvas.addEventListener("wheel", turn, { passive: false });
}

/** @param {Timeline} timeline */
function followPointer(timeline) {
  const { surface, geometry, scene, tooltip } = timeline;
  /** @type {{x: number, lastX: number, pans: boolean, dragged: boolean} | undefined} */
  let press;
  surface.canvas.addEventListener("pointerdown", (event) => {
    if (event.button === 2) return;
    const { x, y } = surface.pointOf(event);
    const pans = event.shiftKey || event.button === 1 || y < AXIS_HEIGHT;
    press = { x, lastX: x, pans, dragged: false };
    surface.canvas.setPointerCapture(event.pointerId);
  });
  surface.canvas.addEventListener("pointermove", (event) => {
    const point = surface.pointOf(event);
    if (press) press.dragged ||= Math.abs(point.x - press.x) >= DRAG_PIXELS;
    if (!press?.dragged) {
      const content = tooltipAt(timeline, point);
      surface.canvas.classList.toggle("pointing", content !== undefined);
      if (content) tooltip.show(event, content);
      else tooltip.hide();
    } else if (press.pans) {
      timeline.pan(press.lastX - point.x);
      press.lastX = point.x;
    } else {
      const [from, to] = [press.x, point.x].sort((a, b) => a - b).map((x) => geometry.timeAt(x));
      scene.range = { from, to };
      tooltip.show(event, spanTooltip("Range", from, to));
      surface.invalidate();
    }
  });
  surface.canvas.addEventListener("pointerup", (event) => {
    const { x, y } = surface.pointOf(event);
    const lane = y >= geometry.headHeight && scene.lanes[geometry.laneAt(y)];
    if (press?.dragged && !press.pans) selectRange(scene.range);
    else if (press?.dragged === false && lane && x < GUTTER) openThread(lane);
    else if (press?.dragged === false && lane) selectSlice(lane, geometry.timeAt(x));
    press = undefined;
    tooltip.hide();
  });
  surface.canvas.addEventListener("pointercancel", () => (press = undefined));
  surface.canvas.addEventListener("pointerleave", () => tooltip.hide());
}

/** @param {Timeline} timeline */
function followKeys(timeline) {
  const { surface, geometry, scene } = timeline;
  /** The selected slice, else the middle of the first lane on screen. */
  const cursor = () => {
    const middle = Math.round(geometry.window.from + geometry.span / 2);
    const { thread = NaN, start = middle, end = middle } = scene.slice ?? {};
    return { lane: scene.laneOf.get(thread) ?? geometry.visibleLanes.first, start, end };
  };
  /** @type {(at: number, time: number) => void} */
  const step = (at, time) => {
    const lane = scene.lanes[at];
    if (!lane) return;
    const alive = clamp(time, lane.created_ns, lane.ended_ns - 1);
    const { window, span, laneHeight, headHeight } = geometry;
    if (alive < window.from || alive > window.to) timeline.moveTo(alive - span / 2, span);
    surface.reveal(at * laneHeight, (at + 1) * laneHeight + headHeight);
    selectSlice(lane, alive, { replace: scene.slice !== undefined });
  };
  const middle = () =>
    clamp((cursor().start + cursor().end) / 2, geometry.window.from, geometry.window.to);
  bindKeys(surface.element, {
    ArrowLeft: () => step(cursor().lane, cursor().start - 1),
    ArrowRight: () => step(cursor().lane, cursor().end),
    ArrowUp: () => step(cursor().lane - 1, middle()),
    ArrowDown: () => step(cursor().lane + (scene.slice ? 1 : 0), middle()),
    Enter: () => scene.lanes.length > 0 && openThread(scene.lanes[cursor().lane]),
    w: () => timeline.zoom(0.7, middle()),
    s: () => timeline.zoom(1 / 0.7, middle()),
    a: () => timeline.pan(-80),
    d: () => timeline.pan(80),
    "[": () =>
      selectRange({ from: cursor().start, to: Math.max(cursor().end, scene.range?.to ?? 0) }),
    "]": () =>
      selectRange({
        from: Math.min(cursor().start, scene.range?.from ?? Infinity),
        to: cursor().end,
      }),
    z: () => scene.range && timeline.moveTo(scene.range.from, scene.range.to - scene.range.from),
    Escape: () => {
      if (scene.range || scene.slice) change({ from: "", to: "", slice: "" });
      else timeline.moveTo(0, geometry.duration);
    },
  });
}

/** @param {Timeline} timeline */
export function followInput(timeline) {
  followWheel(timeline);
  followPointer(timeline);
  followKeys(timeline);
}
