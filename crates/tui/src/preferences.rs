//! The user's choices about the interface itself.

use crate::keys::Keymap;

pub(crate) const THEMES: [&str; 3] = ["auto", "dark", "light"];
pub(crate) const NOTIFICATIONS: [&str; 3] = ["bell", "desktop", "off"];

/// The interface's settings, checked.
pub struct Preferences {
    /// One of [`THEMES`].
    pub(crate) theme: &'static str,
    /// One of [`NOTIFICATIONS`].
    pub(crate) notifications: &'static str,
    pub(crate) keys: Keymap,
    /// What is passed over. Other agents' settings have a `theme` too, with names of their own.
    pub(crate) complaint: Option<String>,
}

impl Preferences {
    /// `keys` gives actions, by name, the keys that replace their usual ones.
    ///
    /// # Errors
    /// Which setting is wrong, and what it may be.
    pub fn new(
        theme: Option<&str>,
        notifications: Option<&str>,
        keys: &[(String, Vec<String>)],
    ) -> Result<Self, String> {
        let theme = one_of("theme", theme, THEMES);
        Ok(Self {
            complaint: theme.clone().err(),
            theme: theme.unwrap_or(THEMES[0]),
            notifications: one_of("notifications", notifications, NOTIFICATIONS)?,
            keys: Keymap::new(keys)?,
        })
    }
}

/// The first is the usual one.
fn one_of(key: &str, given: Option<&str>, names: [&'static str; 3]) -> Result<&'static str, String> {
    let given = given.unwrap_or(names[0]).trim();
    let known = names.into_iter().find(|name| name.eq_ignore_ascii_case(given));
    known.ok_or_else(|| {
        format!("`{key}` is \"{given}\", but must be {}, {} or {}", names[0], names[1], names[2])
    })
}
