//! Holds a page to the repository: each link, path, symbol and diagram in it.

use std::collections::BTreeMap;

use pulldown_cmark::{Event, LinkType, Tag};

use crate::code::{Code, words};
use crate::diagram::Diagram;
use crate::markdown::{self, Target};
use crate::{FOLDER, survey};

/// With those of the languages, the endings that make a bare name a file's.
const ENDINGS: [&str; 10] = ["md", "json", "toml", "yaml", "yml", "txt", "xml", "lock", "html", "css"];
const ACTIVE: [&str; 7] = ["href", "src", "<script", "<meta", "<style", "<object", "<form"];

/// The wiki's pages, each with its anchors. One that is yet to be written has none.
pub(crate) type Anchors = BTreeMap<String, Vec<String>>;

pub(crate) struct Auditor<'a> {
    pub(crate) code: &'a Code,
    pub(crate) pages: &'a Anchors,
}

impl Auditor<'_> {
    /// Each fault, and where in `text` it is.
    pub(crate) fn faults(&self, page: &str, text: &str) -> Vec<(usize, String)> {
        // An example in a block of code may name what it likes.
        let (mut faults, mut example) = (Vec::new(), 0..0);
        for (event, range) in markdown::events(text) {
            let fault = match event {
                Event::Start(Tag::Link { link_type: LinkType::Email, .. }) => None,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    self.link(page, text, &dest_url)
                }
                Event::Code(span) => self.span(&span).or_else(|| self.phrase(&span)),
                Event::Start(Tag::CodeBlock(_)) => {
                    example = range.clone();
                    None
                }
                Event::Text(prose) if !example.contains(&range.start) => self.prose(&prose),
                // It could hold a link that nothing here reads, or a picture that a reader's browser would fetch.
                Event::Html(tag) | Event::InlineHtml(tag)
                    if ACTIVE.iter().any(|it| tag.to_lowercase().contains(it)) =>
                {
                    Some("links and pictures must be Markdown, and HTML may not run or load anything".into())
                }
                _ => None,
            };
            faults.extend(fault.map(|fault| (range.start, fault)));
        }
        let control = text.find(|c: char| c.is_control() && !c.is_ascii_whitespace());
        faults.extend(control.map(|at| (at, "it has a control character".into())));
        for (start, source) in markdown::mermaid(text) {
            let found = match Diagram::parse(&source) {
                Ok(diagram) => diagram
                    .labels()
                    .flat_map(tokens)
                    .filter(|it| is_code(it))
                    .filter_map(|it| self.span(it))
                    .collect(),
                Err(fault) => vec![fault],
            };
            faults.extend(found.into_iter().map(|fault| (start, format!("in a diagram, {fault}"))));
        }
        faults
    }

    fn link(&self, page: &str, text: &str, link: &str) -> Option<String> {
        let (target, anchor) = markdown::resolve(page, link);
        let why = match target {
            Target::Web => return self.address(link),
            Target::Outside => "leaves the repository".into(),
            Target::Wiki(path) => {
                let own = (path == page).then(|| markdown::anchors(text));
                match own.as_ref().or(self.pages.get(&path)) {
                    None => format!(
                        "leads to {FOLDER}/{path}, which is no page. A source file's link starts with /"
                    ),
                    Some(anchors) if anchor.is_empty() || anchors.iter().any(|it| it == anchor) => {
                        return None;
                    }
                    Some(_) => "names a heading that the page does not have".into(),
                }
            }
            Target::File(path) if !self.code.has(&path) => format!("leads to {path}, which does not exist"),
            Target::File(path) => self.lines(&path, anchor.strip_prefix('L')?)?,
        };
        Some(format!("the link to {link} {why}"))
    }

    /// Nothing is fetched, so an address is believed only if the repository gives it too.
    fn address(&self, link: &str) -> Option<String> {
        let address = link.split('#').next().unwrap_or_default().trim_end_matches('/');
        (!self.code.says(address)).then(|| format!("the repository nowhere gives the address {link}"))
    }

    fn lines(&self, path: &str, numbers: &str) -> Option<String> {
        let count = self.code.files.get(path)?.text.lines().count();
        let mut numbers = numbers.split(['-', 'L']).filter_map(|number| number.parse::<usize>().ok());
        numbers
            .any(|line| line > count)
            .then(|| format!("is past the end of {path}, which has {count} lines"))
    }

    /// Outside backticks, only what can be nothing but an address or a file's path is a claim.
    fn prose(&self, prose: &str) -> Option<String> {
        tokens(prose).find_map(|token| match token {
            _ if token.starts_with("http://") || token.starts_with("https://") => self.address(token),
            _ if token.contains('/') && has_ending(token) && !token.ends_with(".js") => self.span(token),
            _ if token.contains('.') && self.starts_in_a_folder(token) => self.span(token),
            _ => None,
        })
    }

    fn starts_in_a_folder(&self, word: &str) -> bool {
        let first = word.trim_start_matches("./").split_once('/').map(|(first, _)| first);
        is_path(word) && first.is_some_and(|first| self.code.has(first))
    }

    /// In a command, an expression or a signature, each word that is written as a name, a flag or a path is one.
    fn phrase(&self, span: &str) -> Option<String> {
        if !span.contains([' ', '=']) {
            return None;
        }
        let is_claim = |word: &&str| {
            let is_capitalised = word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
            is_code(word) || is_capitalised || word.starts_with("--") || self.starts_in_a_folder(word)
        };
        // What is quoted, or is given after `=` to a flag or a variable, is an example.
        let words = span.split(['"', '\'']).step_by(2).flat_map(tokens).filter_map(|it| it.split('=').next());
        words.filter(is_claim).find_map(|word| self.span(word)).filter(|_| !self.code.says(span))
    }

    fn span(&self, span: &str) -> Option<String> {
        let (name, place) = match span.split_once(':') {
            Some((name, place)) if is_path(name) && !place.starts_with("//") => {
                (name, place.trim_start_matches(':'))
            }
            _ => (span, ""),
        };
        if is_path(name) {
            return self.path(name, place).map(|why| format!("`{span}` {why}"));
        }
        // Of a pattern, the folder must exist.
        let folder = span.split_once('*').and_then(|(start, _)| Some(&start[..=start.rfind('/')?]));
        if let Some(folder) = folder.filter(|it| is_path(it)) {
            return self.path(folder, "").map(|why| format!("`{folder}` {why}"));
        }
        // Of a call or a declaration, only the name is the repository's.
        let name = span.split(['(', '<', '[']).next().unwrap_or_default().trim_end_matches(['!', '?']);
        let name =
            ["fn ", "def ", "func ", "class ", "struct ", "enum ", "trait ", "interface ", "function "]
                .iter()
                .find_map(|keyword| name.strip_prefix(keyword))
                .unwrap_or(name);
        if let Some(flag) = name.strip_prefix("--").and_then(|flag| flag.split([' ', '=']).next()) {
            let is_known = self.code.says(flag) || self.code.has_together(&[&flag.replace('-', "_")]);
            return (!is_known).then(|| format!("the flag `{span}` is nowhere in the repository"));
        }
        let is_symbol = name.chars().all(|c| c.is_alphanumeric() || "_.:#$@-".contains(c))
            && !name.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        let parts: Vec<_> = words(name).filter(|_| is_symbol).collect();
        let is_known = parts.windows(2).all(|pair| self.code.has_together(pair))
            && parts.iter().all(|part| self.code.has_together(&[part]));
        (!is_known).then(|| format!("no file of the repository has the symbol `{name}`"))
    }

    /// A path may be given from any folder. One that is no file may still be a route or an output that the code names.
    fn path(&self, name: &str, place: &str) -> Option<String> {
        // Code builds a path in the user's home piece by piece.
        if name.starts_with('~') {
            let is_known = words(name).all(|word| self.code.has_together(&[word]));
            return (!is_known).then(|| "is nowhere in the repository".into());
        }
        let bare = name.trim_start_matches("./").trim_matches('/');
        let (end, middle) = (format!("/{bare}"), format!("/{bare}/"));
        let found: Vec<_> = match self.code.has(bare) {
            true => self.code.under(bare).collect(),
            false => self
                .code
                .files
                .iter()
                .filter(|(path, _)| path.ends_with(&end) || path.contains(&middle))
                .collect(),
        };
        let Some((first, _)) = found.first() else {
            let is_page =
                bare == FOLDER || self.pages.contains_key(bare.trim_start_matches(&format!("{FOLDER}/")));
            return (!is_page && !self.code.says(bare)).then(|| "does not exist".into());
        };
        if place.starts_with(|c: char| c.is_ascii_digit()) {
            return found.iter().map(|(path, _)| self.lines(path, place)).min().flatten();
        }
        let has_all =
            found.iter().any(|(_, file)| words(place).all(|it| words(&file.text).any(|word| word == it)));
        (!has_all).then(|| format!("names what {first} does not have"))
    }
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(|token| {
        token.trim_start_matches(['(', '"', '`']).trim_end_matches(['.', ',', ';', ':', ')', '"', '`'])
    })
}

