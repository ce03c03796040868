// Paints the timeline: lanes of slices, and over them the path, wake-ups and the selection.

import { fitText } from "../lib/canvas.js";
import { duration, moment, quantity, shorterNames } from "../lib/format.js";
import { themeColour } from "../lib/theme.js";
import { AXIS_HEIGHT, BAR_HEIGHT, GUTTER, REGION_HEIGHT, TRACK_HEIGHT } from "./geometry.js";
import { threadTitle } from "./states.js";
import { paintStrip } from "./strips.js";

/** @typedef {CanvasRenderingContext2D} Context */
/** @typedef {import("./geometry.js").Geometry} Geometry */

/**
 * @typedef {object} TimelineScene
 * @property {TraceLane[]} lanes
 * @property {Map<number, number>} laneOf By thread id.
 * @property {TimelineData | undefined} data
 * @property {number | undefined} subject The thread that the lanes were chosen for.
 * @property {import("./geometry.js").Span | undefined} range
 * @property {{thread: number, start: number, end: number} | undefined} slice
 */

/**
 * @param {Context} context
 * @param {string} text
 * @param {{left: number, right: number, middle: number}} room
 */
function paintCaption(context, text, { left, right, middle }) {
  const start = Math.max(GUTTER, left);
  if (right - start < 30) return;
  context.fillStyle = themeColour("box-text");
  context.fillText(fitText(context, shorterNames(text), right - start - 8), start + 4, middle);
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {Slice[]} slices
 * @param {number} top
 */
function paintCaptions(context, geometry, slices, top) {
  const narrowest = 8 * geometry.nsPerPixel;
  for (const slice of slices) {
    if (slice[1] - slice[0] < narrowest || !slice[2]) continue;
    const [left, right] = [geometry.x(slice[0]), geometry.x(slice[1])];
    paintCaption(context, slice[2], { left, right, middle: top + BAR_HEIGHT / 2 + 1 });
    context.clearRect(Math.round(right) - 1, top, 1, BAR_HEIGHT);
  }
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {Mark} mark
 * @param {number} top
 */
function paintMark(context, geometry, { kind, start, end, depth, text }, top) {
  if (end < geometry.window.from || start > geometry.window.to) return;
  const left = Math.round(geometry.x(start));
  const width = Math.max(1, Math.round(geometry.x(end)) - left);
  context.fillStyle = themeColour(kind === "region" ? "region" : kind === "log" ? "dim" : "gc");
  if (kind === "sweep") context.fillRect(left, top + BAR_HEIGHT - 4, width, 4);
  if (kind === "log") context.fillRect(left, top - 3, 2, 5);
  if (kind !== "region" || depth >= geometry.regionRows) return;
  const y = top + BAR_HEIGHT + 1 + depth * REGION_HEIGHT;
  context.fillRect(left, y, width > 3 ? width - 1 : width, REGION_HEIGHT - 1);
  paintCaption(context, text, { left, right: left + width, middle: y + REGION_HEIGHT / 2 });
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {LaneData["arrows"]} arrows
 * @param {number} lane
 * @param {Map<number, number>} laneOf
 */
function paintArrows(context, geometry, arrows, lane, laneOf) {
  context.strokeStyle = context.fillStyle = themeColour("arrow");
  context.lineWidth = 1;
  for (const [waker, sent, received] of arrows) {
    const source = laneOf.get(waker);
    const { from, to } = geometry.window;
    if (source === undefined || received < from || sent > to) continue;
    const [x0, x1] = [geometry.x(sent), geometry.x(received)];
    const [y0, y1] = [source, lane].map((at) => geometry.y(at) + BAR_HEIGHT / 2);
    const angle = Math.atan2(y1 - y0, x1 - x0);
    context.beginPath();
    context.moveTo(x0, y0);
    context.lineTo(x1, y1);
    context.stroke();
    context.beginPath();
    context.moveTo(x1, y1);
    for (const side of [angle - 0.45, angle + 0.45]) {
      context.lineTo(x1 - 7 * Math.cos(side), y1 - 7 * Math.sin(side));
    }
    context.fill();
    context.fillRect(x0 - 1.5, y0 - 1.5, 3, 3);
  }
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {TimelineData} data
 * @param {Map<number, number>} laneOf
 */
function paintLanes(context, geometry, data, laneOf) {
  const { first, end } = geometry.visibleLanes;
  const shown = data.lanes.flatMap((content, index) => {
    const lane = laneOf.get(content.id) ?? -1;
    return lane >= first && lane < end ? { ...content, index, lane, top: geometry.y(lane) } : [];
  });
  for (const { slices, marks, path, index, top } of shown) {
    paintStrip(context, geometry, data, index, top);
    paintCaptions(context, geometry, slices, top);
    for (const mark of marks) paintMark(context, geometry, mark, top);
    context.fillStyle = themeColour("match");
    for (const [start, stop] of path) {
      const left = geometry.x(start);
      context.fillRect(left, top - 4, Math.max(1, geometry.x(stop) - left), 4);
    }
  }
  context.fillStyle = themeColour("gc-wash");
  for (const { start, end: stop } of data.gc) {
    const [left, right] = [geometry.x(start), geometry.x(stop)];
    if (right - left >= 2) context.fillRect(left, 0, right - left, geometry.y(laneOf.size));
  }
  for (const { arrows, lane } of shown) paintArrows(context, geometry, arrows, lane, laneOf);
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 */
function paintAxis(context, geometry) {
  const rough = geometry.nsPerPixel * 110;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10));
  const { from, to } = geometry.window;
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    const x = Math.round(geometry.x(time));
    context.fillStyle = themeColour("line");
    context.fillRect(x, 4, 1, AXIS_HEIGHT - 4);
    context.fillStyle = themeColour("dim");
    const room = geometry.surface.width - x - 4;
    context.fillText(fitText(context, [moment(time, step), ""], room), x + 4, AXIS_HEIGHT / 2 - 1);
  }
}

/**
 * The axis, with GC phases along its lower edge, and the live heap.
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {TimelineData | undefined} data
 */
function paintHead(context, geometry, data) {
  context.clearRect(0, 0, geometry.surface.width, geometry.headHeight);
  paintAxis(context, geometry);
  context.fillStyle = themeColour("gc");
  for (const { start, end } of data?.gc ?? []) {
    const left = geometry.x(start);
    context.fillRect(left, AXIS_HEIGHT - 5, Math.max(1, geometry.x(end) - left), 5);
  }
  context.fillStyle = themeColour("region");
  data?.heap.forEach(([time, bytes], at) => {
    const left = Math.round(geometry.x(time));
    const right = Math.round(geometry.x(data.heap[at + 1]?.[0] ?? data.to));
    const height = ((TRACK_HEIGHT - 4) * bytes) / Math.max(1, data.heap_peak);
    context.fillRect(left, geometry.headHeight - 1 - height, right - left, height);
  });
  context.fillStyle = themeColour("line");
  context.fillRect(0, geometry.headHeight - 1, geometry.surface.width, 1);
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {TimelineScene} scene
 */
function paintGutter(context, geometry, { lanes, subject, data }) {
  context.clearRect(0, 0, GUTTER, geometry.surface.height);
  const { first, end } = geometry.visibleLanes;
  lanes.slice(first, end).forEach((lane, at) => {
    const indent = 10 * Math.min(lane.depth, 4);
    const title = fitText(context, [threadTitle(lane)], GUTTER - indent - 8);
    context.fillStyle = themeColour(lane.id === subject ? "accent" : "text");
    context.fillText(title, indent, geometry.y(first + at) + BAR_HEIGHT / 2 + 1);
  });
  context.clearRect(0, 0, GUTTER, geometry.headHeight);
  context.fillStyle = themeColour(geometry.surface.hasFocus ? "accent" : "dim");
  context.fillText(`${duration(geometry.span)} shown`, 0, AXIS_HEIGHT / 2 - 1);
  if (!geometry.hasHeap || !data) return;
  context.fillStyle = themeColour("dim");
  const peak = quantity(data.heap_peak, "bytes");
  context.fillText(`Heap, up to ${peak}`, 0, AXIS_HEIGHT + TRACK_HEIGHT / 2);
}

/**
 * @param {Context} context
 * @param {Geometry} geometry
 * @param {TimelineScene} scene
 */
export function paintTimeline(context, geometry, scene) {
  const { data, laneOf, slice, range } = scene;
  if (data) paintLanes(context, geometry, data, laneOf);
  const lane = slice && laneOf.get(slice.thread);
  if (slice && lane !== undefined) {
    const left = geometry.x(slice.start);
    context.strokeStyle = themeColour("text");
    context.lineWidth = 2;
    context.strokeRect(left, geometry.y(lane), geometry.x(slice.end) - left, BAR_HEIGHT);
  }
  paintHead(context, geometry, data);
  if (range) {
    const [left, right] = [geometry.x(range.from), geometry.x(range.to)];
    context.fillStyle = themeColour("range-wash");
    context.fillRect(left, 0, right - left, geometry.surface.height);
    context.fillStyle = themeColour("accent");
    for (const x of [left, right]) context.fillRect(x - 0.5, 0, 1, geometry.surface.height);
  }
  paintGutter(context, geometry, scene);
}
