// Starts an installed browser for the tests and the benchmarks.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, firefox } from "playwright-core";

export const LAPTOP = { width: 1280, height: 760 };

/** @param {string} name */
function installed(name) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const path = folders.map((folder) => join(folder, name)).find(existsSync);
  if (!path) throw new Error(`${name} is not installed; scripts/test installs it`);
  return path;
}

export function launchChromium() {
  const args = ["--disable-gpu", "--disable-quic"];
  return chromium.launch({ executablePath: installed("chromium"), args });
}

/** This channel speaks WebDriver BiDi, and so needs no build of Playwright's own. */
export function launchFirefox() {
  return firefox.launch({ executablePath: installed("firefox-esr"), channel: "moz-firefox" });
}
