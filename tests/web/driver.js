// Lets pytest drive Playwright. Each line on stdin is a chain of steps on the current page, such
// as [["locator", ["nav"]], ["click", []]]; a step without arguments reads a property.
// Each answer is a line: {"value": …} or {"error": …}.

import { createInterface } from "node:readline";
import { LAPTOP, launchChromium, launchFirefox } from "./browser.js";

// The shell is the same engine without a window around it, and takes half the CPU time.
const browser = await (process.argv[2] === "firefox-esr"
  ? launchFirefox()
  : launchChromium("chromium-headless-shell"));

const driver = {
  page: undefined,
  problems: [],
  requests: [],

  async begin(options) {
    const context = await browser.newContext({ viewport: LAPTOP, ...options });
    context.setDefaultTimeout(60_000);
    this.problems = [];
    this.requests = [];
    this.page = await context.newPage();
    this.page.on("pageerror", (error) => this.problems.push(error.stack));
    this.page.on("dialog", (dialog) => this.problems.push(`dialog: ${dialog.message()}`));
    this.page.on("request", (request) => this.requests.push(request.url()));
    this.page.on("console", (message) => {
      if (message.type() === "error") this.problems.push(message.text());
    });
  },

  takeProblems() {
    return this.problems.splice(0);
  },

  async end() {
    await this.page.context().close();
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  try {
    let value = driver;
    for (const [name, args] of JSON.parse(line)) {
      value = await (args ? value[name](...args) : value[name]);
    }
    const isData = typeof value !== "object" || [Object, Array].includes(value?.constructor);
    console.log(JSON.stringify({ value: isData ? (value ?? null) : null }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
