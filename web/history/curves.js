// The curves on one time axis, with the chosen ranges over them.

import { Surface, Tooltip } from "../lib/canvas.js";
import { clamp, h } from "../lib/dom.js";
import { count, quantity } from "../lib/format.js";
import { change } from "../lib/route.js";
import { themeColour } from "../lib/theme.js";
import { StretchDrag } from "./drag.js";
import { chosenStretch, stretchChanges } from "./store.js";
import { clockText, clockTicks, lengthOf, lengthText, SECOND } from "./time.js";

/** @typedef {import("./time.js").Stretch} Stretch */

const ROW_HEIGHT = 17;
const AXIS_HEIGHT = 18;
/** The episodes' marks are above the first row. */
const TOP = 10;
const MARGIN = 16;

/** @param {number} value */
const bytes = (value) => quantity(Math.round(value), "bytes");

/**
 * A sum is shown for each second. `least` keeps a trifle from filling its row.
 * @type {{key: CurveName, title: string, isSum?: boolean, least: number,
 *   text: (value: number) => string}[]}
 */
const CURVES = [
  { key: "cpu_ns", title: "CPU", isSum: true, least: 5e7, text: (v) => `${Math.round(v / 1e7)}%` },
  { key: "heap_bytes", title: "Live heap", least: 1, text: bytes },
  { key: "resident_bytes", title: "Resident", least: 1, text: bytes },
  {
    key: "allocated_bytes",
    title: "Allocation",
    isSum: true,
    least: 1,
    text: (v) => `${bytes(v)}/s`,
  },
  {
    key: "lock_ns",
    title: "Lock delay",
    isSum: true,
    least: 1e7,
    text: (v) => `${quantity(Math.round(v), "nanoseconds")}/s`,
  },
  { key: "threads", title: "Threads", least: 1, text: count },
];
const BOTTOM = TOP + CURVES.length * ROW_HEIGHT;

/**
 * A last step that was cut short counts as no less than half a second, or a sample or two would
 * make it a peak.
 * @param {CurvePoint} point
 * @param {(typeof CURVES)[number]} curve
 */
function valueOf(point, { key, isSum }) {
  return isSum ? (point[key] * SECOND) / Math.max(lengthOf(point), SECOND / 2) : point[key];
}

export class Curves {
  tooltip = new Tooltip();
  surface = new Surface("Curves of the history. Arrow keys choose a range", (c) => this.paint(c));
  /** @type {Stretch} The time on the axis. */
  axis = { from: 0, to: SECOND };
  /** @type {CurvePoint[]} */
  points = [];
  /** @type {Stretch | undefined} */
  hovered;

  /**
   * @param {import("./store.js").HistoryStore} store
   * @param {() => void} onPaint
   */
  constructor(store, onPaint) {
    this.store = store;
    this.onPaint = onPaint;
    this.drag = new StretchDrag(this.surface, {
      covers: (x) => x >= this.left - 4,
      pieceAt: (x) => this.pieceAt(x),
      hover: (event, piece) => this.hover(event, piece),
      choose: (name, stretch) => change(stretchChanges(name, stretch)),
    });
    this.surface.element.style.height = `${BOTTOM + AXIS_HEIGHT}px`;
  }

  /** At a phone's width there is no room for the rows' peaks. */
  get left() {
    return this.surface.width < 600 ? 88 : 204;
  }

  get width() {
    return Math.max(1, this.surface.width - this.left - MARGIN);
  }

  /** @param {number} at */
  xOf(at) {
    return this.left + this.width * clamp((at - this.axis.from) / lengthOf(this.axis), 0, 1);
  }

  /**
   * The step that is drawn there.
   * @param {number} x
   */
  pieceAt(x) {
    const at = this.axis.from + ((x - this.left) / this.width) * lengthOf(this.axis);
    return this.points.find(({ to }) => to > at) ?? this.points.at(-1);
  }

