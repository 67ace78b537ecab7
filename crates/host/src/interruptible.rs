//! A reader that fails once its work is cancelled, which is how a pass over a huge file gets cut short.

use std::io::{self, Read};

use tokio_util::sync::CancellationToken;

pub(crate) struct Interruptible<'a, R>(pub(crate) R, pub(crate) &'a CancellationToken);

impl<R: Read> Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Not `ErrorKind::Interrupted`, which asks the caller to try again.
        if self.1.is_cancelled() { Err(io::Error::other("interrupted")) } else { self.0.read(buffer) }
    }
}
