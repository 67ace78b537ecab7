//! Writes the CI job that reviews each pull request.

use crate::forge::Forge;

pub struct Job<'a> {
    pub forge: Forge,
    /// The GitHub repository that holds drover's source, and a commit or tag of it.
    pub source: (&'a str, &'a str),
    pub model: &'a str,
    /// The variable that holds the provider's key.
    pub key: &'a str,
    pub security: bool,
}

impl Job<'_> {
    /// Its path from the repository's root, and its text.
    ///
    /// # Errors
    /// A value has a character that YAML or a shell would read.
    pub fn file(&self) -> Result<(&'static str, String), String> {
        let (path, template) = match self.forge {
            Forge::GitHub => (".github/workflows/drover-review.yml", include_str!("ci/github.yml")),
            Forge::GitLab => (".gitlab/drover-review.yml", include_str!("ci/gitlab.yml")),
        };
        let security = self.security.to_string();
        let values = [
            ("REPOSITORY", self.source.0),
            ("REF", self.source.1),
            ("MODEL", self.model),
            ("KEY", self.key),
            ("SECURITY", &security),
        ];
        let fill = |text: String, (name, value): (&str, &str)| match !value.is_empty()
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte))
        {
            true => Ok(text.replace(&format!("<{name}>"), value)),
            false => Err(format!(
                "{value:?} cannot be written into a CI job: it may have letters, digits and -_./:@"
            )),
        };
        Ok((path, values.into_iter().try_fold(template.to_owned(), fill)?))
    }
}
