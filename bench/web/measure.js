// Times the pages in Chromium, and prints the figures as JSON. Milliseconds throughout.
//
// usage: measure.js flame|timeline|history|overview SONDE FILE

import { spawn } from "node:child_process";
import { once } from "node:events";
import { LAPTOP, launchChromium } from "../../tests/web/browser.js";

/** @typedef {import("playwright-core").Page} Page */

const PAN_FRAMES = 120;
const CURVES_LEFT = 204;
/** As shares of the axis: long and short, old and recent. */
const DRAGS = [[0, 1], [0.1, 0.6], [0.3, 0.31], [0.5, 0.99], [0.9, 1], [0.998, 1]]; // prettier-ignore
const [job, sonde, file] = process.argv.slice(2);

/**
 * Runs in the page: settles once the answer to the last action has been painted.
 * @returns {Promise<void>}
 */
async function painted() {
  const main = document.querySelector("main");
  while (main && main.ariaBusy !== "false") {
    await new Promise((resolve) =>
      new MutationObserver(resolve).observe(main, { attributes: true }),
    );
  }
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

/**
 * From the click to the frame that shows the finer boxes, for boxes across the graph.
 * @param {Page} page
 */
async function timeZooms(page) {
  const zooms = [];
  for (const depth of [1, 4, 7, 11]) {
    for (const share of [0.01, 0.3, 0.6]) {
      zooms.push(
        await page.evaluate(`(async () => {
          const canvas = document.querySelector("canvas");
          canvas.closest(".surface").scrollTop = 0;
          const { x, y, width } = canvas.getBoundingClientRect();
          const began = performance.now();
          const point = { clientX: x + ${share} * width, clientY: y + ${depth + 0.5} * 19 };
          canvas.dispatchEvent(new MouseEvent("click", point));
          await (${painted})();
          return location.search.includes("zoom=") ? performance.now() - began : null;
        })()`),
      );
      await page.locator(".surface").press("Escape");
      await page.evaluate(painted);
    }
  }
  return zooms.filter((time) => time !== null);
}

/**
 * The gaps between frames, while each frame pans by a turn of the wheel.
 * @param {Page} page
 */
function timePanning(page) {
  return page.evaluate(async (frames) => {
    const gaps = [];
    for (let last = await new Promise(requestAnimationFrame); gaps.length < frames;) {
      const turn = new WheelEvent("wheel", { deltaX: 12, cancelable: true });
      document.querySelector("canvas")?.dispatchEvent(turn);
      const now = await new Promise(requestAnimationFrame);
      gaps.push(now - last);
      last = now;
    }
    return gaps;
  }, PAN_FRAMES);
}

/**
 * At a quarter of the trace, where every pixel merges many slices, and ever closer.
 * @param {Page} page
 * @param {string} site
 */
async function timeTimeline(page, site) {
  const { duration_ns: duration } = await (await page.request.get(`${site}api/lanes`)).json();
  const gaps = [];
  for (const part of [4, 400, 40_000]) {
    const from = Math.round(duration / 8);
    await page.goto(`${site}?view=timeline&window=${from}-${from + Math.round(duration / part)}`);
    await page.locator("main[aria-busy=false]").waitFor();
    gaps.push(...(await timePanning(page)));
  }
  return gaps;
}

/**
 * From the end of a drag over the curves to the frame that shows its flame graph.
 * @param {Page} page
 */
async function timeDrags(page) {
  const area = await page.locator(".curves canvas").boundingBox();
  if (!area) throw new Error("there are no curves");
  const drags = [];
  for (const [from, to] of DRAGS) {
    for (const share of [from, to]) {
      await page.mouse.move(CURVES_LEFT + share * (area.width - CURVES_LEFT - 16), area.y + 40);
      if (share === from) await page.mouse.down();
    }
    await page.evaluate(`void (window.redrawn = new Promise((done) =>
      addEventListener("pointerup", async ({ timeStamp }) => {
        await (${painted})();
        done(performance.now() - timeStamp);
      }, { once: true })))`);
    await page.mouse.up();
    drags.push(await page.evaluate("window.redrawn"));
  }
  return drags;
}

const browser = await launchChromium();
const page = await browser.newPage({ viewport: LAPTOP });
const began = performance.now();
const server = spawn(sonde, ["web", "-no_browser", file]);
try {
  const [line] = await once(server.stderr, "data");
  const site = String(line).match(/http:\S+/)?.[0];
  if (!site) throw new Error(String(line));
  await page.goto(`${site}?view=${job === "history" ? "flame" : job}`);
  await page.locator("main[aria-busy=false]").waitFor();
  await page.evaluate(painted);
  const shown = performance.now() - began;
  /** @type {Record<string, (page: Page, site: string) => Promise<number[]>>} */
  const timers = { timeline: timeTimeline, flame: timeZooms, history: timeDrags };
  const steps = job in timers ? await timers[job](page, site) : [];
  console.log(JSON.stringify({ shown, steps }));
} finally {
  server.kill();
  await browser.close();
}
