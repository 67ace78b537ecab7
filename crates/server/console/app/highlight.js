// Colours comments, strings, numbers and keywords. It knows families of languages, and no grammar.

import { h } from "./dom.js";

const LONGEST = 50_000;
const KEYWORDS = `as async await break case catch class const continue def defer do done elif else enum esac except export
  extends false False fi finally fn for from func function if impl import in interface lambda let loop match mod mut new
  nil None null package private pub public raise return self Self static struct switch then this throw trait true True
  try type use var void where while with yield`;
const QUOTED = String.raw`"(?:\\.|[^"\\\n])*"`;
const ANY_QUOTES = String.raw`${QUOTED}|'(?:\\.|[^'\\\n])*'|\x60[^\x60]*\x60`;
const SLASHES = String.raw`//.*|/\*[^]*?(?:\*/|$)`;

/** Each family's names and extensions, its comments and its strings. */
const FAMILIES = [
  ["rust rs", SLASHES, String.raw`${QUOTED}|'(?:\\.|[^'\\])'`],
  ["c h cpp cc cs go java kotlin kt swift php js jsx mjs javascript ts tsx typescript json jsonc", SLASHES, ANY_QUOTES],
  ["python py ruby rb sh bash zsh shell toml yaml yml", String.raw`(?<!\S)#.*`, ANY_QUOTES],
].map(([names, comment, string]) => ({
  names: names.split(" "),
  pattern: new RegExp(
    String.raw`(${comment})|(${string})|\b(\d\w*(?:\.\d\w*)*)|(?<![-./])\b(${KEYWORDS.split(/\s+/).join("|")})\b(?!-)`,
    "g",
  ),
}));
const INKS = ["comment", "string", "number", "keyword"];

/**
 * @param {string} text
 * @param {string} language Its name, or its files' extension.
 * @returns {(Node | string)[]}
 */
export function highlight(text, language) {
  const family = FAMILIES.find(({ names }) => names.includes(language.toLowerCase()));
  if (!family || text.length > LONGEST) return [text];
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(family.pattern)) {
    parts.push(text.slice(end, match.index), h("span", `ink-${INKS[match.slice(1).findIndex(Boolean)]}`, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}
