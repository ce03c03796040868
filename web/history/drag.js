// Choosing a stretch of time with the pointer, on the curves or on the heat map.

/** @typedef {import("./time.js").Stretch} Stretch */

export class StretchDrag {
  /** @type {Stretch | undefined} The piece of time in which the drag began. */
  anchor;
  /** @type {Stretch | undefined} What has been dragged over so far. */
  stretch;
  /** @type {"range" | "base_range"} With Shift, it is the base. */
  name = "range";

  /**
   * @param {import("../lib/canvas.js").Surface} surface
   * @param {object} owner
   * @param {(x: number, y: number) => Stretch | undefined} owner.pieceAt The nearest piece.
   * @param {(x: number, y: number) => boolean} owner.covers
   * @param {(event?: PointerEvent, piece?: Stretch) => void} owner.hover
   * @param {(name: "range" | "base_range", stretch: Stretch) => void} owner.choose
   */
  constructor(surface, owner) {
    const { canvas } = surface;
    /** @param {PointerEvent} event */
    const follow = (event) => {
      const { x, y } = surface.pointOf(event);
      const piece = this.anchor || owner.covers(x, y) ? owner.pieceAt(x, y) : undefined;
      if (this.anchor && piece) {
        const { from, to } = this.anchor;
        this.stretch = { from: Math.min(from, piece.from), to: Math.max(to, piece.to) };
      }
      owner.hover(event, piece);
      surface.invalidate();
      return piece;
    };
    const finish = () => {
      this.anchor = this.stretch = undefined;
      owner.hover();
      surface.invalidate();
    };
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.anchor = this.stretch = follow(event);
      this.name = event.shiftKey ? "base_range" : "range";
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", follow);
    canvas.addEventListener("pointerup", () => {
      const { stretch } = this;
      finish();
      if (stretch) owner.choose(this.name, stretch);
    });
    canvas.addEventListener("pointercancel", finish);
    canvas.addEventListener("pointerleave", () => this.anchor || finish());
  }

  /**
   * The ranges to draw: those of the address, or the one that is being dragged in its place.
   * @param {(name: "range" | "base_range") => Stretch | undefined} chosen
   */
  marks(chosen) {
    return /** @type {const} */ (["base_range", "range"]).flatMap((name) => {
      const stretch = (name === this.name && this.stretch) || chosen(name);
      return stretch ? { ...stretch, colour: name === "range" ? "accent" : "base" } : [];
    });
  }
}
