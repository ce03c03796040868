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
 * One strip under another. A slice that mixes states stacks their shares, running at the bottom.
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
    const bottom = ((lane + 1) * BAR_HEIGHT - 1) * width;
    for (const slice of slices) {
      const left = Math.max(0, Math.round((slice[0] - from) * scale));
      const right = Math.min(width, Math.round((slice[1] - from) * scale));
      for (let state = 0, row = 0, share = 0; state < colours.length; state++) {
        share += /** @type {number} */ (slice[FIRST_SHARE + state]);
        for (const top = Math.min(BAR_HEIGHT, (share * BAR_HEIGHT) / 100) - 0.5; row < top; row++) {
          const line = bottom - row * width;
          for (let x = left; x < right; x++) pixels[line + x] = colours[state];
        }
      }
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
