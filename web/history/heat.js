// CPU time by second and by fraction of a second, in which whatever recurs makes a pattern.

import { Surface, Tooltip } from "../lib/canvas.js";
import { clamp, h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { themeColour } from "../lib/theme.js";
import { StretchDrag } from "./drag.js";
import { chosenStretch } from "./store.js";
import { clockText, clockTicks, lengthOf, lengthText, SECOND } from "./time.js";

/** @typedef {import("./time.js").Stretch} Stretch */

const ROWS = 50;
const CELL = SECOND / ROWS;
const ROW_HEIGHT = 5;
const [LEFT, TOP, RIGHT, AXIS_HEIGHT] = [64, 10, 16, 22];
const BOTTOM = TOP + ROWS * ROW_HEIGHT;
const [NARROWEST_COLUMN, WIDEST_COLUMN] = [4, 40];

export class HeatMap {
  tooltip = new Tooltip();
  surface = new Surface("Heat map of CPU time", (context) => this.paint(context));
  element = h("div", { class: "heat-map" }, this.surface.element, this.tooltip.element);
  /** @type {(HeatData & {clocks: CurvesData["clocks"]}) | undefined} */
  data;
  /** The CPU time that has the full colour. */
  full = 1;

  /**
   * @param {import("./store.js").HistoryStore} store
   * @param {(name: string, stretch: Stretch) => void} choose
   */
  constructor(store, choose) {
    this.store = store;
    store.onEpisodes = () => this.surface.invalidate();
    /** @type {StretchDrag} */
    this.drag = new StretchDrag(this.surface, {
      covers: (x, y) => x >= LEFT && x < this.xOf(this.columns) && y < BOTTOM,
      pieceAt: (x, y) => (y < TOP && !this.drag.anchor ? this.episodeAt(x) : this.pieceAt(x, y)),
      hover: (event, piece) => this.hover(event, piece),
      choose,
    });
    this.surface.element.style.height = `${BOTTOM + AXIS_HEIGHT}px`;
  }

  /** How many seconds there is room for. */
  get capacity() {
    return clamp(Math.floor((innerWidth - LEFT - RIGHT) / NARROWEST_COLUMN), 10, 1000);
  }

  get columns() {
    return (this.data?.cells.length ?? 0) / ROWS;
  }

  get columnWidth() {
    return Math.min(WIDEST_COLUMN, (this.surface.width - LEFT - RIGHT) / Math.max(1, this.columns));
  }

  /** @param {number} column */
  xOf(column) {
    return Math.round(LEFT + column * this.columnWidth);
  }

  /** @param {NonNullable<HeatMap["data"]>} data */
  show(data) {
    const busy = data.cells.filter(Boolean).sort((a, b) => a - b);
    this.data = data;
    this.full = busy[Math.floor(busy.length * 0.995)] ?? 1;
    this.surface.invalidate();
  }

  /**
   * The shortest of those whose mark is there.
   * @param {number} x
   */
  episodeAt(x) {
    const at = (this.data?.from ?? 0) + ((x - LEFT) / this.columnWidth) * SECOND;
    const marked = this.store.episodes.filter(({ from, to }) => from <= at && at < to);
    return marked.sort((a, b) => lengthOf(a) - lengthOf(b)).at(0);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  pieceAt(x, y) {
    if (!this.data) return undefined;
    const column = clamp(Math.floor((x - LEFT) / this.columnWidth), 0, this.columns - 1);
    const row = clamp(Math.floor((y - TOP) / ROW_HEIGHT), 0, ROWS - 1);
    const last = Math.ceil(this.data.to / CELL - 1) * CELL;
    const from = Math.min(this.data.from + column * SECOND + row * CELL, last);
    return { from, to: Math.min(from + CELL, this.data.to) };
  }

  /**
   * @param {PointerEvent} [event]
   * @param {Stretch} [piece]
   */
  hover(event, piece) {
    const { data } = this;
    if (!event || !piece || !data) return this.tooltip.hide();
    const stretch = this.drag.stretch ?? piece;
    const [first, end] = [stretch.from, stretch.to].map((at) => Math.ceil((at - data.from) / CELL));
    const isOnMap = first >= 0 && end <= data.cells.length;
    const cpu = data.cells.slice(first, end).reduce((sum, value) => sum + value, 0);
    this.tooltip.show(event, [
      h("strong", {}, clockText(data.clocks, stretch)),
      stretch.from < data.detail_from
        ? h("div", {}, "These samples have lost their own times.")
        : isOnMap &&
          h(
            "div",
            {},
            h("data", { value: cpu }, duration(cpu)),
            ` of CPU in ${lengthText(lengthOf(stretch))}`,
          ),
      ...this.store.episodes
        .filter(({ from, to }) => from < stretch.to && stretch.from < to)
        .map(({ text }) => h("div", { class: "episode-text" }, text)),
    ]);
  }

  /** @param {CanvasRenderingContext2D} context */
  paint(context) {
    const { data } = this;
    if (!data) return;
    context.fillStyle = themeColour("panel");
    context.fill(this.outline(data));
    context.fillStyle = themeColour("hot");
    data.cells.forEach((value, cell) => {
      if (value <= 0) return;
      const column = Math.floor(cell / ROWS);
      const x = this.xOf(column);
      context.globalAlpha = 0.12 + 0.88 * Math.min(1, value / this.full);
      context.fillRect(x, TOP + (cell % ROWS) * ROW_HEIGHT, this.xOf(column + 1) - x, ROW_HEIGHT);
    });
    context.globalAlpha = 1;
    this.paintLostDetail(context, data);
    this.paintAxes(context, data);
    context.fillStyle = themeColour("match");
    for (const { from, to } of this.store.episodes) {
      const [left, right] = [from, to].map((at) =>
        this.xOf(clamp((at - data.from) / SECOND, 0, this.columns)),
      );
      context.fillRect(left, TOP - 7, right - left, 5);
    }
    context.lineWidth = 2;
    for (const mark of this.drag.marks(chosenStretch)) {
      const outline = this.outline(mark);
      context.fillStyle = context.strokeStyle = themeColour(mark.colour);
      context.globalAlpha = 0.1;
      context.fill(outline);
      context.globalAlpha = 1;
      context.stroke(outline);
    }
  }

  /**
   * The shape of a stretch, which runs down each column and then on to the next.
   * @param {Stretch} stretch
   */
  outline(stretch) {
    const path = new Path2D();
    const { from: origin = 0, to: end = 0 } = this.data ?? {};
    const [from, to] = [stretch.from, stretch.to].map(
      (at) => (clamp(at, origin, end) - origin) / SECOND,
    );
    if (from >= to) return path;
    const [first, last] = [Math.floor(from), Math.ceil(to) - 1];
    const [top, bottom] = [from - first, to - last].map((part) => TOP + part * (BOTTOM - TOP));
    if (first === last) {
      path.rect(this.xOf(first), top, this.xOf(first + 1) - this.xOf(first), bottom - top);
      return path;
    }
    const corners = [
      [first, top], [first + 1, top], [first + 1, TOP], [last + 1, TOP],
      [last + 1, bottom], [last, bottom], [last, BOTTOM], [first, BOTTOM],
    ]; // prettier-ignore
    for (const [column, y] of corners) path.lineTo(this.xOf(column), y);
    path.closePath();
    return path;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {HeatData} data
   */
  paintLostDetail(context, { from, detail_from: to }) {
    context.fillStyle = themeColour("box-plain");
    context.fill(this.outline({ from, to }));
    const width = this.xOf(clamp((to - from) / SECOND, 0, this.columns)) - LEFT;
    context.fillStyle = themeColour("text");
    context.textAlign = "center";
    if (width > 70) context.fillText("No detail", LEFT + width / 2, (TOP + BOTTOM) / 2);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {NonNullable<HeatMap["data"]>} data
   */
  paintAxes(context, data) {
    context.fillStyle = themeColour("dim");
    context.textAlign = "right";
    for (let row = 0; row < ROWS; row += 10)
      context.fillText(`${(row * CELL) / 1e6} ms`, LEFT - 8, TOP + row * ROW_HEIGHT + 3);
    context.textAlign = "center";
    const most = Math.max(1, Math.floor((this.xOf(this.columns) - LEFT) / 80));
    for (const { at, text } of clockTicks(data.clocks, data, most)) {
      const x = this.xOf((at - data.from) / SECOND);
      context.fillRect(x, BOTTOM, 1, 4);
      if (x + 26 < this.surface.width) context.fillText(text, x, BOTTOM + AXIS_HEIGHT / 2 + 2);
    }
  }
}
