//! Sleeps until there is a key, a message or a signal, so that an idle drover uses no CPU.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use drover_protocol::{Progress, ServerMessage, Update};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};

/// Past this many unread messages, as while an editor has the terminal, live output is dropped.
const MOST_UNREAD: usize = 2_000;

/// Carries the server's messages to the interface. Dropping it ends the interface.
pub struct Mailer {
    messages: mpsc::Sender<ServerMessage>,
    bell: UnixStream,
    gone: Arc<AtomicBool>,
    backlog: Arc<AtomicUsize>,
}

/// Where the interface waits.
pub struct Mailbox {
    messages: mpsc::Receiver<ServerMessage>,
    bell: UnixStream,
    gone: Arc<AtomicBool>,
    told_to_end: Arc<AtomicBool>,
    continued: Arc<AtomicBool>,
    backlog: Arc<AtomicUsize>,
    closed: Arc<AtomicBool>,
}

/// Makes both ends, and routes the process's signals to the mailbox.
///
/// # Errors
/// The process has no file descriptors left.
pub fn mailbox() -> io::Result<(Mailer, Mailbox)> {
    let ((sender, receiver), (ringer, bell)) = (mpsc::channel(), UnixStream::pair()?);
    ringer.set_nonblocking(true)?;
    bell.set_nonblocking(true)?;
    let (gone, told_to_end, continued) = <(Arc<_>, Arc<_>, Arc<_>)>::default();
    let (backlog, closed) = <(Arc<_>, Arc<_>)>::default();
    // Once the terminal is given back, nothing would answer these, and a clean-up that hangs could not be ended.
    for signal in [SIGTERM, SIGINT, SIGQUIT] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&closed))?;
    }
    for signal in [SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGCONT, SIGWINCH] {
        if signal != SIGWINCH {
            signal_hook::flag::register(
                signal,
                Arc::clone(if signal == SIGCONT { &continued } else { &told_to_end }),
            )?;
        }
        signal_hook::low_level::pipe::register(signal, ringer.try_clone()?)?;
    }
    let mailer =
        Mailer { messages: sender, bell: ringer, gone: Arc::clone(&gone), backlog: Arc::clone(&backlog) };
    Ok((mailer, Mailbox { messages: receiver, bell, gone, told_to_end, continued, backlog, closed }))
}

impl Mailer {
    pub fn send(&self, message: ServerMessage) {
        let is_output = matches!(message, ServerMessage::Update(Update::Progress(Progress::Output { .. })));
        if is_output && self.backlog.load(Ordering::Relaxed) > MOST_UNREAD {
            return;
        }
        self.backlog.fetch_add(1, Ordering::Relaxed);
        let _ = self.messages.send(message);
        self.ring();
    }

    /// A full socket wakes the reader just as well.
    fn ring(&self) {
        let _ = (&self.bell).write(&[0]);
    }
}

impl Drop for Mailer {
    fn drop(&mut self) {
        self.gone.store(true, Ordering::SeqCst);
        self.ring();
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
    }
}

impl Mailbox {
    /// Says whether the terminal has input.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> bool {
        let (stdin, timeout) = (io::stdin(), timeout.and_then(|timeout| Timespec::try_from(timeout).ok()));
        let mut sources = [PollFd::new(&stdin, PollFlags::IN), PollFd::new(&self.bell, PollFlags::IN)];
        let has_input = poll(&mut sources, timeout.as_ref()).is_ok() && !sources[0].revents().is_empty();
        let _ = (&self.bell).read(&mut [0; 4096]);
        has_input
    }

    /// Those that are waiting now, so that a flood cannot keep the keyboard from being read.
    pub(crate) fn messages(&self) -> impl Iterator<Item = ServerMessage> {
        let waiting = self.messages.try_iter().take(self.backlog.load(Ordering::Relaxed));
        waiting.inspect(|_| _ = self.backlog.fetch_sub(1, Ordering::Relaxed))
    }

    pub(crate) fn is_deserted(&self) -> bool {
        self.gone.load(Ordering::SeqCst)
    }

    /// Whether a signal has asked the program to end, since this was last called.
    pub(crate) fn told_to_end(&self) -> bool {
        self.told_to_end.swap(false, Ordering::SeqCst)
    }

    /// Whether the process has been stopped and continued, since this was last called.
    pub(crate) fn continued(&self) -> bool {
        self.continued.swap(false, Ordering::SeqCst)
    }
}
