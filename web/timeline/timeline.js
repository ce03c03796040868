// The timeline's canvas. It repaints at once from the slices at hand, which reach beyond the
// window, and fetches those of the new window meanwhile.

import { ask } from "../lib/api.js";
import { Surface, Tooltip } from "../lib/canvas.js";
import { debounced, h } from "../lib/dom.js";
import { change, queryOf } from "../lib/route.js";
import { Geometry, MOST_REGION_ROWS } from "./geometry.js";
import { paintTimeline } from "./paint.js";
import { PIXELS_PER_COLUMN } from "./strips.js";

const SPARE_WINDOWS = 0.5;
const SPARE_LANES = 6;

export class Timeline {
  /** @type {import("./paint.js").TimelineScene} */
  scene = {
    lanes: [],
    laneOf: new Map(),
    data: undefined,
    subject: undefined,
    range: undefined,
    slice: undefined,
  };
  /** @type {import("../lib/route.js").Changes} What every request names. */
  subject = {};
  /** @type {Promise<void> | undefined} */
  fetching;
  /** The subject and its lanes, as text. */
  content = "";
  /** What `scene.data` was asked for. */
  held = { content: "", nsPerPixel: 0, first: 0, end: 0 };
  /** True from a move until the address has caught up with it. */
  moving = false;
  tooltip = new Tooltip();
  surface = new Surface("Timeline", (context) => {
    paintTimeline(context, this.geometry, this.scene);
    // A failure is shown by the update that follows every move.
    this.refresh().catch(() => {});
  });
  geometry = new Geometry(this.surface);
  element = h("div", { class: "timeline" }, this.surface.element, this.tooltip.element);

  publishWindow = debounced(200, () => {
    this.moving = false;
    if (!this.element.isConnected) return;
    const { window, span, duration } = this.geometry;
    const text = span < duration ? `${Math.round(window.from)}-${Math.round(window.to)}` : "";
    change({ window: text }, { replace: true });
  });

  /**
   * @param {LanesData} data
   * @param {import("../lib/route.js").Changes} subject
   * @param {string | undefined} window As in the address: "FROM-TO".
   */
  setLanes({ lanes, duration_ns: duration }, subject, window) {
    this.subject = subject;
    this.content = queryOf({ ...subject, lanes: lanes.map(({ id }) => id).join() });
    this.scene.lanes = lanes;
    this.scene.laneOf = new Map(lanes.map(({ id }, lane) => [id, lane]));
    this.geometry.duration = Math.max(1, duration);
    const [from = 0, to = duration] =
      window
        ?.match(/^(\d+)-(\d+)$/)
        ?.slice(1)
        .map(Number) ?? [];
    if (!this.moving) this.geometry.setWindow(from, to - from);
    this.layOut();
  }

  layOut() {
    const { geometry, scene } = this;
    this.surface.setContentHeight(geometry.headHeight + scene.lanes.length * geometry.laneHeight);
    this.surface.invalidate();
  }

  /**
   * @param {number} from
   * @param {number} span
   */
  moveTo(from, span) {
    this.geometry.setWindow(from, span);
    this.moving = true;
    this.tooltip.hide();
    this.surface.invalidate();
    this.publishWindow();
  }

  /**
   * Brings a thread's lane, or else the first, into view, and with it a slice.
   * @param {number | undefined} thread
   * @param {{start: number, end: number}} [slice]
   */
  reveal(thread, slice) {
    const { window, span, laneHeight, headHeight } = this.geometry;
    const lane = this.scene.laneOf.get(thread ?? NaN) ?? 0;
    this.surface.reveal(lane * laneHeight, (lane + 1) * laneHeight + headHeight);
    if (slice && (slice.end < window.from || slice.start > window.to))
      this.moveTo((slice.end < window.from ? slice.end : slice.start) - span / 2, span);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const { window, span, nsPerPixel } = this.geometry;
    this.moveTo(window.from + pixels * nsPerPixel, span);
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} [around] The time that stays in place.
   */
  zoom(factor, around = this.geometry.window.from + this.geometry.span / 2) {
    const { window, span } = this.geometry;
    this.moveTo(around - (around - window.from) * factor, span * factor);
  }

  isStale() {
    const { geometry, held } = this;
    const { data, lanes } = this.scene;
    if (!data || held.content !== this.content) return true;
    const margin = (geometry.span * SPARE_WINDOWS) / 2;
    const { first, end } = geometry.visibleLanes;
    return (
      Math.abs(geometry.nsPerPixel / held.nsPerPixel - 1) > 0.01 ||
      data.from > Math.max(0, geometry.window.from - margin) ||
      data.to < Math.min(geometry.duration, geometry.window.to + margin) ||
      first < held.first ||
      Math.min(end, lanes.length) > held.end
    );
  }

  async fetchSlices() {
    const { geometry, scene } = this;
    const { window, span, nsPerPixel, visibleLanes } = geometry;
    const first = Math.max(0, visibleLanes.first - SPARE_LANES);
    const end = visibleLanes.end + SPARE_LANES;
    const held = { content: this.content, nsPerPixel, first, end };
    scene.data = await ask("timeline", {
      ...this.subject,
      threads: scene.lanes
        .slice(first, end)
        .map(({ id }) => id)
        .join(","),
      from: Math.max(0, Math.floor(window.from - span * SPARE_WINDOWS)),
      to: Math.ceil(window.to + span * SPARE_WINDOWS),
      resolution: Math.floor(nsPerPixel * PIXELS_PER_COLUMN),
    });
    this.held = held;
    geometry.hasHeap = scene.data.heap_peak > 0;
    for (const { kind, depth } of scene.data.lanes.flatMap((lane) => lane.marks)) {
      if (kind !== "region") continue;
      geometry.regionRows = Math.max(geometry.regionRows, Math.min(depth + 1, MOST_REGION_ROWS));
    }
    this.layOut();
  }

  /** Settles once the slices fit the window. One request is under way at a time. */
  async refresh() {
    this.surface.measure();
    while (this.scene.lanes.length > 0 && this.element.isConnected && this.isStale()) {
      this.fetching ??= this.fetchSlices().finally(() => (this.fetching = undefined));
      await this.fetching;
    }
  }

  /**
   * The slices of a lane, as they are drawn.
   * @param {number} lane
   */
  contentOf(lane) {
    return this.scene.data?.lanes.find(({ id }) => id === this.scene.lanes[lane]?.id);
  }
}
