// What the flame graph and the timeline share: a sharp canvas, fitted text and a tooltip.

import { clamp, fill, h, styled } from "./dom.js";

export const CANVAS_FONT = '12px system-ui, "Liberation Sans", sans-serif';

/**
 * A canvas that stays in view while its content, which may be taller than any canvas, scrolls.
 */
export class Surface {
  /**
   * @param {string} label What it shows, for screen readers.
   * @param {(context: CanvasRenderingContext2D) => void} paint
   */
  constructor(label, paint) {
    this.paint = paint;
    this.canvas = h("canvas");
    this.content = h("div", {}, this.canvas);
    this.element = h(
      "div",
      { class: "surface", tabindex: 0, role: "application", "aria-label": label },
      this.content,
    );
    this.paintPending = false;
    // Copies: asking the element is too slow to do for each box.
    this.width = 0;
    this.height = 0;
    this.scrollTop = 0;
    for (const event of ["scroll", "focus", "blur"]) {
      this.element.addEventListener(event, () => this.invalidate());
    }
    this.canvas.addEventListener("themechange", () => this.invalidate());
    new ResizeObserver(() => this.invalidate()).observe(this.element);
  }

  get hasFocus() {
    return document.activeElement === this.element;
  }

  measure() {
    const { clientWidth, clientHeight, scrollTop } = this.element;
    Object.assign(this, { width: clientWidth, height: clientHeight, scrollTop });
  }

  /** @param {number} height */
  setContentHeight(height) {
    this.content.style.height = `${height}px`;
  }

  /**
   * Scrolls no more than needed to show a band of the content.
   * @param {number} top
   * @param {number} bottom
   */
  reveal(top, bottom) {
    this.measure();
    this.element.scrollTop = Math.min(top, Math.max(this.scrollTop, bottom - this.height));
  }

  /**
   * Where the pointer is on the canvas.
   * @param {MouseEvent} event
   */
  pointOf(event) {
    this.measure();
    const box = this.canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  /** Paints again before the next frame. */
  invalidate() {
    if (this.paintPending) return;
    this.paintPending = true;
    requestAnimationFrame(() => {
      this.paintPending = false;
      this.paintNow();
    });
  }

  paintNow() {
    this.measure();
    const { canvas, width, height } = this;
    const context = canvas.getContext("2d");
    if (!context || width === 0) return;
    const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) {
      Object.assign(canvas, { width: columns, height: rows });
      styled(canvas, { width: `${width}px`, height: `${height}px` });
    }
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    context.font = CANVAS_FONT;
    context.textBaseline = "middle";
    this.paint(context);
  }
}

/**
 * The first spelling that fits, else the start of the last.
 * @param {CanvasRenderingContext2D} context
 * @param {string[]} spellings
 * @param {number} room
 */
export function fitText(context, spellings, room) {
  const narrowestCharacter = 3;
  /** @param {string} text */
  const fits = (text) =>
    text.length * narrowestCharacter <= room && context.measureText(text).width <= room;
  const whole = spellings.find(fits);
  if (whole !== undefined) return whole;
  const last = spellings[spellings.length - 1];
  let length = Math.min(last.length, Math.floor(room / 5.5));
  while (length > 1 && !fits(`${last.slice(0, length)}…`)) length--;
  return length > 1 ? `${last.slice(0, length)}…` : "";
}

export class Tooltip {
  element = h("div", { class: "tooltip", role: "tooltip", hidden: true });

  /**
   * @param {MouseEvent} event
   * @param {import("./dom.js").Child[]} content
   */
  show({ clientX, clientY }, content) {
    const gap = 14;
    fill(this.element, content);
    this.element.hidden = false;
    const { offsetWidth, offsetHeight } = this.element;
    const fitsBelow = clientY + gap + offsetHeight < innerHeight;
    styled(this.element, {
      left: `${clamp(clientX + gap, 0, innerWidth - offsetWidth - gap)}px`,
      top: `${Math.max(0, fitsBelow ? clientY + gap : clientY - gap - offsetHeight)}px`,
    });
  }

  hide() {
    this.element.hidden = true;
  }
}
