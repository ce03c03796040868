// A box's colour: its kind of code's or its library's, or in a comparison the direction and size of its change.

import { isCode } from "../lib/format.js";
import { isDark, themeColour } from "../lib/theme.js";

/** @type {Record<string, number>} */
const CODE_HUES = { program: 56, system: 245, kernel: 15, python: 145, generated: 305 };
/** @type {Record<string, number>} The kernel's red has to stand out from the program's orange. */
const CODE_STRENGTHS = { system: 0.5, kernel: 1.6 };
/** Between those hues. A library's name chooses one, so it is the same in every picture. */
const LIBRARY_HUES = [100, 185, 212, 340];

// Vermilion and bluish green lie on opposite sides of the blue-yellow axis as well, which
// readers who confuse red with green still see.
const GREW_HUE = 38;
const SHRANK_HUE = 185;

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
 * @param {Partial<Origin>} origin
 * @param {number} [shade] From -1 to 1, to tell neighbours apart.
 */
export function originColour({ code = "program", library = "" }, shade = 0) {
  const hash = () =>
    [...library].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
  const hue = (CODE_HUES[code] ?? LIBRARY_HUES[hash() % LIBRARY_HUES.length]) + shade * 6;
  const lightness = (isDark() ? 0.51 : code === "kernel" ? 0.74 : 0.85) + shade * 0.03;
  const chroma = (isDark() ? 0.115 : 0.095) * (CODE_STRENGTHS[code] ?? 1);
  return oklch(lightness, chroma, hue);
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
export function boxColour({ frame, value, base, isNoise }, data) {
  if (data.matched !== undefined) {
    if (frame.match) return themeColour("match");
    if (!data.compared) return themeColour("box-muted");
  }
  if (data.compared) {
    const larger = Math.max(Math.abs(value), Math.abs(base), 1);
    return changeColour(isNoise ? 0 : Math.max(-1, Math.min(1, (value - base) / larger)));
  }
  if (value < 0) return changeColour(-1);
  const isMark = !frame.library && !isCode(frame.name);
  if (frame.kind !== "function" || isMark) return themeColour("box-plain");
  return originColour(frame, (parseInt(frame.key, 16) % 9) / 4 - 1);
}
