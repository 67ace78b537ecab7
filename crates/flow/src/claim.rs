//! Says that a process is at work on something, for exactly as long as that process lives.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::{Halt, Result};

/// Someone who only looks holds the lock for an instant, and so does a child that has yet to exec.
const TRIES: u32 = 25;
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub struct Claim(File);

impl Claim {
    /// Absent when another has it.
    ///
    /// # Errors
    /// The file cannot be made or locked.
    pub async fn take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        for _ in 0..TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(Halt::at(path)(error)),
            }
        }
        Ok(None)
    }

    /// # Errors
    /// The file cannot be made or locked.
    pub async fn wait(path: &Path) -> Result<Self> {
        let file = open(path)?;
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| Self(file)));
        locked.await.map_err(Halt::broken)?.map_err(Halt::at(path))
    }

    pub fn is_taken(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// An empty stdin with which a child keeps the claim, should this process be killed first.
    pub(crate) fn share(&self) -> std::io::Result<Stdio> {
        self.0.try_clone().map(Stdio::from)
    }
}

impl Drop for Claim {
    /// Closing would not be enough while a child shares it.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> Result<File> {
    crate::make_room(path)?;
    File::options().read(true).append(true).create(true).open(path).map_err(Halt::at(path))
}
