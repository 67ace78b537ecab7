//! `ReadWiki`: the wiki of this repository, of one in another folder, or of one at a git URL.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use drover_engine::{Action, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, ToolSpec};
use drover_wiki::{FOLDER, Shelf};
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::runtime::Handle;
use url::Url;

use crate::arguments::{Arguments, Names};
use crate::blocking;
use crate::declaration::{description, spec, string};

const PAGE: Names = &["page", "path"];
const QUERY: Names = &["query"];
const REPO: Names = &["repo", "repository", "url"];
const HITS: usize = 8;
const LONGEST_LINE: usize = 300;
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct ReadWiki;

struct Wish {
    page: Option<String>,
    query: Option<String>,
}

struct Remote(Url, Wish);

impl Tool for ReadWiki {
    fn name(&self) -> &'static str {
        "ReadWiki"
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/read_wiki.md"), style);
        spec(
            self.name(),
            description,
            json!({}),
            json!({"page": string(), "query": string(), "repo": string()}),
        )
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new(self.name(), PAGE, input);
        let wish = Wish { page: arguments.text(PAGE)?, query: arguments.text(QUERY)? };
        let root: PathBuf = match arguments.text(REPO)? {
            None => workspace.root().into(),
            Some(repo) if repo.contains("://") || repo.starts_with("git@") => {
                let url = Url::parse(&repo).ok().filter(crate::web::is_fetchable);
                let url =
                    url.ok_or_else(|| arguments.wrong(REPO, "a folder, or an https URL with no password"))?;
                return Ok(Box::new(Remote(url, wish)));
            }
            Some(_) => arguments.place(REPO, workspace)?,
        };
        blocking::action(vec![Effect::Read { path: root.join(FOLDER) }], move |grant| {
            let may_read = grant.may_read();
            let shelf = Shelf::read(&root, &may_read);
            let page = wish.page.as_ref().and_then(|name| shelf.page(name));
            let changed =
                page.and_then(|page| Handle::current().block_on(shelf.changed(&root, page, &may_read)));
            Ok(wish.answer(&shelf, changed)?)
        })
    }
}

impl Wish {
    /// `changed` names the sources that make the page stale.
    fn answer(&self, shelf: &Shelf, changed: Option<String>) -> Result<Output, String> {
        if shelf.pages.is_empty() {
            return Err(format!("That repository has no {FOLDER}/ to read. Read its code instead."));
        }
        let contents =
            || shelf.pages.iter().map(|page| format!("{}: {}\n", page.path, page.title)).collect::<String>();
        Ok(Output::text(match (&self.page, &self.query) {
            (Some(name), _) => {
                let page = shelf.page(name);
                let page =
                    page.ok_or_else(|| format!("There is no page {name}. There are:\n{}", contents()))?;
                let age = |commit| format!("\n[As of commit {commit:.12}. The code may have changed since.]");
                match changed {
                    Some(names) => format!(
                        "[This page is stale: {names} changed. Check it against the code.]\n{}",
                        page.text
                    ),
                    None => page.text.clone() + &shelf.commit.as_ref().map(age).unwrap_or_default(),
                }
            }
            (None, Some(query)) => {
                let hits = shelf.search(query).into_iter().take(HITS).map(|(page, line)| {
                    format!(
                        "{}: {}\n  {}\n",
                        page.path,
                        page.title,
                        &line[..line.floor_char_boundary(LONGEST_LINE)]
                    )
                });
                Some(hits.collect::<String>()).filter(|it| !it.is_empty()).unwrap_or("Nothing found.".into())
            }
            (None, None) => contents(),
        }))
    }
}

impl Action for Remote {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Fetch { url: self.0.to_string() }]
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        let read = async move {
            let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
            let clone = [
                "clone",
                "-q",
                "--depth=1",
                "--filter=blob:none",
                "--no-checkout",
                "--",
                self.0.as_str(),
                ".",
            ];
            git(scratch.path(), &clone).await?;
            if git(scratch.path(), &["rev-parse", "--verify", &format!("HEAD:{FOLDER}")]).await.is_ok() {
                git(scratch.path(), &["checkout", "-q", "HEAD", "--", FOLDER]).await?;
            }
            self.1.answer(&Shelf::read(scratch.path(), &|_| true), None)
        };
        Box::pin(async move { crate::web::until_cancelled(&grant, read).await })
    }
}

/// Leave was given for one host, so git follows no redirect, and fetches no large file from where the repository says.
async fn git(folder: &Path, args: &[&str]) -> Result<(), String> {
    let mut git = tokio::process::Command::new("git");
    git.args(["-c", "http.followRedirects=false", "-c", "core.hooksPath=/dev/null"])
        .args(args)
        .current_dir(folder);
    git.env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_LFS_SKIP_SMUDGE", "1")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output =
        tokio::time::timeout(PATIENCE, git.output()).await.map_err(|_| "git took over two minutes.")?;
    let output = output.map_err(|error| format!("git did not start: {error}"))?;
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).trim().into())
}
