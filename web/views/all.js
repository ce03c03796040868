// The views, in the order of their tabs.

import { callsView } from "./calls.js";
import { compareView } from "./compare.js";
import { flameView } from "./flame.js";
import { graphView } from "./graph.js";
import { heatView } from "./heat.js";
import { locksView } from "./locks.js";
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
 */

/**
 * @typedef {object} ViewKind
 * @property {string} id
 * @property {string} title
 * @property {(session: Session, history: import("../history/store.js").HistoryStore) => View} create
 * @property {"profile" | "trace"} [shows] The part of the address that names its subject.
 * @property {"no range" | "one range"} [takes] Of the history. Others take a range and a base.
 * @property {boolean} [searches]
 * @property {(session: Session) => boolean} [offered]
 */

/** @type {ViewKind[]} */
export const VIEWS = [
  {
    id: "overview",
    title: "Overview",
    create: overviewView,
    takes: "one range",
    offered: (s) => s.has_findings,
  },
  { id: "flame", title: "Flame graph", create: flameView, shows: "profile", searches: true },
  { id: "top", title: "Top", create: topView, shows: "profile", searches: true },
  { id: "calls", title: "Calls", create: callsView, shows: "profile", searches: true },
  { id: "graph", title: "Graph", create: graphView, shows: "profile" },
  { id: "source", title: "Source", create: sourceView, shows: "profile", searches: true },
  { id: "compare", title: "Compare", create: compareView, shows: "profile", searches: true },
  {
    id: "locks",
    title: "Locks",
    create: locksView,
    takes: "one range",
    searches: true,
    offered: (s) => s.has_findings,
  },
  {
    id: "threads",
    title: "Threads",
    create: threadsView,
    takes: "no range",
    searches: true,
    offered: (s) => s.has_threads,
  },
  {
    id: "trace",
    title: "Trace",
    create: traceView,
    takes: "no range",
    shows: "trace",
    offered: (s) => s.has_trace,
  },
  {
    id: "timeline",
    title: "Timeline",
    create: timelineView,
    takes: "no range",
    shows: "trace",
    offered: (s) => s.has_trace,
  },
  { id: "heat", title: "Heat map", create: heatView, offered: (s) => s.has_history },
];
