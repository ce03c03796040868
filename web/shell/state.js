// What is being looked at. All of it is in the address and stays there from view to view. This
// file says what each part means for the chosen profile, and so what the server is asked for.

import { duration } from "../lib/format.js";
import { session } from "../lib/session.js";

/** @typedef {import("../lib/route.js").Route} Route */
/** @typedef {"filters" | "entries" | "base" | "range" | "breakdown" | "trace"} Aspect */

/** pprof's filters, under its names. */
export const FILTERS = {
  focus: "Keep stacks through a matching function",
  ignore: "Drop stacks through a matching function",
  hide: "Remove matching frames",
  show: "Keep only matching frames",
  show_from: "Drop the callers above a match",
  prune_from: "Drop the callees below a match",
  tagfocus: "Keep samples by label: thread=worker",
  tagignore: "Drop samples by label",
};

export const FLAGS = {
  fold_runtime: "Charge allocator, lock and runtime internals to their callers",
  noinlines: "Charge inlined functions to their callers",
  relative_percentages: "Take percentages of what the filters leave",
};

/** @type {Record<Aspect, string[]>} Each view says which of these it uses. */
export const ASPECTS = {
  base: ["diff_base", "base", "normalize"],
  range: ["range", "base_range"],
  filters: [
    ...["part", ...Object.keys({ ...FILTERS, ...FLAGS }), "granularity", "showcolumns"],
    ...["tagroot", "tagleaf", "tagshow", "taghide", "mean", "divide_by"],
  ],
  entries: ["drop_negative"],
  breakdown: ["by"],
  trace: ["from", "to", "group", "thread", "depth"],
};

/** @type {Record<string, string[]>} By the label that `part` names. Other parts are kinds of wait. */
const PART_PROFILES = {
  lock: ["mutex", "block"],
  part: ["resident"],
  verdict: ["lost", "kept", "leaks"],
};

/** What means nothing in another trace. */
export const PLACE_IN_TRACE = [...ASPECTS.trace, "window", "slice", "path"];

/**
 * @param {Route} route
 * @param {string[]} names
 */
export function pick(route, names) {
  return Object.fromEntries(names.map((name) => [name, route[name]]));
}

/**
 * The changes that remove values, and with a thread its critical path.
 * @param {Route} route
 * @param {string[]} names
 */
export function without(route, names) {
  const ofPath = ["kind", "sample_index"].filter((name) => route[name] === "path");
  return pick({}, names.includes("thread") ? [...names, "depth", "path", ...ofPath] : names);
}

/**
 * An id is a name, and after "@" which one of that name: a snapshot, a capture or the base.
 * @param {string} id
 */
export function splitId(id) {
  const [name, tag] = id.split(/@(.*)/);
  return { name, tag };
}

/** @param {string | undefined} id */
export function loadedProfile(id) {
  return session.loaded_profiles.find((loaded) => loaded.id === id);
}

/** @param {string} name */
export function profilesNamed(name) {
  return session.loaded_profiles.filter((loaded) => loaded.name === name);
}

/** @param {Route} route */
export function profileId({ profile }) {
  return profile ?? session.live_profiles[0] ?? session.loaded_profiles[0].id;
}

/** @param {Route} route */
export function profileName(route) {
  return splitId(profileId(route)).name;
}

/**
 * The id of what a view shows.
 * @param {"profile" | "trace"} subject
 * @param {Route} route
 */
export function subjectId(subject, route) {
  return subject === "trace" ? (route.trace ?? "trace") : profileId(route);
}

/**
 * The changes that show another profile or trace. The timeline and the views of profiles never
 * have two different traces.
 * @param {Route} route
 * @param {string} id
 * @param {"profile" | "trace"} subject
 */
export function choosing(route, id, subject) {
  if (splitId(id).name !== "trace") return { profile: id };
  const isOther = id !== subjectId("trace", route);
  const isProfile = subject === "profile" || profileName(route) === "trace";
  return {
    trace: id,
    ...(isProfile && { profile: id }),
    ...without(route, isOther ? PLACE_IN_TRACE : []),
  };
}

