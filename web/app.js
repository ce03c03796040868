// The viewer: shows the view that the address names, and says what it is waiting for.

import { HistoryPanel } from "./history/panel.js";
import { ask } from "./lib/api.js";
import { bindKeys, fill, h, notice, refill } from "./lib/dom.js";
import { currentRoute, visit, watchRoute } from "./lib/route.js";
import { toggleTheme } from "./lib/theme.js";
import { Capture } from "./shell/capture.js";
import { helpDialog } from "./shell/help.js";
import { viewAddress } from "./shell/links.js";
import { Toolbar } from "./shell/toolbar.js";
import { VIEWS } from "./views/all.js";

/** @typedef {import("./views/all.js").View} View */
/** @typedef {import("./views/all.js").ViewKind} ViewKind */

/** @param {unknown} error */
function failureNotice(error) {
  return notice(
    "This cannot be shown",
    error instanceof Error ? error.message : String(error),
    "\n\n",
    h("button", { onclick: () => visit(location.search) }, "Try again"),
  );
}

class App {
  /** @type {{kind: ViewKind, view: View} | undefined} */
  shown;
  loading = new AbortController();
  tabs = h("nav", { "aria-label": "Views" });
  stage = h("div", { class: "stage" });
  failure = h("div", { class: "cover", role: "alert", hidden: true });
  help = helpDialog();

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    this.kinds = VIEWS.filter((kind) => kind.offered?.(session) ?? true);
    this.toolbar = new Toolbar(session, () => this.shown?.view.focus?.());
    this.capture = new Capture(session);
    this.history = new HistoryPanel(session);
    const busy = h("div", { class: "busy", role: "status" }, "Loading…");
    this.main = h("main", {}, this.stage, this.failure, busy, this.capture.countdown);
    const { element: curves, overlays } = session.has_history ? this.history : {};
    fill(
      document.body,
      this.header(),
      curves,
      this.toolbar.element,
      this.main,
      this.help,
      overlays,
    );
    this.followKeys();
  }

  header() {
    const { title } = this.session;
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
      "1234567890-="[at],
      () => visit(viewAddress(id)),
    ]);
    bindKeys(document.body, {
      ...Object.fromEntries(tabKeys),
      ...this.toolbar.keys,
      ...(this.session.has_history && this.history.keys),
      "?": () => this.help.showModal(),
      t: toggleTheme,
      r: () => this.capture.again(),
    });
  }

  /** @param {ViewKind} current */
  showTabs(current) {
    const links = this.kinds.map(({ id, title }) => {
      const attributes = { href: viewAddress(id), "aria-current": id === current.id && "page" };
      return h("a", { ...attributes, id: `tab-${id}` }, title);
    });
    refill(this.tabs, links);
    document.title = `${current.title} · ${this.session.title} · Sonde`;
  }

  /** @param {ViewKind} kind */
  mount(kind) {
    if (this.shown?.kind !== kind) {
      this.shown = { kind, view: kind.create(this.session, this.history.store) };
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
    if (same) same.focus();
    else this.shown?.view.focus?.();
  }

  async render() {
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    const route = currentRoute();
    const kind =
      this.kinds.find(({ id }) => id === (route.view ?? (route.profile && "flame"))) ??
      this.kinds[0];
    const focused = this.shown?.kind === kind ? document.activeElement?.id : undefined;
    const view = this.mount(kind);
    this.showTabs(kind);
    this.toolbar.sync(route);
    this.main.ariaBusy = "true";
    try {
      if (this.session.has_history) {
        if (await this.history.prepare(kind, signal)) return;
        this.toolbar.sync(route);
      }
      if (await this.capture.prepare(kind, route, signal)) return;
      const report = await view.update(route, signal);
      this.toolbar.showReport(report);
      this.failure.hidden = true;
    } catch (error) {
      if (signal.aborted) return;
      fill(this.failure, failureNotice(error));
      this.failure.hidden = false;
    }
    this.stage.inert = !this.failure.hidden;
    this.main.ariaBusy = "false";
    this.restoreFocus(focused);
  }
}

fill(document.body, notice("Loading…"));
try {
  const session = await ask("session", {});
  if (location.search === "") history.replaceState(null, "", `?${session.start}`);
  const app = new App(session);
  watchRoute(() => void app.render());
} catch (error) {
  fill(document.body, notice("Sonde cannot start", error instanceof Error && error.message));
}
