//! A mission's plan, and what makes one sound.

mod text;

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_FEATURES: usize = 1_000;
const LONGEST_ID: usize = 60;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub title: String,
    /// What every worker must know: the goal, the decisions made, the conventions, and how to run the program.
    pub brief: String,
    /// Commands that make a fresh checkout ready, such as installing dependencies.
    pub setup: Vec<String>,
    /// Commands that must pass after every feature, such as the test suite and the linter.
    pub checks: Vec<String>,
    pub milestones: Vec<Milestone>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Milestone {
    pub name: String,
    pub features: Vec<Feature>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Feature {
    /// Lower-case words with hyphens.
    pub id: String,
    pub description: String,
    /// The ids of the features that it builds on.
    pub after: Vec<String>,
    pub assertions: Vec<Assertion>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Assertion {
    /// Something that a user can observe once the feature is done.
    pub claim: String,
    /// Commands that exit with 0 only if it holds. Empty when none can tell.
    pub checks: Vec<String>,
}

impl Plan {
    pub(crate) fn features(&self) -> impl Iterator<Item = &Feature> {
        self.milestones.iter().flat_map(|milestone| &milestone.features)
    }

    /// The plan as its file would give it back, so that an unedited file is no change.
    ///
    /// # Errors
    /// All that is wrong with it, a line each.
    pub(crate) fn settled(&self) -> Result<Self, String> {
        let own = self.features().flat_map(Feature::checks);
        match self.setup.iter().chain(&self.checks).chain(own).find(|it| it.trim().contains(['\n', '\r'])) {
            Some(command) => Err(format!("a command must be one line, and this is not: {command}")),
            None => Self::parse(&self.to_string().replace("\r\n", "\n").replace('\r', "\n")),
        }
    }

    fn faults(&self) -> Vec<String> {
        let (mut faults, mut names) = (Vec::new(), HashSet::new());
        if !(1..=MOST_FEATURES).contains(&self.features().count()) {
            return vec![format!(
                "a plan has 1 to {MOST_FEATURES} features, each under `###` in a `##` milestone"
            )];
        }
        let mut rank = HashMap::new();
        for (number, Milestone { name, features }) in self.milestones.iter().enumerate() {
            faults.extend(name.is_empty().then(|| "a milestone has no name".into()));
            faults.extend((!names.insert(name)).then(|| format!("two milestones are called {name}")));
            faults.extend(features.is_empty().then(|| format!("the milestone {name} has no feature")));
            for Feature { id, assertions, .. } in features {
                faults.extend(id.is_empty().then(|| format!("a feature of {name} has no id")));
                faults.extend(rank.insert(id, number).map(|_| format!("two features are called {id}")));
                faults.extend(assertions.is_empty().then(|| format!("{id} does not say when it is done")));
            }
        }
        for Feature { id, after, .. } in self.features() {
            faults.extend(after.iter().filter_map(|other| match rank.get(other) {
                None => Some(format!("{id} comes after {other}, which is no feature")),
                Some(own) => {
                    (*own > rank[id]).then(|| format!("{id} comes after {other}, of a later milestone"))
                }
            }));
        }
        let mut waiting: Vec<_> = self.features().collect();
        loop {
            let ids: HashSet<_> = waiting.iter().map(|feature| &feature.id).collect();
            let before = waiting.len();
            waiting.retain(|feature| feature.after.iter().any(|other| ids.contains(other)));
            if waiting.len() == before {
                break;
            }
        }
        let stuck: Vec<_> = waiting.iter().map(|feature| feature.id.as_str()).collect();
        faults.extend((!stuck.is_empty()).then(|| format!("these wait in a circle: {}", stuck.join(", "))));
        faults
    }
}

impl Feature {
    pub(crate) fn checks(&self) -> impl Iterator<Item = &String> {
        self.assertions.iter().flat_map(|assertion| &assertion.checks)
    }
}

/// An id names a folder, so it has only letters, digits and hyphens.
fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let id = words.collect::<Vec<_>>().join("-").to_lowercase();
    id[..id.floor_char_boundary(LONGEST_ID)].trim_end_matches('-').into()
}
