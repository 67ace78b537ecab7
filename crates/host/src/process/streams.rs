//! drover's ends of a command's input and output, which are pipes or a terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::termios::{self, InputModes, OptionalActions, OutputModes, SpecialCodeIndex, Winsize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;

use super::wire::Ends;

/// The capacity of a pipe.
const CHUNK: usize = 64 << 10;
/// More than a terminal holds. It cannot be asked, since it counts only the first of its buffers.
const TERMINAL_CAPACITY: usize = 128 << 10;
const SIZE: Winsize = Winsize { ws_col: 200, ws_row: 50, ws_xpixel: 0, ws_ypixel: 0 };
/// The columns and rows of a [`Streams::Screen`].
pub const SCREEN_SIZE: [u16; 2] = [100, 30];
const END_OF_INPUT: [u8; 1] = [0x04];

/// Whether a command's two outputs share a pipe, which is the only way to keep their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// Everything arrives as [`Stream::Stdout`].
    Merged,
    Separate,
    /// Merged, and on a terminal left byte for byte as an emulator needs it.
    Screen,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The input of a command that is given some while it runs.
#[derive(Debug)]
pub struct Interaction {
    /// Gives the command a terminal for all three streams. Its output is then merged, echoes what is typed,
    /// and has LF for CRLF. The kernel cuts a typed line at a few thousand bytes, unless the program edits
    /// lines itself.
    pub terminal: bool,
    /// Keys for the terminal, or bytes for a pipe. A pipe is closed by a message that is exactly `[0x04]`,
    /// and when the last sender is dropped.
    pub input: UnboundedReceiver<Vec<u8>>,
}

/// The two sides of a command's streams.
pub(super) struct Connection {
    pub(super) ends: Ends,
    pub(super) input: Option<Input>,
    pub(super) stdout: Output,
    pub(super) stderr: Output,
}

impl Connection {
    pub(super) fn open(streams: Streams, interaction: Option<Interaction>) -> io::Result<Self> {
        match interaction {
            Some(interaction) if interaction.terminal => {
                Self::terminal(streams == Streams::Screen, interaction)
            }
            _ => Self::pipes(streams, interaction),
        }
    }

    fn pipes(streams: Streams, interaction: Option<Interaction>) -> io::Result<Self> {
        let (input, their_stdin) = match interaction {
            Some(interaction) => {
                let (reader, writer) = io::pipe()?;
                (
                    Some(Input { writer: pipe::Sender::from_owned_fd(writer.into())?, interaction }),
                    reader.into(),
                )
            }
            None => (None, File::open("/dev/null")?.into()),
        };
        let (stdout, their_stdout) = Output::pipe()?;
        let (stderr, their_stderr) = match streams {
            Streams::Merged | Streams::Screen => (Output::default(), their_stdout.try_clone()?),
            Streams::Separate => Output::pipe()?,
        };
        let ends = Ends { streams: [their_stdin, their_stdout, their_stderr], terminal: false };
        Ok(Self { ends, input, stdout, stderr })
    }

    fn terminal(is_screen: bool, interaction: Interaction) -> io::Result<Self> {
        let size =
            if is_screen { Winsize { ws_col: SCREEN_SIZE[0], ws_row: SCREEN_SIZE[1], ..SIZE } } else { SIZE };
        let rustix_openpty::Pty { controller, user } = rustix_openpty::openpty(None, Some(&size))?;
        let mut modes = termios::tcgetattr(&user)?;
        // A program's own CRLF would otherwise come out with two CRs.
        modes.output_modes.set(OutputModes::ONLCR, is_screen);
        // Ctrl-S and Ctrl-Z would leave the command frozen, with no shell prompt to resume it from.
        modes.input_modes -= InputModes::IXON;
        modes.special_codes[SpecialCodeIndex::VSUSP] = libc::_POSIX_VDISABLE;
        termios::tcsetattr(&user, OptionalActions::Now, &modes)?;

        rustix::io::ioctl_fionbio(&controller, true)?;
        let writer = pipe::Sender::from_owned_fd_unchecked(controller.try_clone()?)?;
        let reader = pipe::Receiver::from_owned_fd_unchecked(controller)?;
        Ok(Self {
            ends: Ends { streams: [user.try_clone()?, user.try_clone()?, user], terminal: true },
            input: Some(Input { writer, interaction }),
            stdout: Output { terminal: true, joins_lines: !is_screen, ..Output::reading(reader) },
            stderr: Output::default(),
        })
    }
}

pub(super) struct Input {
    writer: pipe::Sender,
    interaction: Interaction,
}

impl Input {
    /// Passes messages on, as fast as the command takes them, until either side closes.
    pub(super) async fn feed(mut self) {
        while let Some(message) = self.interaction.input.recv().await {
            let closes = !self.interaction.terminal && message == END_OF_INPUT;
            if closes || self.writer.write_all(&message).await.is_err() {
                return;
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Output {
    /// Nothing once it has closed.
    reader: Option<pipe::Receiver>,
    buffer: Vec<u8>,
    terminal: bool,
    joins_lines: bool,
    /// The last chunk ended in a CR, which is kept back until it is known whether an LF follows.
    held_return: bool,
}

impl Output {
    fn reading(reader: pipe::Receiver) -> Self {
        Self { reader: Some(reader), buffer: Vec::with_capacity(CHUNK), ..Self::default() }
    }

    fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self::reading(pipe::Receiver::from_owned_fd(reader.into())?), writer.into()))
    }

    /// Never returns once the output has closed.
    pub(super) async fn read(&mut self) -> &[u8] {
        while let Some(reader) = &mut self.reader {
            self.buffer.clear();
            if !reader.read_buf(&mut self.buffer).await.is_ok_and(|count| count > 0) {
                self.reader = None;
                break;
            }
            self.join_line_ends();
            self.held_return = self.joins_lines && self.buffer.pop_if(|last| *last == b'\r').is_some();
            if !self.buffer.is_empty() {
                return &self.buffer;
            }
        }
        std::future::pending().await
    }

    /// What is there now and little more, so that a child which keeps printing cannot hold up the call.
    pub(super) fn read_waiting(&mut self) -> &[u8] {
        let mut filled = 0;
        if let Some(reader) = &self.reader {
            let waiting = || rustix::io::ioctl_fionread(reader).unwrap_or(0) as usize;
            self.buffer.resize(if self.terminal { TERMINAL_CAPACITY } else { waiting() }, 0);
            // The runtime's own idea of whether there is something to read may lag, so ask the kernel.
            while let Ok(count @ 1..) = rustix::io::read(reader, &mut self.buffer[filled..]) {
                filled += count;
            }
        }
        self.buffer.truncate(filled);
        self.join_line_ends();
        &self.buffer
    }

    /// Reads on and throws it away, because a full pipe would block the writer and a closed one would kill it.
    pub(super) fn discard(self) {
        if let Some(mut reader) = self.reader {
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        }
    }

    fn join_line_ends(&mut self) {
        if std::mem::take(&mut self.held_return) {
            self.buffer.insert(0, b'\r');
        }
        if self.joins_lines {
            self.buffer = bstr::ByteSlice::replace(&self.buffer[..], "\r\n", "\n");
            self.buffer.reserve(CHUNK);
        }
    }
}
