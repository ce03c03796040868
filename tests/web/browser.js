// Starts an installed browser for the tests and the benchmarks.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, firefox } from "playwright-core";

export const LAPTOP = { width: 1280, height: 760 };

/** @param {string[]} names The first that is installed is taken. */
function installed(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const path = names
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  if (!path) throw new Error(`${names.at(-1)} is not installed; scripts/test installs it`);
  return path;
}

/** @param {string[]} preferred Other builds of it. */
export function launchChromium(...preferred) {
  const args = ["--disable-gpu", "--disable-quic"];
  return chromium.launch({ executablePath: installed(...preferred, "chromium"), args });
}

/** This channel speaks WebDriver BiDi, and so needs no build of Playwright's own. */
export function launchFirefox() {
  return firefox.launch({ executablePath: installed("firefox-esr"), channel: "moz-firefox" });
}
