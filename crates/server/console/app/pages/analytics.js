// What sessions have cost and done, from the reports that docs/analytics.md describes.

import { ranking, timeline } from "../charts.js";
import { fill, h } from "../dom.js";
import { DAY_MS, compact, count, day, dollars, percent, reason } from "../format.js";
import { figure, panel, table } from "../panels.js";
import { bar, blank } from "../widgets.js";

/**
 * @import { Connection } from "../connection.js"
 * @typedef {Record<"billable_tokens" | "input_tokens" | "output_tokens" | "cache_read_tokens" | "cache_write_tokens"
 *   | "cost_usd" | "unpriced_replies", number> & { cache_hit_rate: number | null }} Spending
 * @typedef {Spending & Record<"script_calls" | "script_saved_tokens" | "routed_replies" | "router_saved_usd", number>
 *   & { by_model: (Spending & { model_id: string })[],
 *   cache_breaks: { cause: string, count: number, lost_tokens: number }[] }} Tokens
 * @typedef {{ tool_calls: number, by_tool: { tool: string, invocations: number }[] }} Tools
 * @typedef {Record<"sessions" | "messages" | "user_messages", number>} Activity
 * @typedef {Record<"files_created" | "files_edited" | "git_commits" | "git_prs_created", number>
 *   & { by_language: { language: string, count: number }[] }} Output
 * @typedef {Spending & Activity & Output & { user_id: string, tool_calls: number, primary_model: string | null }} User
 */

/**
 * @template Row
 * @typedef {{ data: (Row & { date: string })[], total: Row, meta: { unreadable_sessions?: number } }} Report
 */

const RANGES = [7, 30, 90];
const RANKED = 8;
const MODELS = 5;
/** @type {Record<string, string>} */
const CAUSES = {
  model: "Another model",
  tools: "Tools changed",
  system: "System prompt changed",
  options: "Options changed",
  compaction: "Compaction",
  rewind: "Rewind",
  repair: "History repaired",
  expired: "Cache expired",
};

/** @param {import("../pages.js").Visit} visit */
export function show({ daemon, query, signal }) {
  const days = RANGES.find((range) => String(range) === query.get("days")) ?? 30;
  const range = (/** @type {number} */ length) =>
    h("a", { href: `#/analytics?days=${length}`, "aria-current": length === days && "true" }, `${length} days`);
  const whose = daemon.welcome.role === "manager" ? "All users" : "Your sessions";
  const heading = h(
    "div",
    "heading",
    h("h1", {}, "Analytics"),
    h("p", "facts", whose, h("span", "minor", "by day in UTC")),
  );
  const body = h("div", "board", h("p", "muted", "Reading the logs…"));
  const load = () =>
    board(daemon, days).then(
      (panels) => fill(body, panels),
      (error) => fill(body, blank("The figures cannot be shown", h("p", {}, reason(error)))),
    );
  daemon.addEventListener("up", load, { signal });
  load();
  return h(
    "div",
    "page",
    bar(heading, h("nav", { class: "segments", "aria-label": "Range" }, RANGES.map(range))),
    h("div", "scroller", body),
  );
}

/**
 * @param {Connection} daemon
 * @param {number} days
 */
