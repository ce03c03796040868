// Where times and lanes lie on the timeline's canvas.

import { clamp } from "../lib/dom.js";

/** @typedef {{from: number, to: number}} Span */

export const GUTTER = 190;
export const AXIS_HEIGHT = 24;
export const TRACK_HEIGHT = 26;
export const BAR_HEIGHT = 18;
export const REGION_HEIGHT = 15;
export const MOST_REGION_ROWS = 4;
const SHORTEST_WINDOW_NS = 200;

export class Geometry {
  /** @type {Span} */
  window = { from: 0, to: 1 };
  duration = 1;
  hasHeap = false;
  regionRows = 0;

  /** @param {import("../lib/canvas.js").Surface} surface */
  constructor(surface) {
    this.surface = surface;
  }

  get plotWidth() {
    return Math.max(1, this.surface.width - GUTTER);
  }

  get span() {
    return this.window.to - this.window.from;
  }

  get nsPerPixel() {
    return this.span / this.plotWidth;
  }

  /** The height of the axis and the heap, which do not scroll. */
  get headHeight() {
    return AXIS_HEIGHT + (this.hasHeap ? TRACK_HEIGHT : 0);
  }

  get laneHeight() {
    return TRACK_HEIGHT + this.regionRows * REGION_HEIGHT;
  }

  /** Times outside the window are held just beyond its edges.
   * @param {number} time */
  x(time) {
    return GUTTER + clamp((time - this.window.from) / this.nsPerPixel, -4, this.plotWidth + 4);
  }

  /** @param {number} x */
  timeAt(x) {
    const time = this.window.from + clamp(x - GUTTER, 0, this.plotWidth) * this.nsPerPixel;
    return Math.round(time);
  }

  /** The top of a lane's bar.
   * @param {number} lane */
  y(lane) {
    const margin = (TRACK_HEIGHT - BAR_HEIGHT) / 2;
    return this.headHeight + lane * this.laneHeight + margin - this.surface.scrollTop;
  }

  /** @param {number} y */
  laneAt(y) {
    return Math.floor((y - this.headHeight + this.surface.scrollTop) / this.laneHeight);
  }

  /** The first lane on screen, and the one after the last. */
  get visibleLanes() {
    return { first: this.laneAt(this.headHeight), end: this.laneAt(this.surface.height) + 1 };
  }

  /**
   * Moves the window, keeping it inside the trace.
   * @param {number} from
   * @param {number} span
   */
  setWindow(from, span) {
    const length = Math.min(this.duration, Math.max(SHORTEST_WINDOW_NS, span));
    const start = clamp(from, 0, this.duration - length);
    this.window = { from: start, to: start + length };
  }
}
