//! Changes to the environment of one command.

use std::fmt;

/// The values travel over a socket, so no process's arguments show them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Env {
    /// Beats `remove`.
    pub set: Vec<(String, String)>,
    pub remove: Vec<String>,
}

impl Env {
    pub const NONE: &Self = &Self { set: Vec::new(), remove: Vec::new() };

    /// The first variable that no environment can hold.
    pub(super) fn invalid(&self) -> Option<&str> {
        let removed = self.remove.iter().map(|name| (name, ""));
        let mut all = self.set.iter().map(|(name, value)| (name, value.as_str())).chain(removed);
        let (name, _) =
            all.find(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0'))?;
        Some(name)
    }
}

/// The values may be secrets.
impl fmt::Debug for Env {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set: Vec<_> = self.set.iter().map(|(name, _)| name).collect();
        formatter.debug_struct("Env").field("set", &set).field("remove", &self.remove).finish()
    }
}
