// A flame graph's boxes, linked and in rows.

/**
 * @typedef {object} Box
 * @property {Frame} frame
 * @property {number} depth
 * @property {number} start Where it begins, in the units of `width`, from the root's left edge.
 * @property {number} width The sum of its samples' absolute values, the base's included.
 * @property {number} narrow The width of the children that were too narrow to be sent.
 * @property {number} value
 * @property {number} self
 * @property {number} base
 * @property {boolean} isNoise Chance could explain its change.
 * @property {Box | undefined} parent
 * @property {Box[]} children Widest first.
 */

export class FlameTree {
  /** @param {FlameData} data */
  constructor(data) {
    this.data = data;
    /** @type {Box[][]} Each from left to right. */
    this.rows = [];
    for (const [depth, frame, start, width, narrow, value, self, base, noise] of data.boxes) {
      const parent = this.rows[depth - 1]?.at(-1);
      /** @type {Box} */
      const box = {
        frame: data.frames[frame],
        depth,
        start,
        width,
        narrow,
        value,
        self,
        base,
        isNoise: noise === 1,
        parent,
        children: [],
      };
      parent?.children.push(box);
      (this.rows[depth] ??= []).push(box);
    }
    this.root = this.rows[0][0];
  }

  /**
   * The box at the end of a path, or the last one on it that exists.
   * @param {string} path
   */
  follow(path) {
    let box = this.root;
    for (const key of path.split(".")) {
      const child = box.children.find(({ frame }) => frame.key === key);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /** @param {Box} within */
  widestMatch(within) {
    const boxes = this.rows.slice(within.depth).flat();
    return boxes
      .filter((box) => box.frame.match && overlaps(box, within))
      .sort((a, b) => b.width - a.width)
      .at(0);
  }

  /**
   * @param {number} depth
   * @param {number} offset
   */
  boxAt(depth, offset) {
    return this.rows[depth]?.find((box) => box.start <= offset && offset < box.start + box.width);
  }
}

/**
 * Names a box by its frames' keys, which stay the same under other filters and sample types.
 * @param {Box} box
 */
export function pathOf(box) {
  const keys = [];
  for (let at = box; at.parent; at = at.parent) keys.push(at.frame.key);
  return keys.reverse().join(".");
}

/**
 * @param {Box} box
 * @param {{start: number, width: number}} range
 */
export function overlaps(box, range) {
  return box.start < range.start + range.width && range.start < box.start + box.width;
}
