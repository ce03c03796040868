// Paints a flame graph, root at the top.

import { CANVAS_FONT, fitText } from "../lib/canvas.js";
import { relativeChange, shorterNames } from "../lib/format.js";
import { themeColour } from "../lib/theme.js";
import { boxColour } from "./colours.js";
import { overlaps } from "./tree.js";

/** @typedef {import("./tree.js").Box} Box */

/**
 * @typedef {object} FlameScene
 * @property {import("./tree.js").FlameTree} tree
 * @property {{start: number, width: number}} range What fills the canvas from left to right.
 * @property {Box} zoomed
 * @property {Box | undefined} selected
 * @property {Box | undefined} hovered
 */

/** @typedef {{x: number, y: number, width: number}} Place */

export const BOX_HEIGHT = 19;
const STRIP_HEIGHT = 6;
const NARROWEST_LABEL = 26;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Box} box
 * @param {Place} place
 * @param {FlameData} data
 */
function paintLabel(context, { frame, base, value, isNoise }, { x, y, width }, data) {
  const names = frame.kind === "function" ? shorterNames(frame.name) : [frame.name];
  const arrow = !data.compared || value === base ? "" : isNoise ? "≈ " : value > base ? "▲ " : "▼ ";
  const spellings = names.map((name) => arrow + name);
  if (arrow) spellings.unshift(`${spellings[0]}  ${relativeChange(base, value)}`);
  if (frame.inlined) {
    spellings.unshift(`${spellings[0]} (inlined)`);
    context.font = `italic ${CANVAS_FONT}`;
  }
  context.fillStyle = themeColour(frame.match ? "match-text" : "box-text");
  context.fillText(fitText(context, spellings, width - 8), x + 4, y + BOX_HEIGHT / 2);
  if (frame.inlined) context.font = CANVAS_FONT;
}

/**
 * A folded corner.
 * @param {CanvasRenderingContext2D} context
 * @param {Place} place
 */
function paintInlinedMark(context, { x, y }) {
  context.fillStyle = themeColour("dim");
  context.beginPath();
  context.moveTo(x, y);
  context.lineTo(x + 5, y);
  context.lineTo(x, y + 5);
  context.fill();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {import("../lib/canvas.js").Surface} surface
 * @param {FlameScene} scene
 */
export function paintFlame(context, surface, { tree, range, zoomed, selected, hovered }) {
  const { width: canvasWidth, height, scrollTop } = surface;
  const scale = canvasWidth / range.width;
  const pixel = 1 / devicePixelRatio;
  /** Edges between pixels are blurred, and slow to paint. */
  const snap = (/** @type {number} */ x) => Math.round(x / pixel) * pixel;
  /** @type {(start: number, width: number, depth: number) => Place} */
  const place = (start, width, depth) => {
    const x = snap(Math.max(0, (start - range.start) * scale));
    const right = snap(Math.min(canvasWidth, (start + width - range.start) * scale));
    return { x, y: depth * BOX_HEIGHT - scrollTop, width: right - x };
  };

  /** @type {Map<string, Place[]>} Setting a colour costs more than filling a box with it. */
  const byColour = new Map();
  /** @type {(colour: string, at: Place) => void} */
  const add = (colour, at) => {
    if (!byColour.get(colour)?.push(at)) byColour.set(colour, [at]);
  };
  /** @type {Place[]} Callees too narrow to draw, so that they are not taken for self time. */
  const strips = [];
  /** @type {[Box, Place][]} */
  const wide = [];

  const firstRow = Math.max(0, Math.floor(scrollTop / BOX_HEIGHT) - 1);
  for (const row of tree.rows.slice(firstRow, Math.ceil((scrollTop + height) / BOX_HEIGHT))) {
    for (const box of row) {
      if (!overlaps(box, range)) continue;
      const at = place(box.start, box.width, box.depth);
      if (at.width <= 0) continue;
      add(boxColour(box, tree.data), at);
      if (at.width > 7) wide.push([box, at]);
      const last = box.children.at(-1);
      const rest = place(last ? last.start + last.width : box.start, box.narrow, box.depth + 1);
      if (rest.width >= 1) strips.push(rest);
    }
  }

  for (const [colour, places] of byColour) {
    context.fillStyle = colour;
    for (const { x, y, width } of places) {
      context.fillRect(x, y, width > 2 ? width - 1 : width, BOX_HEIGHT - 1);
    }
  }
  context.fillStyle = themeColour("box-narrow");
  for (const { x, y, width } of strips) context.fillRect(x, y, width, STRIP_HEIGHT);
  context.fillStyle = themeColour("above-zoom");
  context.fillRect(0, -scrollTop, canvasWidth, zoomed.depth * BOX_HEIGHT);
  for (const [box, at] of wide) {
    if (box.frame.inlined) paintInlinedMark(context, at);
    if (at.width >= NARROWEST_LABEL) paintLabel(context, box, at, tree.data);
  }

  for (const box of [hovered, selected]) {
    if (!box || !overlaps(box, range)) continue;
    const { x, y, width } = place(box.start, box.width, box.depth);
    const isFocused = box === selected && surface.hasFocus;
    context.strokeStyle = themeColour(isFocused ? "accent" : "dim");
    context.lineWidth = isFocused ? 2 : 1;
    context.strokeRect(x + 0.5, y + 0.5, Math.max(1, width - 2), BOX_HEIGHT - 2);
  }
}
