// The URL's query is the page's whole state, so Back and shared links work.

import { h, refill } from "./dom.js";

/** @typedef {Record<string, string | undefined>} Route */
/** @typedef {Record<string, string | number | undefined>} Changes */

/** @type {() => void} */
let routeListener = () => {};

/** @type {string | undefined} For a standalone page in a preview, which may not change its URL. */
let unstoredAddress;

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(unstoredAddress ?? location.search));
}

/**
 * A query without the empty values.
 * @param {Changes} values
 */
export function queryOf(values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    if (value !== undefined && value !== "") query.set(name, String(value));
  }
  return `?${query}`;
}

/**
 * The current address with some values changed; undefined removes one.
 * @param {Changes} changes
 */
export function addressWith(changes) {
  return queryOf({ ...currentRoute(), ...changes });
}

/**
 * @param {string} address
 * @param {{replace?: boolean}} [how] Replacing keeps small steps out of the history.
 */
export function visit(address, { replace = false } = {}) {
  try {
    if (replace || address === addressWith({})) history.replaceState(null, "", address);
    else history.pushState(null, "", address);
    unstoredAddress = undefined;
  } catch {
    unstoredAddress = address;
  }
  routeListener();
}

/**
 * @param {Changes} changes
 * @param {{replace?: boolean}} [how]
 */
export function change(changes, how) {
  visit(addressWith(changes), how);
}

/**
 * Calls `listener` now and whenever the address changes, by a link or otherwise.
 * @param {() => void} listener
 */
export function watchRoute(listener) {
  routeListener = listener;
  addEventListener("popstate", listener);
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[href^='?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(link.getAttribute("href") ?? "?");
  });
  listener();
}

/**
 * A check box that keeps a flag in the address. `sync` shows the address's value.
 * @param {string} name
 * @param {string} text
 * @param {Changes} [alsoChange]
 */
export function routeFlag(name, text, alsoChange = {}) {
  const box = h("input", {
    type: "checkbox",
    onchange: () => change({ [name]: box.checked ? "1" : undefined, ...alsoChange }),
  });
  return {
    element: h("label", { class: "flag" }, box, text),
    toggle: () => box.click(),
    sync: () => (box.checked = currentRoute()[name] === "1"),
  };
}

/**
 * A menu that keeps a choice in the address. The first choice is the default.
 * @param {string} name
 * @param {string} text
 * @param {Changes} [alsoChange]
 */
export function routeMenu(name, text, alsoChange = {}) {
  const menu = h("select", {
    "aria-label": text,
    onchange: () => change({ [name]: menu.value, ...alsoChange }),
  });
  return {
    element: h("label", { class: "field" }, text, menu),
    /**
     * A value that is not among the choices is listed too, so the menu never says another.
     * @param {[value: string, text: string][]} choices
     */
    sync(choices, chosen = currentRoute()[name] ?? choices[0][0]) {
      const listed = choices.some(([value]) => value === chosen)
        ? choices
        : [...choices, [chosen, chosen]];
      refill(
        menu,
        listed.map(([value, label]) => new Option(label, value)),
      );
      menu.value = chosen;
    },
  };
}
