// A box's colour: its library's, or in a comparison the direction and size of its change.

import { isDark, themeColour } from "../lib/theme.js";

const LIBRARY_HUES = [56, 245, 150, 305, 195, 15, 105, 275, 340, 220, 128, 38];

// Vermilion and bluish green lie on opposite sides of the blue-yellow axis as well, which
// readers who confuse red with green still see.
const GREW_HUE = 38;
const SHRANK_HUE = 185;

/** @type {Map<string, number>} */
const libraryHues = new Map();

/** @type {Map<number, string>} */
const plainColours = new Map();
const mixer = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/**
 * OKLCH keeps every hue equally light. A canvas paints the same colour faster as RGB.
 * @param {number} lightness
 * @param {number} chroma
 * @param {number} hue
 */
function oklch(lightness, chroma, hue) {
  const key = Math.round(hue) * 1e6 + Math.round(lightness * 999) * 1e3 + Math.round(chroma * 999);
  if (mixer && !plainColours.has(key)) {
    mixer.fillStyle = `oklch(${lightness} ${chroma} ${hue})`;
    mixer.fillRect(0, 0, 1, 1);
    plainColours.set(key, `rgb(${mixer.getImageData(0, 0, 1, 1).data.slice(0, 3)})`);
  }
  return plainColours.get(key) ?? "grey";
}

/**
 * @param {string} library
 * @param {number} [shade] From -1 to 1, to tell neighbours apart.
 */
export function libraryColour(library, shade = 0) {
  if (!libraryHues.has(library)) {
    libraryHues.set(library, LIBRARY_HUES[libraryHues.size % LIBRARY_HUES.length]);
  }
  const hue = (libraryHues.get(library) ?? 0) + shade * 6;
  const lightness = (isDark() ? 0.51 : 0.85) + shade * 0.03;
  return oklch(lightness, isDark() ? 0.115 : 0.095, hue);
}

/** @param {number} change From -1, all gone, to 1, all new. */
export function changeColour(change) {
  const strength = Math.round(Math.sqrt(Math.abs(change)) * 20) / 20;
  const grew = change > 0;
  const reach = isDark() ? (grew ? 0.18 : 0.12) : grew ? -0.22 : -0.12;
  const lightness = (isDark() ? 0.35 : 0.92) + reach * strength;
  return oklch(lightness, strength * (grew ? 0.17 : 0.11), grew ? GREW_HUE : SHRANK_HUE);
}

/**
 * @param {import("./tree.js").Box} box
 * @param {FlameData} data
 */
export function boxColour({ frame, value, base }, data) {
  if (data.matched !== undefined) {
    if (frame.match) return themeColour("match");
    if (!data.compared) return themeColour("box-muted");
  }
  if (data.compared) {
    const larger = Math.max(Math.abs(value), Math.abs(base), 1);
    return changeColour(Math.max(-1, Math.min(1, (value - base) / larger)));
  }
  if (value < 0) return changeColour(-1);
  if (frame.kind !== "function") return themeColour("box-plain");
  return libraryColour(frame.library ?? "", (parseInt(frame.key, 16) % 9) / 4 - 1);
}
