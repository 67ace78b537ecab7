//! Keeps the marketplaces and plugins on this machine.
//!
//! What is fetched goes into a new folder, and counts only once the ledger names it. So a failure or a kill at any
//! point leaves things as they were.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_config::hooks::Hooks;
use drover_config::plugins::{self, Catalogue, Fetched, Ledger, Location, Offer, Plugin};
use drover_config::{Extensions, Settings, Withheld, edit};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::fetch;
use crate::args::PlaceFlags;
use crate::exit::Failure;
use crate::place;

const COPIES: &str = "copies";
/// How long a copy that has been replaced stays, for the sessions that are still running from it.
const GRACE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Is shown a plugin's id and what it would run, and fails to stop the install.
pub(crate) type Consent<'a> = &'a mut dyn FnMut(&str, &[String]) -> Result<(), Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scope {
    User,
    Project,
    Local,
}

/// No other drover changes the ledger while this lives.
pub(crate) struct Shop<'a> {
    pub(super) ledger: Ledger,
    settings: &'a Settings,
    home: PathBuf,
    folder: PathBuf,
    _turn: File,
}

/// A row of `plugin list`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Item {
    pub(crate) id: String,
    name: String,
    pub(crate) description: String,
    version: Option<String>,
    commit: Option<String>,
    enabled: bool,
    /// Absent unless it is on this machine.
    pub(crate) path: Option<String>,
}

