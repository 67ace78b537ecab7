//! The diagnostic log. It is off unless asked for.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::args::Logging;
use crate::exit::Failure;

pub(crate) fn start(flags: &Logging) -> Result<(), Failure> {
    let writer = match (&flags.log_file, flags.log_level) {
        (None, None) => return Ok(()),
        (None, Some(_)) => BoxMakeWriter::new(|| Masked(io::stderr())),
        (Some(path), _) => {
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
            let cannot =
                |error| Failure::usage(format!("cannot write the log file {}: {error}", path.display()));
            BoxMakeWriter::new(Mutex::new(Masked(file.map_err(cannot)?)))
        }
    };
    // Only drover's own crates: an HTTP library's trace may hold headers, and so keys.
    let ours = Targets::new().with_target("drover", flags.log_level.unwrap_or(tracing::Level::INFO));
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer))
        .with(ours)
        .init();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "drover started");
    Ok(())
}

/// Hides stored secrets. Each event comes in one write, so none is split.
struct Masked<W>(W);

impl<W: Write> Write for Masked<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.write_all(&crate::place::secrets().now().mask.bytes(event)).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
