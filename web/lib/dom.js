// Builds elements. Strings always become text nodes, so a name can never become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/**
 * @param {(Child | Child[])[]} children
 * @returns {(Node | string)[]}
 */
function presentChildren(children) {
  return children.flat().flatMap((child) => (child ? [child] : []));
}

/**
 * An element. `onclick` and its like take listeners; false and undefined leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...presentChildren(children));
  return element;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...presentChildren(children));
}

/**
 * As `fill`, for children without listeners. Equal ones stay, which spares a layout.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refill(element, children) {
  const wanted = presentChildren(children);
  const same =
    wanted.length === element.childNodes.length &&
    wanted.every((child, at) => child instanceof Node && child.isEqualNode(element.childNodes[at]));
  if (!same) element.replaceChildren(...wanted);
}

/**
 * Sets styles through the object model, since the security policy forbids style attributes.
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Record<string, string>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/**
 * A legend's entry.
 * @param {string} colour
 * @param {string} text
 */
export function swatch(colour, text) {
  return h("span", { class: "swatch" }, styled(h("i"), { background: colour }), text);
}

/**
 * What a view shows in place of content that is missing.
 * @param {string} title
 * @param {(Child | Child[])[]} explanation
 */
export function notice(title, ...explanation) {
  return h("div", { class: "notice" }, h("h2", {}, title), h("p", {}, ...explanation));
}

/**
 * Whether a key press belongs to a field or to the browser, and so is no shortcut.
 * @param {KeyboardEvent} event
 */
export function isTyping(event) {
  const inField =
    event.target instanceof Element && event.target.matches("select, input:not([type=checkbox])");
  return inField || event.ctrlKey || event.metaKey || event.altKey;
}

/**
 * Runs the action listed for each key pressed inside `target`.
 * @param {HTMLElement} target
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function bindKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || isTyping(event) || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/**
 * Calls `action` once the calls have paused for `delayMs`.
 * @param {number} delayMs
 * @param {() => void} action
 */
export function debounced(delayMs, action) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = window.setTimeout(action, delayMs);
  };
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}
