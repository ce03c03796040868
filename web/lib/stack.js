// A call stack, innermost function first.

import { h } from "./dom.js";
import { baseName, briefName, position } from "./format.js";

/**
 * @param {StackFrame[]} frames
 * @param {(frame: StackFrame) => string} [sourceAddress]
 */
export function stackList(frames, sourceAddress) {
  if (frames.length === 0) return h("p", { class: "dim" }, "No stack was recorded.");
  const items = frames.map((frame) =>
    h(
      "li",
      { title: `${frame.function}\n${position(frame)}` },
      h("span", { class: "code" }, briefName(frame.function, 60)),
      frame.inlined && h("span", { class: "badge" }, "inlined"),
      frame.file && sourceAddress
        ? h("a", { class: "place-link", href: sourceAddress(frame) }, baseName(position(frame)))
        : h("span", { class: "dim" }, baseName(position(frame) || (frame.object ?? ""))),
    ),
  );
  return h("ol", { class: "stack" }, items);
}
