// The frame around the pages: the sidebar, the theme, and which page the address names.

import { fill, h, refresh } from "./dom.js";
import { ago, lastPart, reason } from "./format.js";
import { icon } from "./icons.js";
import { PAGES } from "./pages.js";
import { Roster, dot } from "./roster.js";
import { bar, blank, button, toast } from "./widgets.js";

/** @import { Connection } from "./connection.js" */

const THEMES = ["system", "light", "dark"];

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}

/**
 * @param {Connection} daemon
 * @param {AbortSignal} signal
 */
export function showConsole(daemon, signal) {
  const [main, roster] = [h("main"), new Roster(daemon, signal)];
  fill(document.body, sidebar(daemon, roster, signal), h("div", { class: "scrim", onclick: hideSidebar }), main);
  addEventListener("keydown", ({ key }) => key === "Escape" && hideSidebar(), { signal });
  route(main, { daemon, roster, signal }, () => location.hash);
}

/**
 * @param {Connection} daemon
 * @param {string} session
 * @param {AbortSignal} signal
 */
export function showShared(daemon, session, signal) {
  const [main, own] = [h("main", "alone"), `#/sessions/${session}`];
  fill(document.body, main);
  route(main, { daemon, roster: new Roster(daemon, signal), signal }, () => own);
}

/**
 * @param {HTMLElement} main
 * @param {Omit<import("./pages.js").Visit, "rest" | "query">} shared
 * @param {() => string} address
 */
function route(main, shared, address) {
  let visit = new AbortController();
  const show = async () => {
    visit.abort();
    const { signal } = (visit = new AbortController());
    const [place, search] = address().replace(/^#\/?/, "").split("?");
    const [path, ...rest] = place.split("/");
    const page = PAGES.find((page) => page.path === path);
    document.title = page?.menu ? `${page.menu[0]} · drover` : "drover";
    document.querySelector("dialog")?.close();
    try {
      if (!page) throw new Error("There is no such page.");
      const module = await page.load();
      if (signal.aborted) return;
      fill(main, module.show({ ...shared, signal, rest: rest.join("/"), query: new URLSearchParams(search) }));
      if (matchMedia("(pointer: fine)").matches) main.querySelector("textarea")?.focus();
    } catch (error) {
      fill(main, h("div", "page", bar(), blank("This page cannot be shown", h("p", {}, reason(error)))));
    }
  };
  addEventListener("hashchange", show, { signal: shared.signal });
  shared.signal.addEventListener("abort", () => visit.abort());
  show();
}

/**
 * @param {Connection} daemon
 * @param {Roster} roster
 * @param {AbortSignal} signal
 */
function sidebar(daemon, roster, signal) {
  const { user, role, version } = daemon.welcome;
  const [menu, list] = [
    h("nav", { class: "menu", "aria-label": "Pages" }),
    h("nav", { class: "roster", "aria-label": "Sessions" }),
  ];
  const filter = h("input", {
    type: "search",
    placeholder: "Filter sessions",
    "aria-label": "Filter sessions",
    oninput: draw,
  });

  /** @param {string} href */
  function link(href) {
    const place = location.hash.split("?")[0] || "#/";
    return { href, "aria-current": (place === href || place.startsWith(`${href}/`)) && "page" };
  }

  /** @param {import("#protocol").Listed} session */
  function row(session) {
    const where = lastPart(session.cwd) + (session.user === user ? "" : ` · ${session.user}`);
    return h(
      "a",
      link(`#/sessions/${session.id}`),
      dot(session.activity),
      h("span", "title", session.title || "Untitled"),
      h("time", {}, ago(session.updated_at)),
      h("span", "where", where, session.shared && " · shared"),
    );
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = roster.sessions.filter(({ title, cwd, user }) =>
      words.every((word) => `${title} ${cwd} ${user}`.toLowerCase().includes(word)),
    );
    refresh(
      menu,
      PAGES.map(({ path, menu }) => menu && h("a", link(`#/${path}`), icon(menu[1]), menu[0])),
    );
    refresh(
      list,
      found.map(row),
      roster.isLoaded &&
        !found.length &&
        h("p", "muted", roster.sessions.length ? "None matches." : "No sessions yet."),
      roster.hasMore && button("Show older", () => roster.loadMore(), "quiet"),
    );
  }

  roster.watch(draw, signal);
  addEventListener("hashchange", draw, { signal });
  const onclick = (/** @type {Event} */ { target }) =>
    target instanceof Element && target.closest("a") && hideSidebar();
  return h(
    "aside",
    { class: "sidebar", onclick },
    h(
      "a",
      { class: "brand", href: "#/" },
      h("img", { src: "app/icon.svg", alt: "" }),
      "drover",
      h("small", {}, version),
    ),
    menu,
    filter,
    list,
    h(
      "footer",
      {},
      h("span", "who", user, h("small", {}, role)),
      button("Change the theme", nextTheme, "bare", "theme"),
      button("Sign out", signOut, "bare", "leave"),
    ),
  );
}

function hideSidebar() {
  document.body.classList.remove("drawn");
}

function nextTheme() {
  const theme = THEMES[(THEMES.indexOf(localStorage.getItem("theme") ?? "system") + 1) % THEMES.length];
  localStorage.setItem("theme", theme);
  applyTheme();
  toast(`Theme: ${theme}`);
}

function signOut() {
  localStorage.removeItem("token");
  sessionStorage.clear();
  location.replace("sign-in");
}
