//! The `sandbox` section, which Droid and Claude Code spell alike.

use std::path::{Path, PathBuf};

use drover_policy::{CommandPattern, DomainPattern, PathPattern, Ruling, Target};

use super::{Permissions, Reader};
use crate::dialect::Dialect;
use crate::json::{at, flag, texts};
use crate::layers::{Layer, SettingsError, Source};

const EXIT: &str = "sandbox.allowUnsandboxedCommands";

/// How the user has set the sandbox up. What they deny in it is among the rules.
#[derive(Debug, Clone, Default)]
pub struct SandboxSettings {
    pub enabled: bool,
    /// No command may run if it cannot start.
    pub required: bool,
    /// Commands that need to may run outside it.
    pub has_exit: bool,
    pub writable: Vec<PathBuf>,
    /// The project's settings and hook scripts for other tools, which decide what runs outside the sandbox.
    pub sealed: Vec<PathBuf>,
    pub readable: Vec<PathPattern>,
    pub domains: Vec<DomainPattern>,
    pub excluded: Vec<CommandPattern>,
    /// Each `allowRead`, with the `denyRead` of its own file, which alone it may cut into.
    exceptions: Vec<(PathPattern, Vec<String>)>,
}

impl SandboxSettings {
    pub(super) fn switches(layers: &[Layer], unconfined: bool) -> Result<Self, SettingsError> {
        let saying = |key: &str, position: bool| -> Result<Option<Source>, SettingsError> {
            let read = |layer: &Layer| {
                Ok((flag(&layer.value, key).map_err(|reason| layer.fault(reason))?, layer.source))
            };
            let said: Vec<_> = layers.iter().map(read).collect::<Result<_, _>>()?;
            Ok(said.into_iter().find(|(said, _)| *said == Some(position)).map(|(_, source)| source))
        };
        if let Some(layer) =
            layers.iter().find(|layer| at(&layer.value, "sandbox").is_some_and(|v| !v.is_object()))
        {
            return Err(layer.fault(r#"`sandbox` must be an object, such as {"enabled": false}"#));
        }
        let (on, off) = (saying("sandbox.enabled", true)?, saying("sandbox.enabled", false)?);
        let demanded = saying("sandbox.failIfUnavailable", true)?;
        let imposed = [on, demanded, saying(EXIT, false)?].contains(&Some(Source::Managed));
        let enabled = imposed || !unconfined && (on.is_some() || off.is_none());
        let required = enabled && (imposed || demanded.is_some());
        Ok(Self { enabled, required, has_exit: saying(EXIT, false)?.is_none(), ..Self::default() })
    }
}

impl Reader<'_> {
    pub(super) fn sandbox(&mut self, layers: &[Layer]) -> Result<(), String> {
        let layer = self.layer;
        let listed = |key: &str| texts(&layer.value, key);
        if layer.source == Source::Project && layer.dialect != Dialect::Drover && layer.plugin.is_none() {
            let scripts = Some(layer.path.with_file_name("hooks"))
                .filter(|folder| folder.is_dir() && folder.parent() != Some(self.anchors.workspace));
            self.into.sandbox.sealed.extend([layer.path.clone()].into_iter().chain(scripts));
        }
        // What an organisation denies holds with the sandbox off too.
        let binds = self.into.sandbox.enabled || layer.source == Source::Managed;
        let mut own_denies = Vec::new();
        for (key, target) in [("denyRead", Target::Read as fn(_) -> _), ("denyWrite", Target::Write)] {
            let key = format!("sandbox.filesystem.{key}");
            for text in listed(&key)? {
                for pattern in self.patterns(text, Path::new("/"), true)?.into_iter().filter(|_| binds) {
                    own_denies.push(pattern.glob().to_owned());
                    self.add(Ruling::Deny, target(pattern), text, &key);
                }
            }
        }
        for text in listed("sandbox.filesystem.allowRead")? {
            let patterns = self.patterns(text, Path::new("/"), false)?;
            self.into
                .sandbox
                .exceptions
                .extend(patterns.into_iter().map(|pattern| (pattern, own_denies.clone())));
        }
        for text in
            [listed("sandbox.filesystem.allowWrite")?, listed("permissions.additionalDirectories")?].concat()
        {
            let folder = text.trim_end_matches('*');
            let folder = self.path(
                folder.strip_prefix('/').filter(|rest| rest.starts_with('/')).unwrap_or(folder),
                self.anchors.workspace,
            );
            // The workspace is writable as it is, and a link in it may be the agent's own.
            if !folder.starts_with(self.anchors.workspace) || text.starts_with("..") {
                self.into.sandbox.writable.push(folder.canonicalize().unwrap_or(folder));
            }
        }
        let domain = |key: &str, text: &str| {
            DomainPattern::new(text).map_err(|reason| format!("`{text}` in `{key}`: {reason}"))
        };
        let (allowed, denied) = ("sandbox.network.allowedDomains", "sandbox.network.deniedDomains");
        for text in listed(allowed)? {
            self.into.sandbox.domains.push(domain(allowed, text)?);
        }
        for text in listed(denied)?.into_iter().filter(|_| binds) {
            self.add(Ruling::Deny, Target::Domain(domain(denied, text)?), text, denied);
        }
        let is_managed = |layer: &&Layer| layer.source == Source::Managed;
        let is_shut = layers.iter().filter(is_managed).any(|layer| {
            flag(&layer.value, EXIT) == Ok(Some(false))
                || flag(&layer.value, "sandbox.enabled") == Ok(Some(true))
        });
        let excluded =
            listed("sandbox.excludedCommands")?.into_iter().filter(|_| !is_shut || is_managed(&layer));
        self.into
            .sandbox
            .excluded
            .extend(excluded.map(|entry| CommandPattern::listed(entry, self.anchors.home)));
        Ok(())
    }
}

impl Permissions {
    /// Keeps the exceptions that cut into no other file's denies.
    pub(super) fn settle_exceptions(&mut self) {
        for (exception, own_denies) in std::mem::take(&mut self.sandbox.exceptions) {
            let mut denies = self
                .rules
                .iter()
                .filter(|rule| rule.ruling > Ruling::Allow)
                .filter_map(|rule| match &rule.target {
                    Target::Read(pattern) | Target::Path(pattern) => Some((pattern, &rule.name)),
                    _ => None,
                })
                .collect::<Vec<_>>();
            for own in &own_denies {
                if let Some(place) = denies.iter().position(|(pattern, _)| pattern.glob() == own) {
                    denies.remove(place);
                }
            }
            match denies.iter().find(|(pattern, _)| pattern.may_overlap(&exception)) {
                Some((_, name)) => self
                    .warnings
                    .push(format!("allowRead of {} is skipped: it could cut into {name}", exception.glob())),
                None => self.sandbox.readable.push(exception),
            }
        }
    }
}
