// Light or dark: the system's choice until the reader makes one.

const THEME_KEY = "sonde-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {Map<string, string>} */
const resolvedColours = new Map();
let themeIsDark = false;

function announceTheme() {
  themeIsDark = chosenTheme ? chosenTheme === "dark" : systemIsDark.matches;
  resolvedColours.clear();
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  for (const canvas of document.querySelectorAll("canvas")) {
    canvas.dispatchEvent(new Event("themechange"));
  }
}

/** Browsers may refuse storage, for a file or in a private window. */
function themeStorage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

let chosenTheme = themeStorage()?.getItem(THEME_KEY);

export function isDark() {
  return themeIsDark;
}

export function toggleTheme() {
  chosenTheme = isDark() ? "light" : "dark";
  themeStorage()?.setItem(THEME_KEY, chosenTheme);
  announceTheme();
}

/**
 * A colour of the style sheet, in a form that a canvas takes.
 * @param {string} name
 */
export function themeColour(name) {
  let colour = resolvedColours.get(name);
  if (colour === undefined) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    colour = getComputedStyle(probe).color;
    probe.remove();
    resolvedColours.set(name, colour);
  }
  return colour;
}

systemIsDark.addEventListener("change", announceTheme);
announceTheme();
