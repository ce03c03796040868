// The call graph that Graphviz laid out, to pan and zoom.

import { ask } from "../lib/api.js";
import { bindKeys, clamp, fill, h, notice } from "../lib/dom.js";
import { routeMenu } from "../lib/route.js";
import { GRAPH_OPTIONS, pick, selectionOf, viewAddress } from "../shell/links.js";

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
    copy.setAttribute("href", viewAddress("calls", { function: name, search: undefined }));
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
  const hint = h("span", { class: "legend" }, "Wheel to zoom, drag to pan, click for the calls");
  return {
    element,
    tools: [nodes.element, buttons, hint],
    focus: () => drawing.element.focus(),
    async update(route, signal) {
      const { nodecount = NODE_COUNTS[0][0] } = route;
      const unlisted = !NODE_COUNTS.some(([value]) => value === nodecount);
      nodes.sync(unlisted ? [...NODE_COUNTS, [nodecount, nodecount]] : NODE_COUNTS);
      const parameters = { ...selectionOf(route), ...pick(route, GRAPH_OPTIONS), nodecount };
      const data = await ask("graph", parameters, signal);
      fill(element, data.svg ? drawing.element : notice("The graph cannot be drawn", data.problem));
      if (data.svg) drawing.show(data.svg);
      return data;
    },
  };
}
