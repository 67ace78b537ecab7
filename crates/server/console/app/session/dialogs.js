// What a session's top bar opens: its changes to files, its name, and its read-only links.

import { drawDiff, parse, tally } from "../diff.js";
import { fill, h } from "../dom.js";
import { count, visible } from "../format.js";
import { button, copier, dialog, field, form } from "../widgets.js";

/** @import { Follower } from "./follower.js" */

const OPEN_AT_FIRST = 20;

/** @param {Follower} session */
export async function showChanges(session) {
  const report = await session.send({ query: { changes: { turn: 1 } } });
  const files = report && "changes" in report ? report.changes.files : [];
  const drawn = files.map(({ path, diff }, at) => {
    const rows = parse(diff);
    const summary = h("summary", {}, h("code", {}, visible(path)), tally(rows));
    const own = h("details", { class: "changed", open: at < OPEN_AT_FIRST }, summary);
    own.addEventListener("toggle", () => rows.length && own.append(drawDiff(rows, path)), { once: true });
    return own;
  });
  const lead = files.length
    ? `${count(files.length, "path")} changed since the first prompt.`
    : "The session has changed no files.";
  dialog("Changes", h("p", "muted", lead), drawn).classList.toggle("broad", files.length > 0);
}

/** @param {Follower} session */
export function rename(session) {
  const input = h("input", { required: true, value: session.conversation.title });
  const submit = async () => {
    await session.send({ rename: { title: input.value.trim() } });
    own.close();
  };
  const own = dialog(
    "Rename the session",
    form("stack", submit, field("Name", input), h("button", "button primary", "Save")),
  );
  input.focus();
  input.select();
}

/**
 * @param {Pick<import("../pages.js").Visit, "daemon" | "roster">} visit
 * @param {string} session
 */
export function share({ daemon, roster }, session) {
  const body = h("div", "stack");
  const revoke = async () => {
    await daemon.call("session/unshare", { session });
    offer("Every link to this session is revoked.", false);
    roster.load();
  };
  const create = async () => {
    const link = `${location.origin}${location.pathname}?token=${await daemon.call("session/share", { session })}`;
    const input = h("input", { readonly: true, value: link, "aria-label": "Link" });
    input.addEventListener("focus", () => input.select());
    const isLocal = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);
    const reach = isLocal ? " Its address works only on this machine." : "";
    fill(
      body,
      h("div", "words", input, copier(link, "primary")),
      h("p", "muted", `The link is not shown again.${reach}`),
      h("div", "choices", button("Revoke all links", revoke, "danger")),
    );
    input.focus();
    roster.load();
  };
  /** @type {(news: string, mayRevoke: boolean) => void} */
  const offer = (news, mayRevoke) =>
    fill(
      body,
      news && h("p", { role: "status" }, news),
      h(
        "div",
        "choices",
        button("Create a link", create, "primary"),
        mayRevoke && button("Revoke all links", revoke, "danger"),
      ),
    );
  const shared = roster.sessions.find(({ id }) => id === session)?.shared;
  offer(shared ? "This session is shared." : "", shared !== false);
  const terms =
    "Whoever has the link can read this session as it goes on, with the code in it, and can change nothing. Your stored secrets, and whatever looks like a secret, are masked.";
  dialog("Share a read-only link", h("p", "muted", terms), body);
}
