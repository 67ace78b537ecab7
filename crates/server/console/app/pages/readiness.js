// How ready each repository is for agents, from the reports that docs/readiness.md describes.

import { ranking, timeline } from "../charts.js";
import { fill, h } from "../dom.js";
import { count, day, percent, reason } from "../format.js";
import { figure, panel } from "../panels.js";
import { bar, blank, chooser } from "../widgets.js";

/**
 * @typedef {{ numerator: number | null, denominator: number, rationale: string }} Score
 * @typedef {{ createdAt: number, repoUrl: string, level: number, commitHash?: string, hasLocalChanges: boolean,
 *   apps: Record<string, { description: string }>, report: Record<string, Score> }} Report
 * @typedef {{ id: string, pillar: string, level: number, wants: string }} Criterion
 */

const LEVELS = ["Functional", "Documented", "Standardized", "Optimized", "Autonomous"];
const CHARTED = 40;

/** @param {import("../pages.js").Visit} visit */
export function show({ daemon, query }) {
  const [tools, body] = [h("div", "tools"), h("div", "board readiness")];
  /** @type {(query: Record<string, string>) => Promise<Report[]>} */
  const list = async (query) =>
    (await daemon.request(`organization/agent-readiness-reports?${new URLSearchParams(query)}`)).reports;
  async function load() {
    const [latest, criteria] = await Promise.all([list({ limit: "100" }), daemon.request("console/criteria")]);
    const repoId = query.get("repo") ?? latest[0]?.repoUrl;
    const reports = repoId ? await list({ repoId, limit: String(CHARTED) }) : [];
    if (!reports.length) return blank("No reports yet", h("p", {}, "Run drover readiness in a repository."));
    const urls = [...new Set([repoId, ...latest.map(({ repoUrl }) => repoUrl)])];
    const choices = urls.map((url) => ({ value: url, label: url.split("/").slice(-2).join("/") }));
    fill(
      tools,
      chooser("Repository", choices, repoId, (repo) => `#/readiness?${new URLSearchParams({ repo })}`),
    );
    return board(reports, criteria);
  }
  load().then(
    (panels) => fill(body, panels),
    (error) => fill(body, blank("The reports cannot be shown", h("p", {}, reason(error)))),
  );
  return h("div", "page", bar(h("div", "heading", h("h1", {}, "Readiness")), tools), h("div", "scroller", body));
}

/**
 * The share of these criteria that pass, of those that were scored.
 * @param {Report} report
 * @param {Criterion[]} criteria
 */
function share({ report }, criteria) {
  const scores = criteria.flatMap(({ id }) => report[id] ?? []);
  const shares = scores.flatMap(({ numerator, denominator }) => (numerator === null ? [] : numerator / denominator));
  return shares.length ? shares.reduce((sum, one) => sum + one) / shares.length : null;
}

/**
 * @param {Report[]} reports Newest first.
 * @param {Criterion[]} criteria
 */
function board(reports, criteria) {
  const [[now], past] = [reports, reports.toReversed()];
  const ofLevel = (/** @type {number} */ at) => criteria.filter(({ level }) => level === at + 1);
  const pillars = [...new Set(criteria.map(({ pillar }) => pillar))];
  const ofPillar = (/** @type {string} */ name) => criteria.filter(({ pillar }) => pillar === name);
  const commit = `${now.commitHash?.slice(0, 8) ?? "No commit"}${now.hasLocalChanges ? ", with changes" : ""}`;
  const title = "Criteria passed, by report";
  return [
    h(
      "div",
      "figures",
      figure("Level", `${now.level} of 5`, `${commit}, ${count(Object.keys(now.apps).length, "app")}`),
      LEVELS.map((name, at) => figure(name, percent(share(now, ofLevel(at))), `of level ${at + 1}`)),
    ),
    panel(
      title,
      timeline({
        title,
        labels: past.map(({ createdAt }) => day(new Date(createdAt).toISOString().slice(0, 10))),
        series: [{ name: "Passed", values: past.map((report) => share(report, criteria)) }],
        format: percent,
        isRatio: true,
      }),
    ),
    panel(
      "Pillars",
      ranking(
        pillars.map((name) => ({ name, value: share(now, ofPillar(name)) ?? 0 })),
        percent,
      ),
    ),
    ...LEVELS.map((name, at) => {
      const rows = ofLevel(at).map((criterion) => row(criterion, now.report[criterion.id]));
      return panel(`Level ${at + 1}, ${name}`, h("ul", "criteria", rows));
    }),
  ];
}

/**
 * @param {Criterion} criterion
 * @param {Score | undefined} score
 */
function row({ id, wants }, score) {
  if (!score) return undefined;
  const { numerator, denominator, rationale } = score;
  const state = numerator === null ? "open" : numerator === denominator ? "passed" : "failed";
  const mark = numerator === null ? "–" : `${numerator}/${denominator}`;
  return h("li", state, h("b", {}, mark), h("span", { title: wants }, id), h("small", {}, rationale));
}