impl Item {
    pub(crate) fn standing(&self) -> String {
        let state = match (self.enabled, &self.path) {
            (true, Some(_)) => "on",
            (false, Some(_)) => "off here",
            (_, None) => "not installed",
        };
        [Some(state), self.version.as_deref(), self.commit.as_deref().map(short)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl<'a> Shop<'a> {
    pub(crate) fn open(settings: &'a Settings) -> Result<Self, Failure> {
        let home = place::home()?;
        let folder = Ledger::folder(&home);
        let turn = fs::create_dir_all(folder.join(COPIES)).and_then(|()| File::open(&folder));
        let turn =
            turn.and_then(|turn| turn.lock().map(|()| turn)).map_err(cannot("open", folder.display()))?;
        Ok(Self { ledger: Ledger::read(&home).map_err(Failure::usage)?, settings, home, folder, _turn: turn })
    }

    /// `name` is what the settings or the ledger call it, if they know it.
    pub(crate) fn add(&mut self, source: Location, name: Option<&str>) -> Result<String, Failure> {
        source.permitted(self.settings.layers()).map_err(Failure::usage)?;
        let (root, commit, copy) = self.fetch(&source, Path::new("/")).map_err(cannot("fetch", &source))?;
        let Catalogue { name: own, offers } = Catalogue::read(&root).map_err(cannot("use", &source))?;
        let name = name.unwrap_or(&own);
        let known = self.ledger.marketplaces.get(name);
        if let Some(known) = known.filter(|known| known.source != source) {
            return Err(Failure::usage(format!(
                "a marketplace named {name} comes from {} already. To replace it, run `drover plugin marketplace remove {name}` first",
                known.source
            )));
        }
        let verb = if known.is_some() { "Updated" } else { "Added" };
        let news = format!("{verb} {name}{}, which has {} plugin(s).", at(commit.as_deref()), offers.len());
        let folder = root.strip_prefix(&self.folder).unwrap_or(&root).into();
        let old = self
            .ledger
            .marketplaces
            .insert(name.into(), Fetched { folder, source, commit, settings: BTreeSet::new() });
        self.save(copy, old, Duration::ZERO).map(|()| news)
    }

    pub(super) fn refresh(&mut self, name: &str) -> Result<String, Failure> {
        self.add(self.marketplace(name)?.source.clone(), Some(name))
    }

    pub(super) fn forget(&mut self, name: &str) -> Result<String, Failure> {
        self.marketplace(name)?;
        let old = self.ledger.marketplaces.remove(name);
        self.save(None, old, Duration::ZERO).map(|()| format!("Removed {name}. Its installed plugins stay."))
    }

    pub(super) fn catalogue(&self, name: &str) -> Result<Catalogue, Failure> {
        Catalogue::read(&self.folder.join(&self.marketplace(name)?.folder)).map_err(cannot("use", name))
    }

    pub(crate) fn install(
        &mut self,
        wanted: &str,
        scope: Scope,
        consent: Consent,
    ) -> Result<String, Failure> {
        if let Some((_, market)) =
            wanted.split_once('@').filter(|(_, market)| !self.ledger.marketplaces.contains_key(*market))
            && let Some(source) = Location::declared(self.settings.layers(), market, &self.settings.project)
        {
            self.add(source.map_err(cannot("use", market))?, Some(market))?;
        }
        let hint = "`drover plugin list --available` shows what the marketplaces offer, and `drover plugin marketplace add` adds one";
        let id = identify(wanted, self.offers().map(|(id, _)| id), hint)?;
        let file = self.file(scope);
        let news = self.take(&id, Some(&file), &[], consent)?;
        let market = id.split_once('@').unwrap_or_default().1;
        let source = &self.marketplace(market)?.source;
        self.changing_settings(|| {
            // So that the others on the project can install it by name.
            if let (Scope::Project, Location::Git { .. }) = (scope, source) {
                edit::set_entry(&file, "extraKnownMarketplaces", market, Some(&json!({"source": source})))?;
            }
            edit::set_entry(&file, "enabledPlugins", &id, Some(&true.into()))
        })?;
        let waits = scope != Scope::User && self.awaits_trust();
        Ok(format!(
            "Installed {news}{}",
            if waits { "\nIt waits for this project's trust: `drover policy trust`." } else { "" }
        ))
    }

    pub(crate) fn update(&mut self, wanted: &str, consent: Consent) -> Result<String, Failure> {
        let id = self.installed(wanted)?;
        self.refresh(id.split_once('@').unwrap_or_default().1)?;
        let old = self.plugin(&id).map(|plugin| runs(&plugin)).unwrap_or_default();
        Ok(format!("Updated {}", self.take(&id, None, &old, consent)?))
    }

    /// The folder in which it keeps its data stays.
    pub(crate) fn uninstall(&mut self, wanted: &str, scope: Option<Scope>) -> Result<String, Failure> {
        let id = self.installed(wanted)?;
        let scopes = scope.map_or(vec![Scope::User, Scope::Project, Scope::Local], |scope| vec![scope]);
        let files: Vec<_> = scopes.into_iter().map(|scope| self.file(scope)).collect();
        let mut naming =
            files.iter().filter(|file| drover_config::read_text(file).is_ok_and(|text| text.contains(&id)));
        self.changing_settings(|| {
            naming.try_for_each(|file| edit::set_entry(file, "enabledPlugins", &id, None))
        })?;
        let users = self.ledger.plugins.get_mut(&id).map(|fetched| &mut fetched.settings);
        let user = users.and_then(|users| {
            users.retain(|file| file.exists() && !files.contains(file));
            users.first().cloned()
        });
        let old = if user.is_none() { self.ledger.plugins.remove(&id) } else { None };
        self.save(None, old, Duration::ZERO)?;
        Ok(user.map_or(format!("Uninstalled {id}."), |file| {
            format!("Switched {id} off. It stays installed for {}.", file.display())
        }))
    }

    /// What is installed or switched on, and with `offered` all else too.
    pub(crate) fn stock(&self, offered: bool) -> Vec<Item> {
        let switches = plugins::switches(self.settings.layers());
        let is_on = |id: &str| switches.get(id).is_some_and(|(on, _)| *on);
        let named = switches.keys().filter(|id| is_on(id)).map(|&id| id.to_owned());
        let ids: BTreeSet<_> = self.ledger.plugins.keys().cloned().chain(named).collect();
        let row = |id: &str| Item {
            id: id.into(),
            name: name_in(id).into(),
            enabled: is_on(id),
            ..Item::default()
        };
        let known = |id: &String| {
            let anothers = || self.settings.plugins.iter().find(|plugin| plugin.name == name_in(id)).cloned();
            let Some(plugin) = self.plugin(id).or_else(anothers) else { return row(id) };
            Item {
                description: plugin.text("description").unwrap_or_default().into(),
                version: plugin.text("version").map(str::to_owned),
                commit: self.ledger.plugins.get(id).and_then(|fetched| fetched.commit.clone()),
                path: Some(plugin.root.display().to_string()),
                ..row(id)
            }
        };
        let others = self.offers().filter(|(id, _)| offered && !ids.contains(id));
        ids.iter()
            .map(known)
            .chain(others.map(|(id, offer)| Item { description: offer.description, ..row(&id) }))
            .collect()
    }

    /// Copies a plugin from its marketplace, for the settings `file`. Consent is asked unless it runs only what is `agreed`.
    fn take(
        &mut self,
        id: &str,
        file: Option<&Path>,
        agreed: &[String],
        consent: Consent,
    ) -> Result<String, Failure> {
        let (name, market) = id.split_once('@').unwrap_or_default();
        let (catalogue, marketplace) = (self.catalogue(market)?, self.marketplace(market)?);
        marketplace.source.permitted(self.settings.layers()).map_err(Failure::usage)?;
        let offer = catalogue.offers.iter().find(|offer| offer.name == name);
        let offer = offer.ok_or_else(|| {
            Failure::runtime(format!("{market} no longer has {name}, which is left as it is"))
        })?;
        let source = offer.location.clone().map_err(cannot("install", id))?;
        let base = self.folder.join(&marketplace.folder);
        let (from, commit, checkout) = self.fetch(&source, &base).map_err(cannot("fetch", id))?;
        let copy = self.fresh().map_err(cannot("install", id))?;
        let bounds = checkout.as_ref().map_or(base.as_path(), TempDir::path);
        let left_out = fetch::copy(bounds, &from, copy.path()).map_err(cannot("copy", id))?;
        let plugin =
            Plugin::complete(copy.path(), offer).and_then(|()| Plugin::open(copy.path(), name, &self.home));
        let plugin = Arc::new(plugin.map_err(cannot("install", id))?);
        let runs = runs(&plugin);
        if !runs.iter().all(|run| agreed.contains(run)) {
            consent(id, &runs)?;
        }
        let commit = commit.or_else(|| marketplace.commit.clone());
        let links = left_out.iter().map(|link| {
            format!("\n  {} is left out: it is a link to nothing within its source", link.display())
        });
        let news =
            format!("{id}{}: {}{}", at(commit.as_deref()), contents(&plugin), links.collect::<String>());
        let users = self.ledger.plugins.get(id).into_iter().flat_map(|old| old.settings.clone());
        let settings = users.chain(file.map(PathBuf::from)).collect();
        let folder = copy.path().strip_prefix(&self.folder).unwrap_or(copy.path()).into();
        let old = self.ledger.plugins.insert(id.into(), Fetched { folder, source, commit, settings });
        self.save(Some(copy), old, GRACE).map(|()| news)
    }

    /// The folder that `source` names, its commit, and the checkout that holds it. A folder must be within `base`.
    fn fetch(
        &self,
        source: &Location,
        base: &Path,
    ) -> Result<(PathBuf, Option<String>, Option<TempDir>), String> {
        match source {
            Location::Folder { path } => Ok((fetch::within(base, path)?, None, None)),
            Location::Git { url, reference, sha, path } => {
                let copy = self.fresh().map_err(|error| error.to_string())?;
                let commit = fetch::checkout(url, sha.as_deref().or(reference.as_deref()), copy.path())?;
                let inner = path.clone().unwrap_or_default();
                fetch::within(copy.path(), &inner)?;
                Ok((copy.path().join(inner).components().collect(), Some(commit), Some(copy)))
            }
        }
    }

    fn fresh(&self) -> std::io::Result<TempDir> {
        TempDir::with_prefix_in("", self.folder.join(COPIES))
    }

    /// Writes the ledger, which now has `new` in place of `old`. Then it deletes the copies whose grace is over.
    fn save(&self, new: Option<TempDir>, old: Option<Fetched>, grace: Duration) -> Result<(), Failure> {
        self.ledger.write(&self.home).map_err(cannot("write in", self.folder.display()))?;
        drop(new.map(TempDir::keep));
        let all = self.ledger.marketplaces.values().chain(self.ledger.plugins.values());
        let holds = |copy: &Path, fetched: &Fetched| self.folder.join(&fetched.folder).starts_with(copy);
        // What cannot be tidied away now is tried again the next time.
        for copy in
            fs::read_dir(self.folder.join(COPIES)).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if old.as_ref().is_some_and(|old| holds(&copy, old)) {
                let _ = File::open(&copy)
                    .and_then(|folder| folder.set_modified(SystemTime::now() + grace - GRACE));
            }
            let age = copy
                .metadata()
                .and_then(|folder| folder.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age >= GRACE) && !all.clone().any(|fetched| holds(&copy, fetched)) {
                let _ = fs::remove_dir_all(&copy);
            }
        }
        Ok(())
    }

    /// The user's own change to a project's settings keeps the trust that it had.
    fn changing_settings<E: Display>(&self, change: impl FnOnce() -> Result<(), E>) -> Result<(), Failure> {
        // A session's settings are as old as the session, and a pull may have asked for more since.
        let untrusted = || {
            let settings = place::settings(&self.settings.project, &PlaceFlags::default())?;
            Ok::<_, Failure>(settings.withheld.filter(Withheld::is_for_project))
        };
        let was_trusted = untrusted()?.is_none();
        change().map_err(Failure::runtime)?;
        match untrusted()?.filter(|_| was_trusted && !self.settings.trusts_project) {
            Some(withheld) => withheld.for_project().grant(&self.home).map_err(cannot("save", "the trust")),
            None => Ok(()),
        }
    }

    fn awaits_trust(&self) -> bool {
        self.settings.withheld.as_ref().is_some_and(Withheld::is_for_project)
    }

    fn file(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::User => self.home.join("settings.json"),
            Scope::Project => self.settings.project.join(".drover/settings.json"),
            Scope::Local => self.settings.project.join(".drover/settings.local.json"),
        }
    }

    fn marketplace(&self, name: &str) -> Result<&Fetched, Failure> {
        let missing = || {
            Failure::usage(format!(
                "there is no marketplace named {name}. `drover plugin marketplace add` adds one"
            ))
        };
        self.ledger.marketplaces.get(name).ok_or_else(missing)
    }

    fn offers(&self) -> impl Iterator<Item = (String, Offer)> {
        self.ledger.marketplaces.keys().flat_map(|market| {
            let offers = self.catalogue(market).into_iter().flat_map(|catalogue| catalogue.offers);
            offers.map(move |offer| (format!("{}@{market}", offer.name), offer))
        })
    }

    fn installed(&self, wanted: &str) -> Result<String, Failure> {
        identify(
            wanted,
            self.ledger.plugins.keys().cloned(),
            "`drover plugin list` shows those that are installed",
        )
    }

    fn plugin(&self, id: &str) -> Option<Arc<Plugin>> {
        Plugin::open(&self.folder.join(&self.ledger.plugins.get(id)?.folder), name_in(id), &self.home)
            .ok()
            .map(Arc::new)
    }
}

fn identify(wanted: &str, ids: impl Iterator<Item = String>, hint: &str) -> Result<String, Failure> {
    let fitting: Vec<_> =
        ids.filter(|id| [id, name_in(id)].iter().any(|own| own.eq_ignore_ascii_case(wanted))).collect();
    match &fitting[..] {
        [id] => Ok(id.clone()),
        [] => Err(Failure::usage(format!("there is no plugin {wanted}. {hint}"))),
        _ => Err(Failure::usage(format!("{wanted} may be any of {}. Name one", fitting.join(", ")))),
    }
}

/// Each hook and server of a plugin, and each command that using one of its skills would let run unasked.
fn runs(plugin: &Arc<Plugin>) -> Vec<String> {
    let settings = Settings::with_plugin(plugin);
    let hooks = Hooks::gather(settings.layers()).all.into_iter().map(|hook| hook.to_string());
    let servers = settings
        .layers()
        .iter()
        .filter_map(|layer| layer.value.get("mcpServers").and_then(Value::as_object))
        .flatten();
    let documents = Extensions::find(&settings)
        .documents
        .into_iter()
        .filter(|document| !document.allowed_tools.is_empty());
    let lent = documents
        .map(|document| format!("when you type /{}: {}", document.name, document.allowed_tools.join(", ")));
    hooks.chain(servers.map(|(name, server)| format!("MCP server {name}: {server}"))).chain(lent).collect()
}

fn contents(plugin: &Arc<Plugin>) -> String {
    let settings = Settings::with_plugin(plugin);
    let (Extensions { documents, agents, problems }, hooks) =
        (Extensions::find(&settings), Hooks::gather(settings.layers()));
    let problems = [settings.problems, hooks.problems, problems].concat();
    let problems: String = problems.iter().map(|problem| format!("\n  {problem}")).collect();
    format!(
        "{} skill(s) and command(s), {} agent(s), {} hook(s).{problems}",
        documents.len(),
        agents.len(),
        hooks.all.len()
    )
}

fn name_in(id: &str) -> &str {
    id.split('@').next().unwrap_or(id)
}

fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

fn at(commit: Option<&str>) -> String {
    commit.map(|commit| format!(" at {}", short(commit))).unwrap_or_default()
}

fn cannot<E: Display>(deed: &str, subject: impl Display) -> impl FnOnce(E) -> Failure {
    let opening = format!("cannot {deed} {subject}");
    move |reason| Failure::runtime(format!("{opening}: {reason}"))
}
