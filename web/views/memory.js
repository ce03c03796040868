// Resident memory as one bar whose parts open, over the blocks that are lost and those that are kept.

import { ask } from "../lib/api.js";
import { fill, h, notice, styled, swatch } from "../lib/dom.js";
import { briefName, duration, exactPattern, isCode, percent, quantity } from "../lib/format.js";
import { addressWith, currentRoute, routeFlag } from "../lib/route.js";
import { amount, share, table } from "../lib/table.js";
import { freshAddress } from "../shell/links.js";
import { HeldAnswer } from "./fresh.js";
import { leaksSection } from "./leaks.js";

/** @param {MemoryPart} part */
const colourOf = ({ id }) => `var(--part-${id}, var(--box-plain))`;

/**
 * @param {MemoryMoment} moment
 * @param {MemoryPart} opened
 */
function memoryBar({ parts, resident_bytes: whole }, opened) {
  const pieces = parts.map((part) => {
    const title = `${part.id}: ${quantity(part.bytes, "bytes")}, ${part.about}`;
    const attributes = {
      href: addressWith({ open: part.id }),
      title,
      tabindex: -1,
      "aria-current": part === opened && "true",
    };
    const text = part.bytes > whole / 16 && part.id;
    return styled(h("a", attributes, text), {
      width: percent(part.bytes, whole),
      background: colourOf(part),
    });
  });
  return h(
    "div",
    { class: "memory-bar" },
    pieces.filter((_, at) => parts[at].bytes > 0),
  );
}

/**
 * @param {MemoryMoment} moment
 * @param {MemoryPart} opened
 */
function partsCard({ parts, resident_bytes: whole }, opened) {
  /** @param {MemoryPart} part */
  const link = (part) => [
    h(
      "a",
      {
        href: addressWith({ open: part.id }),
        id: `part-${part.id}`,
        class: part === opened && "chosen",
      },
      swatch(colourOf(part), part.id),
    ),
    h("span", { class: "dim" }, `  ${part.about}`),
  ];
  /** @type {import("../lib/table.js").Column<MemoryPart>[]} */
  const columns = [
    { title: "Resident", kind: "number", cell: (part) => amount(part.bytes, "bytes") },
    { title: "Share", kind: "number", cell: (part) => share(part.bytes, whole) },
    { title: "Part", kind: "name", cell: link },
  ];
  return h(
    "section",
    { class: "card plain parts" },
    h("h2", {}, "Parts"),
    table("Parts", columns, parts),
  );
}

/**
 * @param {MemoryMoment} moment
 * @param {MemoryPart} part
 * @param {string} type The sample type of that moment.
 */
function openedCard({ allocators }, part, type) {
  const source = {
    profile: "resident",
    sample_index: type,
    part: `part=${part.id}`,
    fold_runtime: 1,
  };
  /** @param {MemoryRow} row */
  const link = ({ name, caller }) => [
    isCode(name)
      ? h(
          "a",
          {
            href: freshAddress("flame", { ...source, search: exactPattern(name) }),
            class: "code",
            title: name,
          },
          briefName(name, 50),
        )
      : h("span", { class: "code" }, name),
    caller && h("span", { class: "code dim", title: caller }, ` ← ${briefName(caller, 40)}`),
  ];
  /** @type {import("../lib/table.js").Column<MemoryRow>[]} */
  const columns = [
    { title: "Resident", kind: "number", cell: (row) => amount(row.bytes, "bytes") },
    { title: "Share", kind: "number", cell: (row) => share(row.bytes, part.bytes) },
    { title: "Where", kind: "name", cell: link },
  ];
  const stacks =
    part.bytes > 0 && h("a", { href: freshAddress("flame", source) }, "All its stacks");
  const accounts = part.id === "allocator" ? allocators.filter(({ text }) => text) : [];
  return h(
    "section",
    { class: "card plain opened" },
    h("header", {}, h("h2", {}, part.id), h("p", { class: "dim grow" }, part.about), stacks),
    table(`In ${part.id}`, columns, part.rows),
    part.bytes === 0 && h("p", { class: "more" }, "Nothing of it is resident."),
    accounts.map(({ text }) => h("p", { class: "more" }, text)),
  );
}

/**
 * @param {MemoryMoment} moment
 * @param {boolean} isPeak
 * @param {string | undefined} open
 */
function residentSection(moment, isPeak, open) {
  const largest = moment.parts.reduce((most, part) => (part.bytes > most.bytes ? part : most));
  const opened = moment.parts.find(({ id }) => id === open) ?? largest;
  const when = [
    moment.processes > 1 && ` in ${moment.processes} processes`,
    isPeak && ", at its peak",
    moment.at_ns > 0 && `, ${duration(moment.at_ns)} from the start`,
  ];
  return [
    h("h2", { class: "headline" }, amount(moment.resident_bytes, "bytes"), " resident", when),
    memoryBar(moment, opened),
    h(
      "div",
      { class: "cards" },
      partsCard(moment, opened),
      openedCard(moment, opened, isPeak ? "peak_space" : "resident_space"),
    ),
    ...moment.notes.map((text) => h("p", { class: "dim" }, text)),
  ];
}

/** @returns {import("./all.js").View} */
export function memoryView() {
  const element = h("div", { class: "page" });
  const peak = routeFlag("peak", "At the peak");
  /** @type {HeldAnswer<Answers["memory"]>} */
  const held = new HeldAnswer();
  return {
    element,
    tools: [peak.element, held.element],
    focus: () => element.querySelector("table")?.focus({ preventScroll: true }),
    reveal: () => document.getElementById(`leaks-${currentRoute().open}`)?.scrollIntoView(),
    async update(route, signal) {
      const [{ memory, problem }, leaks] = await Promise.all([
        held.get([], () => ask("memory", {}, signal)),
        leaksSection(route, signal),
      ]);
      const moment = (peak.sync() && memory?.peak) || memory;
      peak.element.hidden = !memory?.peak;
      fill(
        element,
        moment
          ? residentSection(moment, moment !== memory, route.open)
          : notice("No table of resident memory", problem),
        leaks,
      );
      return undefined;
    },
  };
}
