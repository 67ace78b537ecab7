// Finds the token, connects, and shows the console, a shared session, or why neither can be shown.

import { Connection } from "./connection.js";
import { fill, h } from "./dom.js";
import { parseWith } from "./markdown.js";
import { applyTheme, showConsole, showShared } from "./shell.js";
import { blank } from "./widgets.js";

const TOKEN = /^drv_[\w-]+$/;
const given = new URLSearchParams(location.search).get("token");
const token = given ?? localStorage.getItem("token") ?? "";

applyTheme();
if (TOKEN.test(token)) connect();
else location.replace("sign-in");

function connect() {
  const daemon = new Connection(token);
  parseWith(daemon);
  const banner = h("div", { class: "offline", role: "status" }, "Reconnecting to the daemon…");
  const life = new AbortController();
  daemon.addEventListener("down", () => document.body.append(banner));
  daemon.addEventListener("up", () => banner.remove());
  daemon.addEventListener("up", () => enter(daemon, life.signal), { once: true });
  daemon.addEventListener("refused", () => {
    life.abort();
    if (localStorage.getItem("token") === token) localStorage.removeItem("token");
    if (daemon.welcome.session) fill(document.body, blank("This session is no longer shared"));
    else location.replace("sign-in");
  });
}

/**
 * @param {Connection} daemon
 * @param {AbortSignal} signal
 */
function enter(daemon, signal) {
  // A guest's token stays in the address, so that it never takes the place of the user's own.
  if (daemon.welcome.session) return showShared(daemon, daemon.welcome.session, signal);
  localStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.hash);
  showConsole(daemon, signal);
}