/**
 * The profile of the history that the range applies to, if any.
 * @param {Route} route
 */
export function rangedProfile(route) {
  const kept = route.range ? session.ranged_profiles : undefined;
  return kept?.find(({ name }) => name === profileName(route));
}

/** @param {Route} route */
export function chosenProfile(route) {
  return rangedProfile(route) ?? loadedProfile(profileId(route));
}

/**
 * The id of the chosen profile's base. A base is a recording or a moment, so it follows the reader
 * to that one's other profiles. A capture is of one profile only.
 * @param {Route} route
 */
export function baseId(route) {
  const id = route.diff_base ?? route.base;
  if (!id || (route.base_range && rangedProfile(route))) return undefined;
  const { name, tag } = splitId(id);
  if (tag === undefined || name === profileName(route)) return id;
  return loadedProfile(`${profileName(route)}@${tag}`)?.id;
}

/** @param {Route} route */
export function hasBase(route) {
  return !!(baseId(route) || (route.base_range && rangedProfile(route)));
}

/**
 * The parts of the address that apply to the chosen profile, as the server takes them.
 * @param {Route} route
 * @returns {Route}
 */
export function selectionOf(route) {
  const name = profileName(route);
  const ofParts = PART_PROFILES[route.part?.split("=")[0] ?? ""] ?? ["block"];
  // Without a history, the server says why a range has no effect.
  const takesRange = !session.has_history || rangedProfile(route);
  return {
    profile: profileId(route),
    ...pick(route, ["sample_index", "unit", ...ASPECTS.filters, ...ASPECTS.entries]),
    ...pick(route, name === "trace" ? ASPECTS.trace : []),
    ...pick(route, takesRange ? ASPECTS.range : []),
    part: ofParts.includes(name) ? route.part : undefined,
    [route.diff_base ? "diff_base" : "base"]: baseId(route),
    normalize: hasBase(route) ? route.normalize : undefined,
  };
}

/**
 * "the end", "5.00 s to 14:03:10", "20260301T140310Z".
 * @param {LoadedProfile} loaded
 */
export function whichOne({ label }) {
  return label ?? "the end";
}

/**
 * Whether the values are what there was at one moment, and no sums over time.
 * @param {Route} route
 */
export function isLevel(route) {
  const type = route.sample_index ?? chosenProfile(route)?.default_type ?? "";
  return (
    type.startsWith("inuse_") ||
    (session.moment_profiles.includes(profileName(route)) && !type.startsWith("alloc_"))
  );
}

/**
 * Why the profile and a base that is no range cannot be read as before and after.
 * @param {Route} route
 * @returns {string[]}
 */
export function baseCautions(route) {
  const [chosen, base] = [chosenProfile(route), loadedProfile(baseId(route))];
  if (!chosen || !base) return [];
  const isRange = chosen === rangedProfile(route);
  const [newLength, baseLength] = [chosen, base].map(({ window_ns: length = 0 }) => length);
  /** @param {number} length */
  const extent = (length) => (length ? `a window of ${duration(length)}` : "all since the start");
  const differ = Math.abs(newLength - baseLength) > newLength / 20;
  if (isRange ? baseLength > 0 || !isLevel(route) : differ) {
    const sides = `the base is ${extent(baseLength)}, and the new side ${isRange ? "a range" : extent(newLength)}`;
    return [
      `The sides are not comparable: ${sides}. Same total, in Compare, compares their shares.`,
    ];
  }
  if (isRange || splitId(base.id).tag === "base") return [];
  /** @param {LoadedProfile} loaded */
  const order = (loaded) =>
    loaded.role === "main" ? Infinity : session.loaded_profiles.indexOf(loaded);
  if (base === chosen) return ["The base is the profile itself."];
  if (order(base) > order(chosen))
    return ["The base is the later of the two, so growth shows as a fall."];
  if (newLength || isLevel(route)) return [];
  return ["Both sides count from the start, so a change is what was added between them."];
}
