// Where a view's tables are scrolled to: the top for other rows, and after Back where they were.

import { currentRoute, queryOf } from "../lib/route.js";
import { ASPECTS, pick } from "./state.js";

const ROW_CHOICES = [
  ...[
    "view",
    "profile",
    "sample_index",
    "trace",
    "function",
    "line",
    "instructions",
    "search",
    "sort",
  ],
  ...Object.values(ASPECTS).flat(),
];

export class ScrollMemory {
  /** @type {Map<string, number[]>} */
  byAddress = new Map();
  shownAddress = "";
  shownRows = "";
  wentBack = false;
  /** @type {number[] | undefined} Those of the view that was left. */
  left;

  /** @param {HTMLElement} stage */
  constructor(stage) {
    this.stage = stage;
    addEventListener("popstate", () => (this.wentBack = true));
  }

  get pages() {
    return [...this.stage.querySelectorAll(".page")];
  }

  /** Call before a view is redrawn. */
  leave() {
    if (this.shownAddress)
      this.byAddress.set(
        this.shownAddress,
        this.pages.map((page) => page.scrollTop),
      );
    this.left = this.byAddress.get(this.shownAddress) ?? this.left;
    this.shownAddress = "";
  }

  /** @param {(() => void) | undefined} reveal Scrolls to what matters most in new rows. */
  arrive(reveal) {
    const rows = queryOf(pick(currentRoute(), ROW_CHOICES));
    /** @type {number[] | false | undefined} */
    const tops =
      (this.wentBack && this.byAddress.get(location.search)) ||
      (rows === this.shownRows && this.left);
    this.pages.forEach((page, at) => (page.scrollTop = tops ? (tops[at] ?? 0) : 0));
    if (!tops) reveal?.();
    Object.assign(this, { shownAddress: location.search, shownRows: rows, wentBack: false });
  }
}