async function board(daemon, days) {
  const date = (/** @type {number} */ back) => new Date(Date.now() - back * DAY_MS).toISOString().slice(0, 10);
  const range = { startDate: date(days - 1), endDate: date(0) };
  const get = (/** @type {string} */ kind) => daemon.request(`v1/analytics/${kind}?${new URLSearchParams(range)}`);
  /** @type {[Report<Tokens>, Report<Tools>, Report<Activity>, Report<Output>, User[]]} */
  const [tokens, tools, activity, output, users] = await Promise.all([
    get("tokens"),
    get("tools"),
    get("activity"),
    get("productivity"),
    daemon.welcome.role === "manager" ? allUsers(daemon, range) : [],
  ]);
  if (!activity.total.sessions)
    return [blank(`No sessions in these ${days} days`, h("p", {}, "Figures appear here once a session has run."))];

  const { total } = tokens;
  const labels = tokens.data.map(({ date }) => day(date));
  /** @type {(title: string, chart: Omit<Parameters<typeof timeline>[0], "title" | "labels">) => HTMLElement} */
  const daily = (title, chart) => panel(title, timeline({ title, labels, ...chart }));
  /** @type {<Row>(report: Report<Row>, name: string, pick: (row: Row) => number | null) => import("../charts.js").Series} */
  const series = ({ data }, name, pick) => ({ name, values: data.map(pick) });
  const { files_created, files_edited, git_commits, git_prs_created, by_language } = output.total;
  const breaks = total.cache_breaks.reduce((sum, { count }) => sum + count, 0);
  const unreadable = tokens.meta.unreadable_sessions ?? 0;
  return [
    h(
      "div",
      "figures",
      figure(
        "Cost",
        dollars(total.cost_usd),
        total.unpriced_replies
          ? `and ${compact(total.unpriced_replies)} unpriced`
          : `${dollars(total.cost_usd / activity.total.sessions)} a session`,
      ),
      figure("Tokens", compact(total.billable_tokens), `${compact(total.output_tokens)} output`),
      figure("Cache hit rate", percent(total.cache_hit_rate), count(breaks, "break")),
      figure("Sessions", compact(activity.total.sessions), count(activity.total.user_messages, "prompt")),
      figure("Tool calls", compact(tools.total.tool_calls), `${compact(total.script_calls)} from scripts`),
      figure(
        "Files changed",
        compact(files_created + files_edited),
        `${count(git_commits, "commit")}, ${count(git_prs_created, "PR")}`,
      ),
    ),
    daily("Cost", { series: costByModel(tokens), format: dollars }),
    daily("Tokens", {
      series: [
        series(tokens, "Cache reads", (row) => row.cache_read_tokens),
        series(tokens, "Cache writes", (row) => row.cache_write_tokens),
        series(tokens, "Input", (row) => row.input_tokens),
        series(tokens, "Output", (row) => row.output_tokens),
      ],
      format: compact,
      leastStep: 1,
    }),
    daily("Cache hit rate", {
      series: [series(tokens, "Hit rate", (row) => row.cache_hit_rate)],
      format: percent,
      isRatio: true,
    }),
    ranked(
      "Why the cache broke",
      total.cache_breaks.map(({ cause, count, lost_tokens }) => ({
        name: CAUSES[cause] ?? cause,
        value: count,
        note: `${compact(lost_tokens)} tokens lost`,
      })),
    ),
    daily("Activity", {
      series: [
        series(activity, "Prompts", (row) => row.user_messages),
        series(activity, "Replies", (row) => row.messages - row.user_messages),
      ],
      format: compact,
      leastStep: 1,
    }),
    ranked(
      "Tools",
      tools.total.by_tool.map(({ tool, invocations }) => ({ name: tool, value: invocations })),
    ),
    panel(
      "Estimated savings",
      h(
        "div",
        "savings",
        figure("Scripts", `${compact(total.script_saved_tokens)} tokens`, "of tool results kept out of the context"),
        figure(
          "Router",
          dollars(total.router_saved_usd),
          `on ${compact(total.routed_replies)} routed, against its top model`,
        ),
      ),
    ),
    ranked(
      "Files by language",
      by_language.map(({ language, count }) => ({ name: language, value: count })),
    ),
    table("Models", byCost(total.by_model), [
      ["Model", (row) => row.model_id],
      ["Tokens", (row) => compact(row.billable_tokens)],
      ["Output", (row) => compact(row.output_tokens)],
      ["Hit rate", (row) => percent(row.cache_hit_rate)],
      ["Cost", (row) => dollars(row.cost_usd)],
    ]),
    users.length > 0 &&
      table("Users", byCost(users), [
        ["User", (row) => row.user_id],
        ["Sessions", (row) => compact(row.sessions)],
        ["Prompts", (row) => compact(row.user_messages)],
        ["Tool calls", (row) => compact(row.tool_calls)],
        ["Commits", (row) => compact(row.git_commits)],
        ["Tokens", (row) => compact(row.billable_tokens)],
        ["Cost", (row) => dollars(row.cost_usd)],
      ]),
    unreadable > 0 && h("p", "warn", `Left out: ${count(unreadable, "session")} that cannot be read.`),
  ];
}

/**
 * @param {Connection} daemon
 * @param {Record<string, string>} query
 * @returns {Promise<User[]>}
 */
async function allUsers(daemon, query) {
  const { data, meta } = await daemon.request(`v1/analytics/users?limit=100&${new URLSearchParams(query)}`);
  return meta.next_cursor ? [...data, ...(await allUsers(daemon, { ...query, cursor: meta.next_cursor }))] : data;
}

/** @param {Report<Tokens>} report */
function costByModel({ data, total }) {
  const names = byCost(total.by_model).map(({ model_id }) => model_id);
  const groups = names.slice(0, MODELS).map((name) => ({ name: name.replace(/^.*\//, ""), ids: [name] }));
  if (names.length > MODELS) groups.push({ name: "Others", ids: names.slice(MODELS) });
  return groups.map(({ name, ids }) => ({
    name,
    values: data.map(({ by_model }) =>
      by_model.reduce((sum, row) => sum + (ids.includes(row.model_id) ? row.cost_usd : 0), 0),
    ),
  }));
}

/**
 * @template {Spending} Row
 * @param {Row[]} rows
 */
function byCost(rows) {
  return rows.toSorted((one, other) => other.cost_usd - one.cost_usd);
}

/**
 * @param {string} title
 * @param {Parameters<typeof ranking>[0]} rows Largest first.
 */
function ranked(title, rows) {
  return panel(title, rows.length ? ranking(rows.slice(0, RANKED), compact) : h("p", "none", "None in this range"));
}
