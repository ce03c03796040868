// Starts the installed Chromium for the tests and the benchmarks.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const LAPTOP = { width: 1280, height: 760 };

export function launchChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) throw new Error("chromium is not installed; scripts/test installs it");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
