// The states that a thread's time is split into, in the server's order.

import { h, styled, swatch } from "../lib/dom.js";
import { duration, percent } from "../lib/format.js";

/** @type {{key: keyof StateTimes, title: string, colour: string}[]} */
export const STATES = [
  { key: "exec_ns", title: "Running", colour: "state-exec" },
  { key: "sched_wait_ns", title: "Runnable", colour: "state-sched" },
  { key: "io_ns", title: "I/O", colour: "state-io" },
  { key: "block_ns", title: "Sync", colour: "state-block" },
  { key: "sleep_ns", title: "Sleep", colour: "state-sleep" },
  { key: "syscall_ns", title: "Syscall", colour: "state-syscall" },
  { key: "unknown_ns", title: "Unknown", colour: "state-unknown" },
];

export function stateLegend() {
  const swatches = STATES.map(({ title, colour }) => swatch(`var(--${colour})`, title));
  return h("span", { class: "legend states" }, swatches);
}

/**
 * @param {StateTimes} times
 * @param {number} fullWidth The time that fills the cell.
 */
export function stateBar(times, fullWidth) {
  const parts = STATES.filter(({ key }) => times[key] > 0).map(({ key, title, colour }) => {
    const text = `${title}: ${duration(times[key])} (${percent(times[key], times.total_ns)})`;
    const style = { width: percent(times[key], fullWidth), background: `var(--${colour})` };
    return styled(h("i", { title: text }), style);
  });
  return h("span", { class: "state-bar" }, parts);
}

/** @param {{id: number, name: string}} thread */
export function threadTitle({ id, name }) {
  return `${name} #${id}`.trim();
}
