//! The checks that a row of data cannot state: those of git's history, and those that compare files.

use std::collections::BTreeSet;

use drover_flow::Git;

use crate::apps::{App, Language};
use crate::criteria::Pattern;
use crate::files::Role;
use crate::score::Repository;

const DAY: i64 = 86_400;
pub(crate) const RECENT: i64 = 30 * DAY;
pub(crate) const FREQUENT: usize = 4;
const FRESH_DAYS: i64 = 180;
/// For each language, what its tools leave behind. One of them must be ignored.
const LITTER: [(Language, &[&str]); 4] = [
    (Language::Rust, &["target/x"]),
    (Language::Python, &["__pycache__/x.pyc"]),
    (Language::JavaScript, &["node_modules/x"]),
    (Language::Java, &["target/x", "build/x"]),
];
static AGENT: Pattern = Pattern::new(
    r"\b(drover|droid|claude (code|opus|sonnet|haiku)|copilot|codex|cursor ?agent|devin-ai|aider)\b|@anthropic\.com",
);
static CONTAINER: Pattern =
    Pattern::new(r#"^[^/\n]*"(image|dockerfile|dockerComposeFile)"\s*:\s*\[?\s*"([^"]+)""#);
static SECRET: Pattern = Pattern::new(r"^(export )?\w*(secret|token|password|key)\w*=\S");

/// The evidence for, or against.
pub(crate) type Finding = Result<String, String>;
pub(crate) type Check = fn(&Repository) -> Finding;

pub(crate) fn named(name: &str) -> Option<Check> {
    Some(match name {
        "agent_commits" => agent_commits,
        "devcontainer_source" => devcontainer_source,
        "fresh_guides" => fresh_guides,
        "ignores" => ignores,
        "no_env_file" => no_env_file,
        "recent_tags" => recent_tags,
        "several_packages" => several_packages,
        _ => return None,
    })
}

/// What git says. A repository with no commit has none of it.
pub(crate) struct History {
    pub(crate) now: i64,
    authors: String,
    guides_changed: Option<i64>,
    tags: Vec<i64>,
    /// Each app's folder that the repository's own rules leave littered, with the litter.
    unignored: Vec<String>,
}

impl History {
    pub(crate) async fn read(git: &Git, apps: &[App]) -> Self {
        let ask = async |args: &[&str]| git.run(args).await.unwrap_or_default();
        let format = "--format=%h %an %(trailers:key=Co-authored-by,separator=%x20)";
        let authors = ask(&["log", "--no-show-signature", "-200", format]).await;
        let guides = [":(icase)README*", ":(icase)CONTRIBUTING*", "AGENTS.md", "CLAUDE.md"];
        let changed =
            ask(&[&["log", "--no-show-signature", "-1", "--format=%ct", "--"], &guides[..]].concat()).await;
        let tags = ask(&["for-each-ref", "--format=%(creatordate:unix)", "refs/tags"]).await;

        // A workspace builds at its root, and so may ignore its litter only there.
        let places = |app: &App| -> Vec<String> {
            let litter = LITTER.iter().filter(|(language, _)| Some(*language) == app.language);
            let folders: Vec<_> = std::path::Path::new(&app.folder).ancestors().collect();
            let each = |name| folders.iter().map(move |it| format!("./{}", it.join(name).display()));
            litter.flat_map(|(_, names)| names.iter()).flat_map(each).collect()
        };
        let all: Vec<_> = apps.iter().flat_map(places).collect();
        let words = ["-c", "core.excludesFile=/dev/null", "check-ignore", "--no-index", "--"].into_iter();
        let ignored = ask(&words.chain(all.iter().map(String::as_str)).collect::<Vec<_>>()).await;
        let littered =
            apps.iter().map(places).filter(|own| !ignored.lines().any(|it| own.iter().any(|p| p == it)));
        let folder = |own: Vec<String>| Some(own.first()?.strip_prefix("./")?.rsplit_once('/')?.0.to_owned());
        Self {
            now: jiff::Timestamp::now().as_second(),
            authors,
            guides_changed: changed.parse().ok(),
            tags: tags.lines().filter_map(|line| line.parse().ok()).collect(),
            unignored: littered.filter_map(folder).collect(),
        }
    }
}

fn agent_commits(repository: &Repository) -> Finding {
    let commit = repository.history.authors.lines().find(|line| AGENT.regex().is_match(line.as_bytes()));
    let id = commit.and_then(|line| line.split(' ').next());
    id.map(|id| format!("an agent is an author of commit {id}"))
        .ok_or("no agent's folder, and no agent among the authors of the last 200 commits".into())
}

fn fresh_guides(Repository { history, .. }: &Repository) -> Finding {
    let changed = history.guides_changed.ok_or("no commit has a README, AGENTS.md or CONTRIBUTING")?;
    let days = (history.now - changed).max(0) / DAY;
    let said = format!("the README, AGENTS.md or CONTRIBUTING was last committed {days} days ago");
    if days <= FRESH_DAYS { Ok(said) } else { Err(said) }
}

fn recent_tags(Repository { history, .. }: &Repository) -> Finding {
    let recent = history.tags.iter().filter(|at| history.now - **at <= RECENT).count();
    let said = format!("git has {recent} tags from the last 30 days");
    if recent >= FREQUENT { Ok(said) } else { Err(said) }
}

fn no_env_file(Repository { files, .. }: &Repository) -> Finding {
    let mut own = files.matching(".env .env.local .env.prod{,uction}").into_iter();
    match own.find(|it| it.role == Role::Product && files.quote(it, &SECRET).is_some()) {
        Some(file) => Err(format!("{} sets a secret, and git does not ignore it", file.path)),
        None => Ok("git has no .env with a secret".into()),
    }
}

fn ignores(repository: &Repository) -> Finding {
    repository.files.named(".gitignore").ok_or("there is no .gitignore")?;
    match &repository.history.unignored[..] {
        [] => no_env_file(repository)
            .map(|also| format!(".gitignore covers each app's build output, and {also}")),
        missed => Err(format!("git does not ignore {}", missed.join(", "))),
    }
}

fn several_packages(Repository { files, .. }: &Repository) -> Finding {
    let manifests = files.all.iter().filter(|it| Language::of_manifest(it).is_some());
    let count = BTreeSet::from_iter(manifests.map(|it| it.folder())).len();
    if count > 1 { Ok(format!("{count} folders have a manifest")) } else { Err(String::new()) }
}

fn devcontainer_source(Repository { files, .. }: &Repository) -> Finding {
    let found = files.matching("/.devcontainer/**/devcontainer.json /.devcontainer.json");
    let file = found.first().ok_or_else(String::new)?;
    let named = CONTAINER.regex().captures(files.read(file));
    let named = named.ok_or_else(|| format!("{} names no image, Dockerfile or Compose file", file.path))?;
    let name = String::from_utf8_lossy(&named[2]);
    if named[1].eq_ignore_ascii_case(b"image") || files.exists(&format!("./{}/{name}", file.folder())) {
        return Ok(format!("{} names {name}, which was not started", file.path));
    }
    Err(format!("{} names {name}, which does not exist", file.path))
}
