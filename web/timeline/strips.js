// The slices of each lane as a strip of pixels, made once for each answer. Panning then only
// copies it, however many slices there are.

import { isDark, themeColour } from "../lib/theme.js";
import { BAR_HEIGHT, GUTTER } from "./geometry.js";
import { STATES } from "./states.js";

export const PIXELS_PER_COLUMN = 3;
const FIRST_SHARE = 4;

/** @type {WeakMap<TimelineData, {dark: boolean, image: OffscreenCanvas}>} */
const made = new WeakMap();

/** Each state's colour, as the four bytes of a pixel. */
function statePixels() {
  const bytes = STATES.flatMap(({ colour }) => {
    const [red, green, blue] = themeColour(colour).match(/\d+/g)?.map(Number) ?? [];
    return [red, green, blue, 255];
  });
  return new Uint32Array(Uint8Array.from(bytes).buffer);
}

/**
 * Calls `fill` for each state's part of a slice, in fractions of it. One wait is blocked and then
 * runnable, from left to right. Any other slice stacks its shares, running at the bottom.
 * @param {Slice} slice
 * @param {(state: number, left: number, right: number, bottom: number, top: number) => void} fill
 */
function splitSlice(slice, fill) {
  let whole = 0;
  for (let at = FIRST_SHARE; at < slice.length; at++) whole += /** @type {number} */ (slice[at]);
  let sum = 0;
  for (let state = 0; state < STATES.length; state++) {
    const share = /** @type {number} */ (slice[FIRST_SHARE + state]) / whole;
    if (share === 0) continue;
    const end = Math.min(1, sum + share);
    if (slice[3] === 0) fill(state, 1 - end, 1 - sum, 0, 1);
    else fill(state, 0, 1, sum, end);
    sum = end;
  }
}

/**
 * One strip under another.
 * @param {TimelineData} data
 */
function makeStrips({ from, to, resolution, lanes }) {
  const width = Math.max(
    1,
    Math.round(((to - from) * PIXELS_PER_COLUMN) / Math.max(1, resolution)),
  );
  const picture = new ImageData(width, Math.max(1, lanes.length * BAR_HEIGHT));
  const pixels = new Uint32Array(picture.data.buffer);
  const colours = statePixels();
  const scale = width / (to - from);
  lanes.forEach(({ slices }, lane) => {
    const lastLine = (lane + 1) * BAR_HEIGHT - 1;
    for (const slice of slices) {
      const [start, length] = [(slice[0] - from) * scale, (slice[1] - slice[0]) * scale];
      splitSlice(slice, (state, left, right, bottom, top) => {
        const first = Math.round(start + left * length);
        const end = Math.min(width, Math.max(first + 1, Math.round(start + right * length)));
        for (let row = Math.round(bottom * BAR_HEIGHT); row < top * BAR_HEIGHT; row++) {
          const line = (lastLine - row) * width;
          for (let x = Math.max(0, first); x < end; x++) pixels[line + x] = colours[state];
        }
      });
    }
  });
  const image = new OffscreenCanvas(picture.width, picture.height);
  image.getContext("2d")?.putImageData(picture, 0, 0);
  return image;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {import("./geometry.js").Geometry} geometry
 * @param {TimelineData} data
 * @param {number} index Of the lane, in `data`.
 * @param {number} top
 */
export function paintStrip(context, { window, nsPerPixel }, data, index, top) {
  let strips = made.get(data);
  if (strips?.dark !== isDark()) {
    strips = { dark: isDark(), image: makeStrips(data) };
    made.set(data, strips);
  }
  const [from, to] = [Math.max(window.from, data.from), Math.min(window.to, data.to)];
  if (from >= to) return;
  const scale = strips.image.width / (data.to - data.from);
  context.imageSmoothingEnabled = false;
  context.drawImage(
    strips.image,
    (from - data.from) * scale,
    index * BAR_HEIGHT,
    (to - from) * scale,
    BAR_HEIGHT,
    GUTTER + (from - window.from) / nsPerPixel,
    top,
    (to - from) / nsPerPixel,
    BAR_HEIGHT,
  );
}
