//! Finds a project on GitHub or GitLab, reads a pull request there, and posts one review to it that repeats nothing.

mod api;
mod comment;
mod github;
mod gitlab;

use drover_flow::{Git, Halt, Result};
use serde_json::Value;
use url::Url;

use self::api::Api;
use crate::{Change, Finding, Report, Subject};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forge {
    GitHub,
    GitLab,
}

/// How a forge is reached.
struct Habits {
    forge: Forge,
    host: &'static str,
    api: &'static str,
    /// Names the API of another installation. The forge's own CI sets it.
    api_variable: &'static str,
    token_variables: &'static [&'static str],
}

const FORGES: [Habits; 2] = [
    Habits {
        forge: Forge::GitHub,
        host: "github.com",
        api: "https://api.github.com",
        api_variable: "GITHUB_API_URL",
        token_variables: &["GITHUB_TOKEN", "GH_TOKEN"],
    },
    Habits {
        forge: Forge::GitLab,
        host: "gitlab.com",
        api: "https://gitlab.com/api/v4",
        api_variable: "CI_API_V4_URL",
        token_variables: &["GITLAB_TOKEN"],
    },
];

pub struct Pull {
    forge: Forge,
    api: Api,
    /// Its route in the API.
    route: String,
    /// The tip of the branch that it would be merged into.
    pub base: String,
    pub head: String,
    /// Its title, and then its description.
    pub said: String,
    /// GitLab's name for the version of the diff.
    refs: Value,
}

/// What `origin` names.
pub struct Project {
    forge: Forge,
    api: Api,
    name: String,
}

impl Project {
    /// # Errors
    /// The forge is unknown.
    pub async fn of(git: &Git, variable: &dyn Fn(&str) -> Option<String>, tell: fn(&str)) -> Result<Self> {
        let origin = git.run(&["config", "--get", "remote.origin.url"]).await.ok();
        let (host, project) = origin
            .as_deref()
            .and_then(locate)
            .ok_or_else(|| Halt::broken("the remote `origin` must name the project on GitHub or GitLab"))?;
        let variable = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        // A token goes only to a host that the user has named.
        let habits = FORGES
            .iter()
            .find(|it| it.host == host)
            .or_else(|| FORGES.iter().find(|it| variable(it.api_variable).is_some()));
        let Habits { forge, api, api_variable, token_variables, .. } = habits.ok_or_else(|| {
            Halt::Broken(format!(
                "drover does not know {host}. Set GITHUB_API_URL or CI_API_V4_URL to the address of its API"
            ))
        })?;
        let token = token_variables.iter().find_map(|name| variable(name));
        let api = Api::new(
            &variable(api_variable).unwrap_or_else(|| (*api).into()),
            token,
            token_variables[0],
            tell,
        )?;
        Ok(Self { forge: *forge, api, name: project })
    }

    /// # Errors
    /// It is not on GitHub, or there is no token.
    pub fn check_github(&self) -> Result<()> {
        match self.forge {
            Forge::GitHub => self.api.check_token("to ask GitHub"),
            Forge::GitLab => Err(Halt::broken("only GitHub can be asked, and `origin` is on GitLab")),
        }
    }

    /// `path` is what follows `repos/OWNER/NAME` in GitHub's API.
    ///
    /// # Errors
    /// The forge refuses.
    pub async fn ask_github(&self, path: &str) -> Result<Value> {
        self.api.get(&format!("repos/{}{path}", self.name)).await
    }
}

