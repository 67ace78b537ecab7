//! Publishes the pages to a GitHub wiki, which is a git repository with no folders.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use drover_flow::{Git, Halt, Result};
use drover_shield::Mask;
use pulldown_cmark::{Event, Parser, Tag};

use crate::markdown::{self, Target};
use crate::{FOLDER, FRONT_PAGE, Page, Shelf, Writing, picture, some_of};

/// Says what came of it. The wiki's history keeps what is replaced.
///
/// # Errors
/// There are no pages, one holds a secret, or the wiki cannot be cloned or pushed to.
pub async fn push(root: &Path, remote: Option<String>, keys: Mask) -> Result<String> {
    let writing = Writing::open(root, keys).await?;
    let (findings, Writing { git, shelf: Shelf { mut pages, .. }, sentry, .. }) =
        (writing.findings(), writing);
    if pages.is_empty() {
        return Err(Halt::Broken(format!("{FOLDER}/ has no pages. Run `drover wiki`")));
    }
    // A page that git ignores is private, unless the whole wiki is kept out of the repository.
    let ignored = git.run(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", FOLDER]).await?;
    let is_ignored = |page: &Page| ignored.split('\0').any(|it| it == format!("{FOLDER}/{}", page.path));
    if !pages.iter().all(is_ignored) {
        pages.retain(|page| !is_ignored(page));
    }
    if let Some((page, (_, fault))) =
        pages.iter().find_map(|it| Some((it, sentry.faults(&it.path, &it.text).pop()?)))
    {
        return Err(Halt::Broken(format!("nothing is pushed. In {FOLDER}/{}, {fault}", page.path)));
    }
    let is_stale = |path: &&String| findings.iter().any(|it| it.is_stale && it.page == **path);
    let warning = match &Vec::from_iter(pages.iter().map(|page| &page.path).filter(is_stale))[..] {
        [] => String::new(),
        stale => format!(" These are stale, so run `drover wiki` and push again: {}.", some_of(stale, 20)),
    };
    let origin = git.run(&["config", "--get", "remote.origin.url"]).await.ok();
    let remote =
        remote.or(origin.map(|it| format!("{}.wiki.git", it.trim_end_matches('/').trim_end_matches(".git"))));
    let remote = remote
        .ok_or_else(|| Halt::broken("there is no remote called origin. Give the wiki's with --remote"))?;
    let scratch = tempfile::tempdir().map_err(Halt::broken)?;
    let (wiki, folder) = (Git::new(scratch.path()), scratch.path().to_string_lossy());
    git.run(&["clone", "--quiet", "--", &remote, &folder]).await.map_err(|halt| {
        Halt::Broken(format!(
            "{halt}\nA GitHub wiki exists only once its first page has been saved on the web"
        ))
    })?;
    wiki.run(&["rm", "-rq", "--ignore-unmatch", "."]).await?;

    let (site, commit) = (git.web_address().await, git.commit("HEAD").await?);
    let files = site.map(|site| format!("{site}/blob/{commit}"));
    let write = |name: &str, text: &str| {
        let file = scratch.path().join(format!("{name}.md"));
        fs::write(&file, text).map_err(Halt::at(&file))
    };
    let mut pictures = BTreeSet::new();
    pages
        .iter()
        .try_for_each(|page| write(&name(&page.path), &relink(page, files.as_deref(), &mut pictures)))?;
    for path in &pictures {
        if let Some(bytes) = picture(root, None, path).await {
            let file = scratch.path().join(name(path));
            fs::write(&file, bytes).map_err(Halt::at(&file))?;
        }
    }
    let row = |page: &Page| {
        let depth = page.path.trim_end_matches("/index.md").matches('/').count();
        format!(
            "{}- [{}]({})\n",
            "  ".repeat(depth),
            page.title.replace(['[', ']', '<', '\\'], ""),
            name(&page.path)
        )
    };
    write("_Sidebar", &pages.iter().map(row).collect::<String>())?;

    wiki.run(&["add", "--all", "--force"]).await?;
    if !wiki.is_dirty().await? {
        return Ok(format!("The wiki has these pages already.{warning}"));
    }
    for key in ["user.name", "user.email"] {
        if let Ok(value) = git.run(&["config", "--get", key]).await {
            wiki.run(&["config", "--", key, &value]).await?;
        }
    }
    let gone =
        wiki.run(&["diff", "--cached", "--name-only", "-z", "--no-renames", "--diff-filter=D"]).await?;
    wiki.run(&["commit", "--quiet", "-m", &format!("Describe {commit}")]).await?;
    wiki.run(&["push", "--quiet", "origin", "HEAD"]).await?;
    let mut news = format!("Pushed {} pages.", pages.len());
    if !gone.is_empty() {
        let named = some_of(&Vec::from_iter(gone.split_terminator('\0')), 20);
        news += &format!(" These are now only in the wiki's history: {named}.");
    }
    if files.is_some() && !git.run(&["rev-list", "-1", "HEAD", "--not", "--remotes"]).await?.is_empty() {
        news += " Its links to sources will work once you have pushed this commit.";
    }
    Ok(news + &warning)
}

fn name(path: &str) -> String {
    if path == FRONT_PAGE {
        "Home".into()
    } else {
        path.trim_end_matches(".md").replace('/', "--").replace(' ', "-")
    }
}

/// `files` is where the repository's files are on the web. The wiki's own files that are linked to join `pictures`.
fn relink(page: &Page, files: Option<&str>, pictures: &mut BTreeSet<String>) -> String {
    let parser = Parser::new(&page.text);
    let defined = parser.reference_definitions().iter().map(|(_, it)| (it.span.clone(), it.dest.to_string()));
    let inline = markdown::events(&page.text).filter_map(|(event, range)| match event {
        Event::Start(Tag::Link { dest_url, id, .. } | Tag::Image { dest_url, id, .. }) if id.is_empty() => {
            Some((range, dest_url.into_string()))
        }
        _ => None,
    });
    let mut changes = Vec::new();
    for (range, link) in defined.chain(inline).filter(|(_, link)| !link.starts_with('#')) {
        let (target, anchor) = markdown::resolve(&page.path, &link);
        let new = match (target, files) {
            (Target::Wiki(path), _) if path.ends_with(".md") => name(&path),
            // Such a name could be one of git's own.
            (Target::Wiki(path), _) if path.starts_with('.') => continue,
            (Target::Wiki(path), _) => {
                let flat = name(&path);
                pictures.insert(path);
                flat
            }
            (Target::File(path), Some(files)) => format!("{files}/{path}"),
            _ => continue,
        };
        let new = format!("{}{}{anchor}", new.replace(' ', "%20"), if anchor.is_empty() { "" } else { "#" });
        // An address in angle brackets is its own label, and is left alone.
        let written = &page.text[range.clone()];
        let start =
            written.rfind("](").or(written.find("]:")).and_then(|at| Some(at + written[at..].find(&link)?));
        changes.extend(start.map(|at| (range.start + at, link.len(), new)));
    }
    changes.sort();
    let mut text = page.text.clone();
    for (start, length, new) in changes.into_iter().rev() {
        text.replace_range(start..start + length, &new);
    }
    text
}