  /**
   * @param {PointerEvent} [event]
   * @param {Stretch} [piece]
   */
  hover(event, piece) {
    const point = this.points.find((each) => each === piece);
    this.hovered = point;
    if (!event || !point || !this.store.data) return this.tooltip.hide();
    const stretch = this.drag.stretch ?? point;
    const values = CURVES.flatMap((curve) => [
      h("span", { class: "dim" }, curve.title),
      h("data", { value: point[curve.key] }, curve.text(valueOf(point, curve))),
    ]);
    this.tooltip.show(event, [
      h("strong", {}, clockText(this.store.data.clocks, stretch)),
      h("span", { class: "dim" }, ` · ${lengthText(lengthOf(stretch))}`),
      stretch === point && h("div", { class: "curve-values" }, values),
    ]);
  }

  /** Takes up what has been loaded, unless that would move the time under the pointer. */
  advance() {
    const { data, whole } = this.store;
    if (this.drag.anchor || !data) return;
    const axis = chosenStretch("span") ?? whole;
    this.axis = lengthOf(axis) > 0 ? axis : this.axis;
    this.points = data.points
      .filter(({ from, to }) => to > axis.from && from < Math.min(axis.to, whole.to))
      .filter(({ to }) => to <= whole.to || lengthOf(whole) < 2 * SECOND || to % SECOND === 0);
  }

  /** @param {CanvasRenderingContext2D} context */
  paint(context) {
    this.advance();
    if (!this.store.data) return;
    this.paintAxis(context, this.store.data);
    CURVES.forEach((curve, row) => this.paintCurve(context, curve, TOP + row * ROW_HEIGHT));
    const hovered = this.hovered && !this.drag.anchor ? [{ ...this.hovered, colour: "dim" }] : [];
    for (const { from, to, colour } of [...hovered, ...this.drag.marks(chosenStretch)]) {
      if (to <= this.axis.from || from >= this.axis.to) continue;
      const x = Math.round(this.xOf(from));
      const width = Math.max(2, Math.round(this.xOf(to)) - x);
      context.fillStyle = context.strokeStyle = themeColour(colour);
      context.globalAlpha = 0.2;
      context.fillRect(x, TOP, width, BOTTOM - TOP);
      context.globalAlpha = 1;
      if (colour !== "dim") context.strokeRect(x + 0.5, TOP + 0.5, width - 1, BOTTOM - TOP - 1);
    }
    this.onPaint();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {CurvesData} data
   */
  paintAxis(context, { clocks }) {
    context.textAlign = "center";
    for (const { at, text } of clockTicks(clocks, this.axis, Math.floor(this.width / 68))) {
      const x = Math.round(this.xOf(at));
      context.fillStyle = themeColour("line");
      context.fillRect(x, TOP, 1, BOTTOM - TOP + 3);
      context.fillStyle = themeColour("dim");
      if (x + context.measureText(text).width / 2 < this.surface.width)
        context.fillText(text, x, BOTTOM + AXIS_HEIGHT / 2 + 1);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(typeof CURVES)[number]} curve
   * @param {number} top
   */
  paintCurve(context, curve, top) {
    const values = this.points.map((point) => valueOf(point, curve));
    const peak = Math.max(0, ...values);
    const bottom = top + ROW_HEIGHT;
    context.textAlign = "left";
    context.fillStyle = themeColour("text");
    context.fillText(curve.title, MARGIN, top + ROW_HEIGHT / 2 + 1);
    context.textAlign = "right";
    context.fillStyle = themeColour("dim");
    if (this.left > 100)
      context.fillText(`max ${curve.text(peak)}`, this.left - 8, top + ROW_HEIGHT / 2 + 1);
    context.fillStyle = themeColour("line");
    context.fillRect(this.left, bottom - 1, this.width, 1);
    if (peak === 0) return;
    const line = new Path2D();
    this.points.forEach(({ from, to }, at) => {
      const y = bottom - 0.5 - ((ROW_HEIGHT - 3) * values[at]) / Math.max(peak, curve.least);
      line.lineTo(this.xOf(from), y);
      line.lineTo(this.xOf(to), y);
    });
    const area = new Path2D(line);
    area.lineTo(this.xOf(this.points[this.points.length - 1].to), bottom);
    area.lineTo(this.xOf(this.points[0].from), bottom);
    context.fillStyle = context.strokeStyle = themeColour("curve");
    context.globalAlpha = 0.22;
    context.fill(area);
    context.globalAlpha = 1;
    context.stroke(line);
  }
}