impl Pull {
    /// Looks it up in the project that `origin` names, and fetches its commits if the clone lacks them.
    ///
    /// # Errors
    /// The forge is unknown or refuses, or git cannot fetch.
    pub async fn open(
        git: &Git,
        number: u64,
        variable: &dyn Fn(&str) -> Option<String>,
        tell: fn(&str),
    ) -> Result<Self> {
        let Project { forge, api, name: project } = Project::of(git, variable, tell).await?;
        let (route, reference, names) = match forge {
            Forge::GitHub => (github::route(&project, number), "pull", ["/base/sha", "/head/sha"]),
            Forge::GitLab => (
                gitlab::route(&project, number),
                "merge-requests",
                ["/diff_refs/start_sha", "/diff_refs/head_sha"],
            ),
        };
        let pull = api.get(&route).await?;
        let commit = |name| {
            let id = pull
                .pointer(name)
                .and_then(Value::as_str)
                .filter(|id| id.len() >= 40 && id.bytes().all(|it| it.is_ascii_hexdigit()));
            id.map(String::from).ok_or_else(|| {
                Halt::Broken(format!("the forge names no commits for {number} yet. Try again"))
            })
        };
        let (base, head) = (commit(names[0])?, commit(names[1])?);
        for (commit, source) in [(&head, &format!("refs/{reference}/{number}/head")), (&base, &base)] {
            if git.commit(commit).await.is_err() {
                git.run(&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "origin", source])
                    .await?;
            }
        }
        let said =
            Vec::from_iter(["title", "body", "description"].iter().filter_map(|key| pull[key].as_str()));
        Ok(Self { forge, api, route, base, head, said: said.join("\n\n"), refs: pull["diff_refs"].clone() })
    }

    pub fn subject(&self) -> Subject {
        Subject::Branch { base: self.base.clone(), head: self.head.clone() }
    }

    /// # Errors
    /// There is no token to post with.
    pub fn check_token(&self) -> Result<()> {
        self.api.check_token("to post a review")
    }

    /// Posts the findings that are not there yet, and says how many those were. With none, it posts nothing.
    ///
    /// # Errors
    /// The forge refuses.
    pub async fn post(&self, change: &Change, report: &Report) -> Result<usize> {
        let earlier = match self.forge {
            Forge::GitHub => github::comments(self).await?,
            Forge::GitLab => gitlab::comments(self).await?,
        };
        let known: Vec<_> = earlier.iter().filter_map(|body| comment::recall(body)).collect();
        let is_new = |it: &&Finding| change.file(&it.path).is_some_and(|file| !it.is_among(&known, file));
        let new: Vec<_> = report.findings.iter().filter(is_new).collect();
        let summary = comment::summary(report, new.len());
        match self.forge {
            _ if new.is_empty() => {}
            Forge::GitHub => github::post(self, &summary, &new).await?,
            Forge::GitLab => gitlab::post(self, change, &summary, &new).await?,
        }
        Ok(new.len())
    }
}

pub fn token_variables() -> impl Iterator<Item = &'static str> {
    FORGES.iter().flat_map(|forge| forge.token_variables).copied()
}

/// The host and the project of a remote's address.
pub fn locate(remote: &str) -> Option<(String, String)> {
    let (host, path) = match Url::parse(remote).ok().filter(Url::has_host) {
        Some(url) => (url.host_str()?.to_owned(), url.path().to_owned()),
        None => {
            let (login, path) = remote.split_once(':')?;
            (login.rsplit('@').next()?.into(), path.into())
        }
    };
    let project = path.trim_matches('/').trim_end_matches(".git");
    let is_name = |name: &str| {
        name != ".."
            && !name.is_empty()
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
    };
    (project.contains('/') && project.split('/').all(is_name))
        .then(|| (host.to_ascii_lowercase(), project.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_remote_is_read_in_each_of_its_forms() {
        for remote in [
            "https://u:p@Forge.test/a/b/c.git",
            "git@forge.test:a/b/c.git",
            "ssh://git@forge.test:22/a/b/c/",
            "forge.test:a/b/c",
        ] {
            assert_eq!(super::locate(remote), Some(("forge.test".into(), "a/b/c".into())), "{remote}");
        }
        assert_eq!(
            ["/srv/a/b.git", "forge.test:a/../b", "forge.test:a/b?c"].map(super::locate),
            [None, None, None]
        );
    }
}
