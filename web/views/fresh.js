// For views that ask a running program anew: when they last did, and a button to do it again.

import { answeredAt } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { change } from "../lib/route.js";
import { session } from "../lib/session.js";

/** @template {object} Answer */
export class HeldAnswer {
  /** @type {{key: string, answer: Answer} | undefined} */
  held;
  time = h("span", { class: "dim" });
  element = h(
    "span",
    { class: "field", hidden: session.live_profiles.length === 0 },
    h("button", { onclick: () => this.refresh() }, "Refresh"),
    this.time,
  );

  refresh() {
    this.held = undefined;
    change({});
  }

  /**
   * @param {unknown} question
   * @param {() => Promise<Answer>} load Called only if the question is new.
   */
  async get(question, load) {
    const key = JSON.stringify(question);
    if (this.held?.key !== key) {
      const answer = await load();
      this.held = { key, answer };
      fill(this.time, `as of ${answeredAt(answer).toTimeString().slice(0, 8)}`);
    }
    return this.held.answer;
  }
}
