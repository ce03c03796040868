// The call graph that Graphviz laid out, to pan and zoom.

import { ask } from "../lib/api.js";
import { bindKeys, clamp, fill, h, notice } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { routeMenu } from "../lib/route.js";
import { matcherFor } from "../lib/search.js";
import { functionAddress } from "../shell/links.js";
import { pick, selectionOf } from "../shell/state.js";
import { noRows } from "./top.js";

const GRAPH_OPTIONS = ["function", "nodefraction", "edgefraction", "call_tree", "trim"];
/** Below this its smallest type cannot be read. */
const READABLE_SCALE = 0.8;
const SVG = "http://www.w3.org/2000/svg";
const SHAPES = new Set(["g", "path", "polygon", "polyline", "ellipse", "text"]);
const SHAPE_ATTRIBUTES =
  /^(class|transform|d|points|x|y|[cr][xy]|fill|stroke(-.*)?|font-.*|text-anchor)$/;

/** @type {[string, string][]} */
const NODE_COUNTS = [40, 20, 80, 160, 320].map((count) => [`${count}`, `${count}`]);

/**
 * Copies only shapes and text, whatever the names made of Graphviz's output. A node's tooltip
 * is its function's name, and becomes a link.
 * @param {Node} node
 * @returns {Node[]}
 */
function copyDrawing(node) {
  if (node instanceof Text) return [new Text(node.data)];
  if (!(node instanceof Element) || !(SHAPES.has(node.localName) || node.localName === "a")) {
    return [];
  }
  const copy = document.createElementNS(SVG, node.localName);
  for (const { name, value } of node.attributes) {
    if (SHAPE_ATTRIBUTES.test(name)) copy.setAttribute(name, value);
  }
  const name = node.getAttribute("xlink:title")?.trim();
  if (name) {
    copy.setAttribute("href", functionAddress("calls", name));
    copy.appendChild(document.createElementNS(SVG, "title")).textContent = name;
  }
  copy.append(...[...node.childNodes].flatMap(copyDrawing));
  return [copy];
}

class Drawing {
  svg = document.createElementNS(SVG, "svg");
  layer = this.svg.appendChild(document.createElementNS(SVG, "g"));
  element = h("div", { class: "drawing", tabindex: 0, "aria-label": "Call graph" }, this.svg);
  size = { width: 1, height: 1 };
  place = { x: 0, y: 0, scale: 1 };

  constructor() {
    this.followPointer();
    const moves = { a: [80, 0], d: [-80, 0], ArrowLeft: [80, 0], ArrowRight: [-80, 0] };
    const pans = Object.entries({ ...moves, ArrowUp: [0, 80], ArrowDown: [0, -80] });
    bindKeys(this.element, {
      ...Object.fromEntries(pans.map(([key, [x, y]]) => [key, () => this.pan(x, y)])),
      w: () => this.zoom(1.25),
      s: () => this.zoom(0.8),
      Escape: () => this.fit(),
    });
    this.svg.addEventListener("focusin", ({ target }) => {
      if (target instanceof Element && target.matches(":focus-visible")) this.centre(target);
    });
  }

  /** @param {string} text */
  show(text) {
    const root = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    const [, , width, height] = (root.getAttribute("viewBox") ?? "").split(" ").map(Number);
    this.size = { width, height };
    this.layer.replaceChildren(...[...root.childNodes].flatMap(copyDrawing));
    this.fit();
  }

  /**
   * Marks nodes by name, and brings the first, or else the hottest, into view at a readable size.
   * @param {string | undefined} chosen
   * @param {((name: string) => boolean) | undefined} matches
   */
  mark(chosen, matches) {
    const nodes = [...this.layer.querySelectorAll("a")];
    for (const node of nodes) {
      const name = node.querySelector("title")?.textContent ?? "";
      node.classList.toggle("chosen", name === chosen);
      node.classList.toggle("match", matches?.(name) ?? false);
    }
    /** @param {Element} node */
    const typeSize = (node) => Number(node.querySelector("text")?.getAttribute("font-size"));
    const marked = this.layer.querySelector(".match") ?? this.layer.querySelector(".chosen");
    if (this.place.scale < READABLE_SCALE) {
      this.zoom(READABLE_SCALE / this.place.scale);
      this.centre(marked ?? nodes.toSorted((a, b) => typeSize(b) - typeSize(a))[0]);
      this.keepInView();
    }
    return this.layer.querySelectorAll(".match").length;
  }

