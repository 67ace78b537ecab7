//! A throw-away workspace, and seeded property tests.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use drover_host::edit::Edit;
use drover_host::files::{Contents, Lines, Page};
use drover_host::{Spill, Workspace};
use drover_protocol::Fact;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

pub(crate) const STAND_IN: &str = env!("CARGO_BIN_EXE_drover-host-stand-in");

pub(crate) struct Scratch {
    workspace: Workspace,
    _folder: TempDir,
}

impl Deref for Scratch {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        fs::create_dir(base.join("project")).unwrap();
        let spill = Spill::new(base.join("spill"));
        Self {
            workspace: Workspace::supervised_by(Some(STAND_IN.into()), base.join("project"), spill),
            _folder: folder,
        }
    }

    /// The same folder, as a later run of drover finds it.
    pub(crate) fn resumed(&self, facts: &[Fact]) -> Workspace {
        let workspace =
            Workspace::supervised_by(Some(STAND_IN.into()), self.dir().to_owned(), self.spill().clone());
        facts.iter().for_each(|fact| workspace.restore(fact));
        workspace
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        drover_host::search::list(self.dir(), &[])
            .unwrap()
            .iter()
            .map(|entry| self.show(&entry.path))
            .collect()
    }

    pub(crate) fn text(
        &self,
        name: &str,
        lines: Lines,
        page: Page,
    ) -> Result<(String, Option<Fact>), String> {
        match self.read(&self.resolve(name), lines, page, &CancellationToken::new()) {
            Ok(Contents::Text { text, seen, .. }) => Ok((text, seen)),
            Ok(Contents::Picture(_)) => panic!("{name} is a picture"),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Reads a file as the model would.
    pub(crate) fn see(&self, name: &str) -> Fact {
        self.text(name, Lines::default(), Page::Bounded(30_000)).unwrap().1.unwrap()
    }
}

pub(crate) fn edit(old: &str, new: &str) -> Edit {
    Edit { old: old.to_owned(), new: new.to_owned(), all: false }
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
