// The console's pages. A new one is a module in pages/, and a line here.

/**
 * @typedef {object} Visit What a page is given.
 * @property {import("./connection.js").Connection} daemon
 * @property {import("./roster.js").Roster} roster
 * @property {string} rest What follows the page's own path in the address.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborts when the user leaves the page.
 *
 * @typedef {object} Page
 * @property {string} path
 * @property {() => Promise<{ show: (visit: Visit) => HTMLElement }>} load
 * @property {[label: string, icon: import("./icons.js").Icon]} [menu] Its place in the sidebar, if it has one.
 */

/** @type {Page[]} */
export const PAGES = [
  { path: "", menu: ["New session", "plus"], load: () => import("./pages/start.js") },
  { path: "sessions", load: () => import("./pages/session.js") },
  { path: "missions", menu: ["Missions", "flag"], load: () => import("./pages/missions.js") },
  { path: "wiki", menu: ["Wiki", "book"], load: () => import("./pages/wiki.js") },
  { path: "readiness", menu: ["Readiness", "check"], load: () => import("./pages/readiness.js") },
  { path: "analytics", menu: ["Analytics", "chart"], load: () => import("./pages/analytics.js") },
];
