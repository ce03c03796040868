// A flame graph that follows the pointer and the keys. Its owner keeps the zoom, in the address.

import { Surface, Tooltip } from "../lib/canvas.js";
import { bindKeys, fill, h, notice, refill } from "../lib/dom.js";
import { describeBox, describeColours, describeMatches } from "./describe.js";
import { BOX_HEIGHT, paintFlame } from "./paint.js";
import { FlameTree, overlaps, pathOf } from "./tree.js";

/** @typedef {import("./tree.js").Box} Box */

const ZOOM_MS = 80;
// Without a GPU, painting more than this for each step would delay the finer boxes.
const MOST_GLIDING_BOXES = 600;
export const NO_SAMPLES =
  "Nothing was recorded here, or the filters leave nothing. Remove a filter, widen the range or choose another profile.";
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export class FlameGraph {
  /** @type {import("./paint.js").FlameScene | undefined} */
  scene;
  /** @type {{from: {start: number, width: number}, began: number} | undefined} */
  glide;
  tooltip = new Tooltip();
  matches = h("span", { class: "matches", role: "status" });
  legend = h("span", { class: "legend" });
  details = h("div", { class: "details", "aria-live": "polite" });
  actions = h("div", { class: "actions" });
  empty = notice("No samples", NO_SAMPLES);

  /**
   * @param {object} options
   * @param {string} options.label
   * @param {(path: string) => void} options.onZoom
   * @param {(frame: Frame) => HTMLAnchorElement[]} [options.links] Offered for the selected box;
   *   a link's `data-key` is its shortcut.
   */
  constructor({ label, onZoom, links = () => [] }) {
    this.onZoom = onZoom;
    this.links = links;
    this.surface = new Surface(label, (context) => this.paint(context));
    this.empty.hidden = true;
    this.element = h(
      "div",
      { class: "flame" },
      this.empty,
      this.surface.element,
      h("div", { class: "flame-foot" }, this.details, this.actions),
      this.tooltip.element,
    );
    this.surface.canvas.addEventListener("themechange", () => this.showLegend());
    this.followPointer();
    this.followKeys();
  }

  /**
   * @param {FlameData} data
   * @param {string} zoomPath
   */
  show(data, zoomPath) {
    const before = this.scene;
    const tree = new FlameTree(data);
    const zoomed = tree.follow(zoomPath);
    // A link that comes with a search opens on its widest match.
    const kept = before?.selected ? tree.follow(pathOf(before.selected)) : tree.widestMatch(zoomed);
    const selected = kept && overlaps(kept, zoomed) ? kept : zoomed;
    this.scene = { tree, zoomed, range: zoomed, selected, hovered: undefined };
    this.empty.hidden = tree.root.width > 0;
    this.element.classList.toggle("empty", tree.root.width === 0);
    this.surface.setContentHeight((tree.rows.length + 1) * BOX_HEIGHT);
    this.showLegend();
    fill(this.matches, describeMatches(data, zoomed));
    this.select(selected);
  }

  showLegend() {
    if (this.scene) refill(this.legend, describeColours(this.scene.tree));
  }

  /** @param {CanvasRenderingContext2D} context */
  paint(context) {
    const { scene, glide } = this;
    if (!scene || scene.tree.root.width === 0) return;
    const progress = glide ? (performance.now() - glide.began) / ZOOM_MS : 1;
    scene.range = scene.zoomed;
    if (glide && progress < 1) {
      const left = (1 - progress) ** 3;
      scene.range = {
        start: scene.zoomed.start + (glide.from.start - scene.zoomed.start) * left,
        width: scene.zoomed.width + (glide.from.width - scene.zoomed.width) * left,
      };
      this.surface.invalidate();
    }
    paintFlame(context, this.surface, scene);
  }

  /**
   * Zooms at once with the boxes at hand; the owner then brings the finer ones.
   * @param {Box | undefined} box
   */
  zoomTo(box) {
    if (!this.scene || !box) return;
    const glides =
      !reducedMotion.matches && this.scene.tree.data.boxes.length <= MOST_GLIDING_BOXES;
    if (glides) this.glide = { from: this.scene.range, began: performance.now() };
    this.scene.zoomed = box;
    this.tooltip.hide();
    this.select(box);
    this.onZoom(pathOf(box));
  }

  /** @param {Box | undefined} box */
  select(box) {
    if (!this.scene || !box) return;
    this.scene.selected = box;
    fill(this.details, describeBox(box, this.scene.tree.data));
    fill(this.actions, this.links(box.frame));
    this.surface.reveal(box.depth * BOX_HEIGHT, (box.depth + 4) * BOX_HEIGHT);
    this.surface.invalidate();
  }

  /** @param {MouseEvent} event */
  boxUnder(event) {
    if (!this.scene) return undefined;
    const { tree, zoomed } = this.scene;
    const { x, y } = this.surface.pointOf(event);
    const depth = Math.floor((y + this.surface.scrollTop) / BOX_HEIGHT);
    return tree.boxAt(depth, zoomed.start + (x / this.surface.width) * zoomed.width);
  }

  /**
   * @param {MouseEvent} event
   * @param {Box | undefined} box
   */
  hover(event, box) {
    if (!this.scene) return;
    if (box) this.tooltip.show(event, describeBox(box, this.scene.tree.data));
    else this.tooltip.hide();
    if (box === this.scene.hovered) return;
    this.scene.hovered = box;
    this.surface.canvas.classList.toggle("pointing", box !== undefined);
    this.surface.invalidate();
  }

  followPointer() {
    const { canvas } = this.surface;
    canvas.addEventListener("mousemove", (event) => this.hover(event, this.boxUnder(event)));
    canvas.addEventListener("mouseleave", (event) => this.hover(event, undefined));
    canvas.addEventListener("click", (event) => {
      if (event.shiftKey) this.select(this.boxUnder(event));
      else this.zoomTo(this.boxUnder(event));
    });
  }

  /**
   * Selects the next of the visible `boxes` in either direction.
   * @param {Box[]} boxes
   * @param {number} step
   * @param {{wrap: boolean}} how
   */
  stepThrough(boxes, step, { wrap }) {
    if (!this.scene?.selected) return;
    const { zoomed, selected } = this.scene;
    const visible = boxes.filter((box) => overlaps(box, zoomed));
    const next = visible.indexOf(selected) + step;
    this.select(wrap ? visible.at(next % visible.length) : visible[next]);
  }

  followKeys() {
    const selected = () => this.scene?.selected;
    const row = () => this.scene?.tree.rows[selected()?.depth ?? 0] ?? [];
    const matching = () => this.scene?.tree.rows.flat().filter((box) => box.frame.match) ?? [];
    /** @param {KeyboardEvent} event */
    const followLink = ({ key }) =>
      [...this.actions.querySelectorAll("a")].find((link) => link.dataset.key === key)?.click();
    bindKeys(this.surface.element, {
      ArrowUp: () => this.select(selected()?.parent),
      ArrowDown: () => this.select(selected()?.children[0]),
      ArrowLeft: () => this.stepThrough(row(), -1, { wrap: false }),
      ArrowRight: () => this.stepThrough(row(), 1, { wrap: false }),
      n: () => this.stepThrough(matching(), 1, { wrap: true }),
      N: () => this.stepThrough(matching(), -1, { wrap: true }),
      Enter: () => this.zoomTo(selected()),
      Backspace: () => this.zoomTo(this.scene?.zoomed.parent),
      Escape: () => this.zoomTo(this.scene?.tree.root),
      c: followLink,
      s: followLink,
    });
  }
}