  /** Leaves no empty margin that the drawing could fill. */
  keepInView() {
    const { place, size, element } = this;
    /** @type {(at: number, length: number, room: number) => number} */
    const within = (at, length, room) =>
      length < room ? (room - length) / 2 : clamp(at, room - length, 0);
    place.x = within(place.x, size.width * place.scale, element.clientWidth);
    place.y = within(place.y, size.height * place.scale, element.clientHeight);
    this.pan(0, 0);
  }

  fit() {
    const { clientWidth, clientHeight } = this.element;
    const { width, height } = this.size;
    const scale = Math.min(1.4, (clientWidth - 32) / width, (clientHeight - 32) / height);
    this.place = { x: (clientWidth - width * scale) / 2, y: 16, scale };
    this.pan(0, 0);
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    const { place } = this;
    place.x += right;
    place.y += down;
    this.layer.setAttribute("transform", `translate(${place.x} ${place.y}) scale(${place.scale})`);
  }

  /** @param {number} wanted */
  zoom(wanted, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const factor = clamp(this.place.scale * wanted, 0.02, 8) / this.place.scale;
    this.place.scale *= factor;
    this.pan((x - this.place.x) * (1 - factor), (y - this.place.y) * (1 - factor));
  }

  /** @param {Element} node */
  centre(node) {
    const [frame, box] = [this.element, node].map((part) => part.getBoundingClientRect());
    this.pan(
      frame.x + frame.width / 2 - (box.x + box.width / 2),
      frame.y + frame.height / 2 - (box.y + box.height / 2),
    );
  }

  followPointer() {
    const { element } = this;
    let travelled = 0;
    element.addEventListener("pointerdown", () => (travelled = 0));
    element.addEventListener("dragstart", (event) => event.preventDefault());
    element.addEventListener("pointermove", ({ buttons, movementX, movementY, pointerId }) => {
      if (buttons !== 1) return;
      travelled += Math.hypot(movementX, movementY);
      // With the pointer captured, the end of a drag is no click on a node.
      if (travelled > 4) element.setPointerCapture(pointerId);
      this.pan(movementX, movementY);
    });
    /** @param {WheelEvent} event */
    const turn = (event) => {
      event.preventDefault();
      const { x, y } = element.getBoundingClientRect();
      const factor = Math.exp(-clamp(event.deltaY, -40, 40) / 180);
      this.zoom(factor, event.clientX - x, event.clientY - y);
    };
    element.addEventListener("wheel", turn, { passive: false });
  }
}

/** @returns {import("./all.js").View} */
export function graphView() {
  const drawing = new Drawing();
  const nodes = routeMenu("nodecount", "Nodes");
  const element = h("div", { class: "stage" });
  const buttons = h(
    "span",
    { class: "actions" },
    h("button", { onclick: () => drawing.zoom(1.5), "aria-label": "Zoom in" }, "+"),
    h("button", { onclick: () => drawing.zoom(1 / 1.5), "aria-label": "Zoom out" }, "−"),
    h("button", { onclick: () => drawing.fit() }, "Fit"),
  );
  const found = h("span", { class: "matches", role: "status" });
  const hint = h("span", { class: "legend" });
  return {
    element,
    tools: [nodes.element, buttons, found, hint],
    focus: () => drawing.element.focus(),
    async update(route, signal) {
      const { nodecount = NODE_COUNTS[0][0] } = route;
      nodes.sync(NODE_COUNTS);
      const parameters = { ...selectionOf(route), ...pick(route, GRAPH_OPTIONS), nodecount };
      const data = await ask("graph", parameters, signal);
      const isDrawn = data.svg?.includes('class="node"');
      const why = data.svg ? noRows(undefined) : notice("The graph cannot be drawn", data.problem);
      fill(element, isDrawn ? drawing.element : why);
      const more =
        data.left_out > 0 && h("span", {}, `${counted(data.left_out, "smaller node")} left out`);
      fill(hint, more, h("span", {}, "Wheel to zoom, drag to pan, click for the calls"));
      fill(found);
      if (!data.svg || !isDrawn) return data;
      drawing.show(data.svg);
      const matched = drawing.mark(
        route.function,
        route.search ? matcherFor(route.search) : undefined,
      );
      fill(
        found,
        route.search &&
          (matched ? `${counted(matched, "node")} found` : "No match among those drawn"),
      );
      return data;
    },
  };
}
