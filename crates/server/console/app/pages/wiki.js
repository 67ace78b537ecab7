// A repository's wiki, as it is on disk or was at a commit, with a search of its pages.

import * as diagram from "../diagram.js";
import { fill, h } from "../dom.js";
import { reason } from "../format.js";
import { draw } from "../markdown.js";
import { bar, blank, chooser, field, form } from "../widgets.js";

/**
 * @typedef {{ path: string, title: string, text: string }} Page
 * @typedef {{ pages: Page[], diagrams: import("../diagram.js").Diagram[],
 *   versions: { commit: string, date: string, subject: string }[] }} Wiki
 * @typedef {(changes: Record<string, string>) => string} Address
 */

const EXCERPT = { before: 30, whole: 110 };
/** A browser tells the others apart by their bytes. In an `img`, an SVG runs and fetches nothing. */
const PICTURE = /^file:\/\/\/drover-wiki\/(.+\.(?:(svg)|png|jpe?g|gif|webp))$/i;

/** @param {import("../pages.js").Visit} visit */
export function show({ daemon, query }) {
  const [tools, body] = [h("div", "tools"), h("div", "wiki")];
  async function load() {
    const known = (await daemon.call("session/list", { limit: 50 })).map(({ cwd }) => cwd);
    const folder = query.get("folder") ?? known[0] ?? "";
    const version = query.get("version") ?? "";
    /** @type {Address} */
    const address = (changes) =>
      `#/wiki?${new URLSearchParams({ ...Object.fromEntries(query), folder, anchor: "", ...changes })}`;
    const place = h("input", { value: folder, list: "folders", required: true });
    const folders = [...new Set(known)].map((value) => h("option", { value }));
    const go = () => (location.hash = `#/wiki?${new URLSearchParams({ folder: place.value })}`);
    const opener = form({}, go, field("Repository", place), h("datalist", { id: "folders" }, folders));
    const source = `console/wiki?${new URLSearchParams({ folder, ...(version && { version }) })}`;
    /** @type {Wiki} */
    const wiki = await daemon.request(source);
    const past = wiki.versions.map(({ commit, date, subject }) => ({ value: commit, label: `${date} ${subject}` }));
    const versions = [{ value: "", label: "As it is now" }, ...past];
    fill(
      tools,
      chooser("Version", versions, version, (version) => address({ version })),
    );
    const page = wiki.pages.find(({ path }) => path === query.get("page")) ?? wiki.pages.at(0);
    if (!page) return void fill(body, h("nav", {}, opener), blank("No wiki here", h("p", {}, "Run drover wiki.")));

    const list = h("ul");
    /** @type {() => unknown} */
    const oninput = () => fill(list, contents(wiki.pages, search.value, page, address));
    const search = h("input", { type: "search", "aria-label": "Search", placeholder: "Search", oninput });
    oninput();
    /** @type {import("../markdown.js").Tree[][]} */
    const [trees] = await daemon.request("console/markdown", [page.text]);
    const own = special(wiki, page, address, (path) => daemon.request(`${source}&picture=${path}`));
    const article = h(
      "article",
      "prose",
      trees.map((tree) => draw(tree, own)),
    );
    fill(body, h("nav", { "aria-label": "Pages" }, opener, search, list), article);
    const slug = (/** @type {string} */ text) => text.toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, "");
    const headings = [...article.querySelectorAll("h2, h3, h4, h5")];
    headings.find((it) => slug(it.textContent).replaceAll(" ", "-") === query.get("anchor"))?.scrollIntoView();
  }
  load().catch((error) => fill(body, blank("The wiki cannot be shown", h("p", {}, reason(error)))));
  return h("div", "page", bar(h("div", "heading", h("h1", {}, "Wiki")), tools), h("div", "scroller", body));
}

/**
 * The pages that have every word of the search, with those that have its first in their title on top.
 * @param {Page[]} pages
 * @param {string} search
 * @param {Page} shown
 * @param {Address} address
 */
function contents(pages, search, shown, address) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const inTitle = (/** @type {Page} */ { title }) => Number(title.toLowerCase().includes(words[0] ?? ""));
  const found = pages.filter(({ text }) => words.every((word) => text.toLowerCase().includes(word)));
  if (!found.length) return [h("li", "muted", "No page has that.")];
  return found
    .toSorted((one, other) => inTitle(other) - inTitle(one))
    .map(({ path, title, text }) => {
      const start = Math.max(0, text.toLowerCase().indexOf(words[0]) - EXCERPT.before);
      const excerpt = words.length > 0 && h("small", {}, text.slice(start, start + EXCERPT.whole));
      const isInner = !words.length && path.replace(/\/index\.md$/, "").includes("/");
      const link = { href: address({ page: path }), "aria-current": path === shown.path && "page" };
      return h("li", isInner ? "inner" : "", h("a", link, title, excerpt));
    });
}

/**
 * Draws diagrams, the wiki's own pictures, and links to its pages.
 * @param {Wiki} wiki
 * @param {Page} page
 * @param {Address} address
 * @param {(path: string) => Promise<string>} load Gives a picture in base64.
 * @returns {import("../markdown.js").Special}
 */
function special({ pages, diagrams }, page, address, load) {
  const base = `file:///drover-wiki/${page.path}`;
  return ([kind, detail, children], inner) => {
    if (kind === "pre" && detail.trim() === "mermaid") {
      const parsed = diagrams.find(({ source }) => source === children.join("").trim());
      return parsed && diagram.draw(parsed);
    }
    if (kind !== "link" || !URL.canParse(detail, base)) return undefined;
    const [url, anchor = ""] = new URL(detail, base).href.split("#");
    const [, picture, svg] = PICTURE.exec(url) ?? [];
    if (picture) {
      const image = h("img", { alt: h("span", {}, inner()).textContent });
      load(picture.replace(/[&+]/g, encodeURIComponent)).then(
        (data) => (image.src = `data:image/${svg ? "svg+xml" : "png"};base64,${data}`),
        (error) => image.replaceWith(h("span", "muted", `${image.alt}: ${reason(error)}`)),
      );
      return image;
    }
    const target = pages.find(({ path }) => encodeURI(`file:///drover-wiki/${path}`) === url);
    return target && h("a", { href: address({ page: target.path, anchor }) }, inner());
  };
}
