// Spells quantities and names.

/** @typedef {[size: number, suffix: string][]} Scale */

/** @type {Scale} */
const TIME_SCALE = [
  [1, "ns"],
  [1e3, "µs"],
  [1e6, "ms"],
  [1e9, "s"],
];

/** @type {Scale} */
const BYTE_SCALE = ["B", "KiB", "MiB", "GiB", "TiB"].map((suffix, i) => [1024 ** i, suffix]);

/** @type {Map<string, [Scale, number]>} */
const UNITS = new Map([
  ["nanoseconds", [TIME_SCALE, 1]],
  ["microseconds", [TIME_SCALE, 1e3]],
  ["milliseconds", [TIME_SCALE, 1e6]],
  ["seconds", [TIME_SCALE, 1e9]],
  ["bytes", [BYTE_SCALE, 1]],
  ["kilobytes", [BYTE_SCALE, 1024]],
  ["megabytes", [BYTE_SCALE, 1024 ** 2]],
]);

/** As -unit spells the suffixes. */
const UNIT_SPELLINGS = {
  ns: /^(ns|nanoseconds?)$/i,
  µs: /^([uµμ]s|microseconds?)$/i,
  ms: /^(ms|milliseconds?)$/i,
  s: /^(s|secs?|seconds?)$/i,
  B: /^(b|bytes?)$/i,
  KiB: /^k(i?b|(ilo)?bytes?)$/i,
  MiB: /^m(i?b|(ega)?bytes?)$/i,
  GiB: /^g(i?b|(iga)?bytes?)$/i,
  TiB: /^t(i?b|(era)?bytes?)$/i,
};

/** @type {string | undefined} */
let shownSuffix;

/**
 * Makes each quantity that can be so spelled take that unit.
 * @param {string | undefined} unit
 */
export function setShownUnit(unit = "") {
  shownSuffix = Object.entries(UNIT_SPELLINGS).find(([, spelling]) => spelling.test(unit))?.[0];
}

const groupedDigits = new Intl.NumberFormat("en-US");

/** @param {number} value */
export function count(value) {
  return groupedDigits.format(value);
}

/**
 * "1 thread", "2 threads".
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * As the commands round: an exact half goes to the even digit.
 * @param {number} value
 * @param {number} decimals
 */
function rounded(value, decimals) {
  const isHalf = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const step = 2 / 10 ** decimals;
  return (isHalf ? Math.round(value / step) * step : value).toFixed(decimals);
}

/**
 * "1.25 ms", "23.4 MiB", "1,024".
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  const known = UNITS.get(unit);
  if (!known || value === 0) return count(value);
  const [scale, factor] = known;
  const magnitude = Math.abs(value * factor);
  const [size, suffix] =
    scale.find((step) => step[1] === shownSuffix) ??
    scale.findLast(([step]) => step <= magnitude * 1.0005) ??
    scale[0];
  const scaled = magnitude / size;
  const decimals = size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
  return `${value < 0 ? "-" : ""}${rounded(scaled, decimals)} ${suffix}`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  return quantity(Math.round(nanoseconds), "nanoseconds");
}

/**
 * A moment, with enough digits to tell it from one `step` later.
 * @param {number} nanoseconds
 * @param {number} step
 */
export function moment(nanoseconds, step) {
  const [size, suffix] = TIME_SCALE.findLast(([unit]) => unit <= nanoseconds) ?? TIME_SCALE[0];
  const decimals = Math.max(0, Math.ceil(Math.log10(size / Math.max(1, step)) - 1e-9));
  return nanoseconds === 0 ? "0" : `${(nanoseconds / size).toFixed(decimals)} ${suffix}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${rounded(whole === 0 ? 0 : (100 * part) / whole, 2)}%`;
}

/**
 * A change, with a sign that does not depend on colour.
 * @param {number} change
 * @param {string} unit
 */
export function signed(change, unit) {
  return `${change > 0 ? "+" : ""}${quantity(change, unit)}`;
}

/**
 * @param {number} base
 * @param {number} value
 */
export function relativeChange(base, value) {
  if (base === value) return "0%";
  if (base === 0) return "new";
  if (value === 0) return "gone";
  const change = (100 * (value - base)) / Math.abs(base);
  return `${change > 0 ? "+" : ""}${rounded(change, Math.abs(change) < 100 ? 1 : 0)}%`;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * "file:line", or as much of it as is known.
 * @param {{file?: string, line?: number}} place
 */
export function position({ file, line }) {
  return file ? (line ? `${file}:${line}` : file) : "";
}

/**
 * False for what stands in for code, such as "[free pages]" or "[truncated]".
 * @param {string} name
 */
export function isCode(name) {
  return !/^\[.*\]$/.test(name);
}

/**
 * A pattern that matches this text alone.
 * @param {string} text
 */
export function exactPattern(text) {
  return `^${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
}

/**
 * @param {string} name
 * @param {string} stub What stands in their place.
 */
function withoutTemplateArguments(name, stub) {
  if (!name.includes("<")) return name;
  let plain = "";
  let depth = 0;
  for (const [part] of name.matchAll(/operator ?(?:<=>|<<=?|>>=?|[<>]=?|->\*?) ?|->|[^]/g)) {
    // Rust's <T as Trait> and Python's <module> are names, and follow none.
    const opens = part === "<" && (depth > 0 || /[\w)\]]$|operator\W+$/.test(plain.slice(-16)));
    if (opens && depth++ === 0) plain = plain.trimEnd() + stub;
    else if (depth === 0) plain += part;
    else if (part === ">") depth--;
  }
  return depth === 0 ? plain : name;
}

/**
 * A name for a table. A long one loses its template arguments, so that its end shows.
 * @param {string} name
 * @param {number} longest
 */
export function briefName(name, longest) {
  return name.length > longest ? withoutTemplateArguments(name, "<…>") : name;
}

/**
 * Ever shorter spellings of a function's name: without template arguments, then without
 * its outer namespaces or package path.
 * @param {string} name
 */
export function shorterNames(name) {
  const plain = withoutTemplateArguments(name, "");
  const local = plain.replace(/^[\w./-]+\/(?=\w)/, "");
  const goMember = /^[\w-]+\.(?:.*\.)?((?!func\d|cold$)[A-Za-z_]\w{2,}(?:\.func[\d.]+)?)$/.exec(
    local,
  );
  if (goMember) return [name, local, local.slice(local.indexOf(".") + 1), goMember[1]];
  const scopes = local.split(/::(?![^()]*\))/);
  return [name, plain, scopes.slice(-2).join("::"), scopes[scopes.length - 1] || plain];
}
