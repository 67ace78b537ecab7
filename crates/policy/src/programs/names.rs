//! Reads the names of a project's tasks, scripts and tools for signs that they reach beyond the workspace.

use super::table::lists;
use crate::argument::Arg;

const FAR_REACHING: &str = "deploy publish push upload migrate rollback destroy provision ship submit \
    flush loaddata";
/// These reach as far, unless they only say what kind of build is meant.
const FLAVOURS: &str = "release prod production";
const BUILDING: &str = "build assemble bundle compile";
/// Flags whose value is a kind of build.
const FLAVOUR_FLAGS: &str = "-c --config --configuration -configuration --mode --buildtype";
/// A task with one of these is about what its other words name, and does not do it.
const CHECKING: &str = "test tests spec check lint status";
const DATABASES: &str = "db database migration migrations ecto liquibase flyway";
/// Beside one of [`DATABASES`], these change it.
const DATABASE_CHANGES: &str =
    "run up down upgrade downgrade update apply revert redo drop reset wipe seed load restore";
/// These may stand between the two, as in `db:schema:load`.
const DATABASE_PARTS: &str = "schema structure fixtures";

pub(super) fn is_task(name: &Arg) -> bool {
    !name.text.starts_with('-') && !name.text.contains(['=', '/', ' '])
}

pub(super) fn has_word(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| lists(list, word))
}

/// `flywayMigrate` has two words. `UploadForm` has one, since it names a class and not a task.
fn words(name: &str) -> Vec<String> {
    let same_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let mut words = Vec::new();
    for part in name.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()) {
        let is_camel = part.starts_with(char::is_lowercase);
        let pieces = part.as_bytes().chunk_by(|a, b| !is_camel || same_word(a, b));
        words.extend(pieces.map(|piece| String::from_utf8_lossy(piece).to_ascii_lowercase()));
    }
    words
}

/// The first of a command's arguments that says that it deploys, publishes or changes a database.
pub(super) fn far_reaching(args: &[Arg]) -> Option<&Arg> {
    let mut previous = String::new();
    for (index, name) in args.iter().enumerate().filter(|(_, name)| is_task(name)) {
        let has = |list| has_word(&name.text, list);
        if has(CHECKING) && !has("and") {
            previous.clear();
            continue;
        }
        let is_flavour = has(BUILDING) && !has("and")
            || index.checked_sub(1).is_some_and(|flag| lists(FLAVOUR_FLAGS, &args[flag].text));
        // The two words may be in one name or in neighbours: `db:drop`, `reset_db`, `database update`.
        let changes_database =
            words(&name.text).into_iter().filter(|word| !lists(DATABASE_PARTS, word)).any(|word| {
                let before = std::mem::replace(&mut previous, word);
                let is_pair = |one, other| lists(DATABASES, one) && lists(DATABASE_CHANGES, other);
                // In `run db:generate`, the first word belongs to the runner.
                is_pair(&before, &previous) || is_pair(&previous, &before) && has_word(&name.text, &before)
            });
        if has(FAR_REACHING) || has(FLAVOURS) && !is_flavour || changes_database {
            return Some(name);
        }
    }
    None
}
