// The search box. Its text lives in the address.

import { debounced, h } from "./dom.js";
import { exactPattern } from "./format.js";
import { change, currentRoute } from "./route.js";

/**
 * @param {() => void} leave Moves the focus to the results.
 * @param {() => string} [name] Of its part of the address.
 */
export function searchBox(leave, name = () => "search") {
  const stored = () => currentRoute()[name()] ?? "";
  const publish = () => {
    // One search is one step back, however many keys it took.
    if (input.value !== stored()) change({ [name()]: input.value }, { replace: stored() !== "" });
  };
  const input = h("input", {
    type: "search",
    class: "search",
    placeholder: "Search  /",
    "aria-label": "Search",
    title: "Text or a regular expression. Capitals make it match case.",
    spellcheck: "false",
    oninput: debounced(120, publish),
    /** @param {KeyboardEvent} event */
    onkeydown(event) {
      if (event.key !== "Enter" && event.key !== "Escape") return;
      event.preventDefault();
      if (event.key === "Escape") input.value = "";
      publish();
      leave();
    },
  });
  addEventListener("popstate", () => (input.value = stored()));
  return {
    element: input,
    focus() {
      input.focus();
      input.select();
    },
    sync() {
      if (document.activeElement !== input) input.value = stored();
    },
  };
}

/** @type {Record<string, string>} */
const POSIX_CLASSES = {
  alnum: "0-9A-Za-z", alpha: "A-Za-z", ascii: "\\x00-\\x7f", blank: " \\t", cntrl: "\\x00-\\x1f\\x7f",
  digit: "0-9", graph: "!-~", lower: "a-z", print: " -~", punct: "!-/:-@[-`{-~", space: "\\s",
  upper: "A-Z", word: "\\w", xdigit: "0-9A-Fa-f",
}; // prettier-ignore

/**
 * A pattern in RE2's syntax, which the server takes, as the browser's own.
 * @param {string} search
 * @param {boolean} anyCase
 */
function compile(search, anyCase) {
  const [, flags = "", body] = /^(?:\(\?(-?i)\))?([^]*)$/.exec(search) ?? [];
  const parts = /\\Q(.*?)(?:\\E|$)|\[:(\w+):\]|\(\?P<|\\./g;
  const source = body.replace(parts, (part, quoted, name) => {
    if (quoted !== undefined) return exactPattern(quoted).slice(1, -1);
    return POSIX_CLASSES[name] ?? { "\\A": "^", "\\z": "$", "(?P<": "(?<" }[part] ?? part;
  });
  return new RegExp(source, flags === "i" || (anyCase && !flags) ? "i" : "");
}

/**
 * Searches as the server does: for the text itself and for what it matches as a pattern,
 * ignoring case unless it has capitals.
 * @param {string} search
 * @returns {(text: string) => boolean}
 */
export function matcherFor(search) {
  const anyCase = !/[A-Z]/.test(search);
  /** @param {string} text */
  const holdsSearch = (text) => (anyCase ? text.toLowerCase() : text).includes(search);
  try {
    const pattern = compile(search, anyCase);
    return (text) => holdsSearch(text) || pattern.test(text);
  } catch {
    return holdsSearch;
  }
}
