// The views, in the order of their tabs.

import { session } from "../lib/session.js";
import { loadedProfile } from "../shell/state.js";
import { callsView } from "./calls.js";
import { compareView } from "./compare.js";
import { flameView } from "./flame.js";
import { graphView } from "./graph.js";
import { heatView } from "./heat.js";
import { locksView } from "./locks.js";
import { memoryView } from "./memory.js";
import { overviewView } from "./overview.js";
import { sourceView } from "./source.js";
import { threadsView } from "./threads.js";
import { timelineView } from "./timeline.js";
import { topView } from "./top.js";
import { traceView } from "./trace.js";

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {HTMLElement[]} [tools] For the toolbar.
 * @property {(route: import("../lib/route.js").Route, signal: AbortSignal) =>
 *   Promise<{warnings: string[]} | undefined>} update Shows what the address asks for.
 * @property {() => void} [focus]
 * @property {() => void} [reveal] Scrolls to what matters most, when there are new rows.
 */

/**
 * @typedef {object} ViewKind
 * @property {string} id
 * @property {string} title
 * @property {(history: import("../history/store.js").HistoryStore) => View} create
 * @property {"profile" | "trace"} [shows] The part of the address that names its subject.
 * @property {import("../shell/state.js").Aspect[]} uses The page says when it leaves another out.
 * @property {string} [searches] The part of the address that its search box fills.
 * @property {() => boolean} [offered]
 */

/** @type {(...more: ViewKind["uses"]) => Pick<ViewKind, "shows" | "searches" | "uses">} */
const ofProfile = (...more) => ({
  shows: "profile",
  searches: "search",
  uses: ["filters", "base", "range", "trace", ...more],
});
const hasFindings = () => session.has_findings;
const hasMemory = () =>
  ["resident", "lost"].some((name) => session.live_profiles.includes(name) || loadedProfile(name));
const hasTrace = () => session.has_trace;

/** @type {ViewKind[]} */
export const VIEWS = [
  {
    id: "overview",
    title: "Overview",
    create: overviewView,
    uses: ["range"],
    offered: hasFindings,
  },
  { id: "flame", title: "Flame graph", create: flameView, ...ofProfile("breakdown") },
  { id: "top", title: "Top", create: topView, ...ofProfile("entries") },
  { id: "calls", title: "Calls", create: callsView, ...ofProfile("entries") },
  { id: "graph", title: "Graph", create: graphView, ...ofProfile("entries") },
  { id: "source", title: "Source", create: sourceView, ...ofProfile() },
  { id: "compare", title: "Compare", create: compareView, ...ofProfile("breakdown") },
  {
    id: "locks",
    title: "Locks",
    create: locksView,
    uses: ["range"],
    searches: "search",
    offered: hasFindings,
  },
  {
    id: "threads",
    title: "Threads",
    create: threadsView,
    uses: [],
    searches: "search",
    offered: () => session.has_threads,
  },
  { id: "trace", title: "Trace", create: traceView, uses: [], shows: "trace", offered: hasTrace },
  {
    id: "timeline",
    title: "Timeline",
    create: timelineView,
    uses: ["trace", "filters", "breakdown"],
    shows: "trace",
    searches: "lanes",
    offered: hasTrace,
  },
  {
    id: "heat",
    title: "Heat map",
    create: heatView,
    uses: ["filters", "base", "range"],
    offered: () => session.has_history,
  },
  { id: "memory", title: "Memory", create: memoryView, uses: [], offered: hasMemory },
];
