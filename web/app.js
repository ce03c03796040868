// The viewer: shows the view that the address names, and says what it is waiting for.

import { HistoryPanel } from "./history/panel.js";
import { ask, messageOf, takeStaleness } from "./lib/api.js";
import { bindKeys, fill, forwardKeys, h, notice, refill } from "./lib/dom.js";
import { setShownUnit } from "./lib/format.js";
import { currentRoute, visit, watchRoute } from "./lib/route.js";
import { session } from "./lib/session.js";
import { toggleTheme } from "./lib/theme.js";
import { Capture } from "./shell/capture.js";
import { cancelledNotice, failureNotice, lastPicture } from "./shell/failure.js";
import { helpDialog } from "./shell/help.js";
import { viewAddress } from "./shell/links.js";
import { ScrollMemory } from "./shell/scroll.js";
import { Toolbar } from "./shell/toolbar.js";
import { VIEWS } from "./views/all.js";

/** @typedef {import("./views/all.js").View} View */
/** @typedef {import("./views/all.js").ViewKind} ViewKind */

class App {
  /** @type {{kind: ViewKind, view: View} | undefined} */
  shown;
  /** @type {string | undefined} The last address that was shown whole. */
  lastAddress;
  loading = new AbortController();
  tabs = h("nav", { "aria-label": "Views" });
  stage = h("div", { class: "stage" });
  cover = h("div", { class: "cover", hidden: true });
  waited = h("span");
  help = helpDialog();
  kinds = VIEWS.filter((kind) => kind.offered?.() ?? true);
  toolbar = new Toolbar(() => this.shown?.view.focus?.());
  capture = new Capture();
  history = new HistoryPanel();
  scroll = new ScrollMemory(this.stage);

  constructor() {
    const cancel = h("button", { onclick: () => this.cancel() }, "Cancel");
    const busy = h("div", { class: "busy", role: "status" }, "Loading…", this.waited, cancel);
    this.main = h("main", {}, this.stage, this.cover, busy);
    const { element: curves, overlays } = session.has_history ? this.history : {};
    const bars = [this.header(), this.capture.status, curves, this.toolbar.element];
    fill(document.body, bars, this.main, this.help, overlays);
    this.followKeys();
  }

  header() {
    const { title } = session;
    return h(
      "header",
      { class: "bar" },
      h("h1", {}, h("img", { src: "icon.svg", alt: "" }), "Sonde"),
      this.tabs,
      h("span", { class: "source grow", title }, title),
      this.capture.controls,
      h("button", { onclick: toggleTheme, title: "Light or dark (t)", "aria-label": "Theme" }, "◐"),
      h("button", { onclick: () => this.help.showModal(), title: "Keys (?)" }, "?"),
    );
  }

  followKeys() {
    const tabKeys = this.kinds.map(({ id }, at) => [
      id === "memory" ? "m" : "1234567890-="[at],
      () => visit(viewAddress(id)),
    ]);
    bindKeys(document.body, {
      ...Object.fromEntries(tabKeys),
      ...this.toolbar.keys,
      ...(session.has_history && this.history.keys),
      "?": () => this.help.showModal(),
      t: toggleTheme,
      r: () => this.capture.again(),
    });
    forwardKeys(() => this.shown?.view.focus?.());
  }

  /** @param {ViewKind} current */
  showTabs(current) {
    const links = this.kinds.map(({ id, title }) => {
      const attributes = { href: viewAddress(id), "aria-current": id === current.id && "page" };
      return h("a", { ...attributes, id: `tab-${id}` }, title);
    });
    refill(this.tabs, links);
    document.title = `${current.title} · ${session.title} · Sonde`;
  }

  /** @param {ViewKind} kind */
  mount(kind) {
    if (this.shown?.kind !== kind) {
      this.shown = { kind, view: kind.create(this.history.store) };
      fill(this.stage, this.shown.view.element);
      this.toolbar.adopt(kind, this.shown.view);
    }
    return this.shown.view;
  }

  /** A view redraws its links, so the focus is found again by id.
   * @param {string | undefined} id */
  restoreFocus(id) {
    if (document.activeElement !== document.body) return;
    const same = id && document.getElementById(id);
    if (same) same.focus({ preventScroll: true });
    else this.shown?.view.focus?.();
  }

  /** @param {HTMLElement} [cover] In place of the view. */
  finish(cover) {
    fill(this.cover, cover);
    this.cover.hidden = !cover;
    this.stage.inert = !!cover;
    this.main.ariaBusy = "false";
  }

  /** Gives up what is being loaded, and returns to what was on screen. */
  cancel() {
    this.loading.abort();
    const { lastAddress, shown } = this;
    this.lastAddress = undefined;
    if (lastAddress && lastAddress !== location.search) visit(lastAddress, { replace: true });
    else if (shown) this.finish(cancelledNotice(shown.kind));
  }

  /**
   * @param {ViewKind} kind
   * @param {unknown} error
   */
  fail(kind, error) {
    const { id, picture, warnings = [] } = this.capture.latest ?? {};
    const isLast = picture && kind.shows === "profile" && id === currentRoute().profile;
    this.toolbar.showWarnings([]);
    if (error instanceof DOMException && error.name === "AbortError") this.cancel();
    else this.finish(isLast ? lastPicture(picture, warnings) : failureNotice(kind, error));
  }

  /**
   * @param {ViewKind} kind
   * @param {View} view
   * @param {AbortSignal} signal
   */
  async load(kind, view, signal) {
    const route = currentRoute();
    if (session.has_history && (await this.history.prepare(kind, signal))) return;
    this.toolbar.sync(kind, route);
    if (await this.capture.prepare(kind, route)) return;
    takeStaleness();
    const { warnings = [] } = (await view.update(route, signal)) ?? {};
    signal.throwIfAborted();
    const stale = takeStaleness();
    this.toolbar.showWarnings(
      stale ? [`This is what was seen earlier. ${stale}`, ...warnings] : warnings,
    );
    this.lastAddress = location.search;
    this.finish();
    this.scroll.arrive(view.reveal);
  }

  async render() {
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    const route = currentRoute();
    const kind =
      this.kinds.find(({ id }) => id === (route.view ?? (route.profile && "flame"))) ??
      this.kinds[0];
    const focused = this.shown?.kind === kind ? document.activeElement?.id : undefined;
    this.scroll.leave();
    setShownUnit(route.unit);
    const view = this.mount(kind);
    this.showTabs(kind);
    this.toolbar.sync(kind, route);
    this.main.ariaBusy = "true";
    let seconds = 0;
    fill(this.waited);
    const timer = setInterval(() => signal.aborted || fill(this.waited, `${++seconds} s`), 1000);
    await this.load(kind, view, signal).catch((error) => signal.aborted || this.fail(kind, error));
    clearInterval(timer);
    if (signal.aborted) return;
    this.restoreFocus(focused);
    if (this.history.store.data) this.history.store.findEpisodes();
  }
}

fill(document.body, notice("Loading…"));
try {
  Object.assign(session, await ask("session", {}));
  if (location.search === "") history.replaceState(null, "", `?${session.start}`);
  const app = new App();
  watchRoute(() => void app.render());
} catch (error) {
  fill(document.body, notice("Sonde cannot start", messageOf(error)));
}