fn has_ending(name: &str) -> bool {
    survey::language(name).is_some() || name.rsplit_once('.').is_some_and(|(_, it)| ENDINGS.contains(&it))
}

fn is_path(name: &str) -> bool {
    (has_ending(name) || name.contains('/'))
        && name.contains(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || "/._-@~".contains(c))
}

/// Whether a word among others is written as code is, and not as prose.
fn is_code(word: &str) -> bool {
    let has_hump = word
        .as_bytes()
        .windows(3)
        .any(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase() && it[2].is_ascii_lowercase());
    has_hump && !word.ends_with("Script")
        || word.contains(['_', '('])
        || word.contains("::")
        || (is_path(word) && word.contains('.'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::File;

    #[test]
    fn what_exists_passes_and_what_is_invented_does_not() {
        let files = [
            (
                "src/store/disk.rs",
                "struct DiskStore;\nfn save(dry_run: bool) {}\n// GET /api/items, see https://docs.test/a\n",
            ),
            ("src/net.py", "def connect(): pass\n"),
        ];
        let code = Code::of(files.into_iter().map(|(path, text)| (path.into(), File::of(text.as_bytes()))));
        let pages = Anchors::from([("b/index.md".into(), vec!["the-store".into()])]);
        let faults = |text: &str| {
            Auditor { code: &code, pages: &pages }.faults("a/one.md", &format!("# Top\n\n{text}"))
        };
        for sound in [
            "`src/store/disk.rs`, `disk.rs:3`, `store/`, `./src`, `src/net.py::connect`, `/api/items`, `src/*.rs`",
            "`DiskStore`, `DiskStore::save()`, `disk::DiskStore`, `net.connect(host)`, `fn save`, `--dry-run`, `cargo test`, `404`, `2/3`, `~/.store/items`",
            "[a](../b/index.md#the-store) [b](#top) [c](/src/net.py#L1) [d](../../src/store) <https://docs.test/a#x> and/or Node.js",
            "`disk = DiskStore()`, `run --dry-run=my_way src/net.py <my_file>`, `connect(\"My host\")`, `a/b - 1`, `-v`, `ls -- src`",
            "Either src/store or React/Node.js, i.e./e.g. so.",
            "```sh\ncat made/up.rs\n```",
            "```mermaid\ngraph TD\nA[\"DiskStore in disk.rs\"] -->|read/write| B[The JavaScript user]\n```",
        ] {
            assert_eq!(faults(sound), [], "{sound}");
        }
        for invented in [
            "`src/cache.rs`",
            "`cache.rs`",
            "`~/.cache`",
            "`src/stor`",
            "`src/cache/`",
            "`disk.rs:4`",
            "`src/net.py::save`",
            "See src/cache.rs.",
            "`CacheStore`",
            "`Disk`",
            "`DiskStore::connect`",
            "`load(path)`",
            "`class Cache`",
            "`--force`",
            "`basket = Basket()`",
            "`pub struct Basket`",
            "`shop --nope`",
            "`cat src/nope`",
            "`cat notes.txt`",
            "`CACHE_DIR=x`",
            "`cache-rules.ini`",
            "`src/cache/*.rs`",
            "See docs/nope.txt.",
            "See src/nope.ini.",
            "[a](two.md)",
            "[a](../b/index.md#cache)",
            "[a](#end)",
            "[a](/src/cache.rs)",
            "[a](/src/net.py#L1-L9)",
            "[a](../../../x)",
            "![a](https://elsewhere.test/a.png)",
            "At https://elsewhere.test.",
            "<img SRC=x>",
            "<script>go()</script>",
            "`Basket[int]`",
            "\u{1b}[2J",
            "[a]\n\n[a]: two.md",
            "```mermaid\ngraph TD\nA --> CacheStore\n```",
            "```mermaid\ngraph TD\nA -> B\n```",
        ] {
            assert!(!faults(invented).is_empty(), "{invented}");
        }
    }
}
