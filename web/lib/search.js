// The search box. Its text lives in the address, as `search`.

import { debounced, h } from "./dom.js";
import { change, currentRoute } from "./route.js";

/** @param {() => void} leave Moves the focus to the results. */
export function searchBox(leave) {
  const publish = () => {
    const { search = "" } = currentRoute();
    // One search is one step back, however many keys it took.
    if (input.value !== search) change({ search: input.value }, { replace: search !== "" });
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
  addEventListener("popstate", () => (input.value = currentRoute().search ?? ""));
  return {
    element: input,
    focus() {
      input.focus();
      input.select();
    },
    sync() {
      if (document.activeElement !== input) input.value = currentRoute().search ?? "";
    },
  };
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
    const pattern = new RegExp(search, anyCase ? "i" : "");
    return (text) => holdsSearch(text) || pattern.test(text);
  } catch {
    return holdsSearch;
  }
}
