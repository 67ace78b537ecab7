//! Who may use the daemon over the network. A token is kept only as the name of a file: its hash.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use drover_protocol::{OWNER, Role};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const ID_LENGTH: usize = 8;

/// Each change holds at once, for every daemon of this user.
#[derive(Debug, Clone)]
pub struct Tokens {
    folder: PathBuf,
}

/// What a token allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    format: u32,
    #[serde(skip)]
    hash: String,
    pub user: String,
    pub role: Role,
    /// The one session that a guest may watch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Milliseconds since the Unix epoch.
    pub created_at: i64,
}

impl Token {
    /// Names it without giving it away.
    pub fn id(&self) -> &str {
        &self.hash[..ID_LENGTH]
    }

    pub(crate) fn hash(&self) -> &str {
        &self.hash
    }
}

impl Tokens {
    pub fn new(drover_home: &Path) -> Self {
        Self { folder: crate::folder(drover_home).join("tokens") }
    }

    pub fn of_relay(drover_home: &Path) -> Self {
        Self { folder: crate::folder(drover_home).join("relay-tokens") }
    }

    /// Gives the secret, which cannot be had again.
    ///
    /// # Errors
    /// It cannot be saved.
    pub fn create(&self, user: &str, role: Role, session: Option<String>) -> io::Result<String> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let secret = format!("drv_{}", BASE64_URL_SAFE_NO_PAD.encode(random));
        let created_at = jiff::Timestamp::now().as_millisecond();
        let token =
            Token { format: FORMAT, hash: hash(&secret), user: user.into(), role, session, created_at };
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        crate::replace(&self.folder.join(&token.hash), &token).map(|()| secret)
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<Token> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut tokens: Vec<_> = files.filter_map(|file| self.hashed(file.file_name().to_str()?)).collect();
        tokens.sort_by_key(|token| token.created_at);
        tokens
    }

    /// Says how many there were.
    ///
    /// # Errors
    /// One cannot be removed.
    pub fn revoke(&self, is_meant: impl Fn(&Token) -> bool) -> io::Result<usize> {
        let meant: Vec<_> = self.list().into_iter().filter(is_meant).collect();
        meant
            .iter()
            .try_for_each(|token| fs::remove_file(self.folder.join(&token.hash)))
            .map(|()| meant.len())
    }

    pub fn check(&self, secret: &str) -> Option<Token> {
        self.hashed(&hash(secret))
    }

    /// A token from a newer drover may have limits that this one does not know, so it is none.
    pub(crate) fn hashed(&self, hash: &str) -> Option<Token> {
        blake3::Hash::from_hex(hash).ok()?;
        let token: Token = serde_json::from_slice(&fs::read(self.folder.join(hash)).ok()?).ok()?;
        (token.format <= FORMAT).then(|| Token { hash: hash.into(), ..token })
    }
}

fn hash(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_hex().to_string()
}

/// Whoever is at the other end of a connection.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) user: String,
    pub(crate) role: Role,
    pub(crate) session: Option<String>,
    /// Absent for the owner, who has reached the socket or the process itself.
    pub(crate) hash: Option<String>,
}

impl Caller {
    pub(crate) fn owner() -> Self {
        Self { user: OWNER.into(), role: Role::Manager, session: None, hash: None }
    }

    pub(crate) fn may_see(&self, session: &str, user: &str) -> bool {
        match self.role {
            Role::Guest => self.session.as_deref() == Some(session),
            Role::Member => self.user == user,
            Role::Manager => true,
        }
    }

    pub(crate) fn is_revoked(&self, tokens: &Tokens) -> bool {
        self.hash.as_ref().is_some_and(|hash| !tokens.folder.join(hash).exists())
    }
}

impl From<Token> for Caller {
    fn from(Token { hash, user, role, session, .. }: Token) -> Self {
        Self { user, role, session, hash: Some(hash) }
    }
}
