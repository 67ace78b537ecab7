//! Gathers what the user gives a run: the task, pictures, a schema, and text for the system prompt.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use drover_host::image::{self, Picture};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use crate::args::{Exec, InputFormat, ModelFlags};
use crate::exit::Failure;
use crate::terminal;

/// Long enough for `git diff |` to begin, and short enough for a parent that leaves stdin open.
const STDIN_PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const LARGEST_PICTURE: u64 = 64 << 20;

pub(super) struct Input {
    pub(super) text: Option<String>,
    pub(super) pictures: Vec<Picture>,
    pub(super) schema: Option<Value>,
    pub(super) addition: Option<String>,
}

impl Input {
    pub(super) fn read(args: &Exec, resuming: bool, needs_task: bool) -> Result<Self, Failure> {
        Ok(Self {
            pictures: args.image.iter().map(|path| picture(path)).collect::<Result<_, _>>()?,
            schema: args.output_schema.as_deref().map(schema).transpose()?,
            addition: addition(&args.model)?,
            text: if needs_task { task(args, resuming)? } else { None },
        })
    }
}

/// What the flags add to the system prompt.
pub(crate) fn addition(flags: &ModelFlags) -> Result<Option<String>, Failure> {
    let from_file = flags.append_system_prompt_file.as_deref().map(text_file).transpose()?;
    Ok(join([flags.append_system_prompt.clone(), from_file]))
}

/// Gives nothing when the run can do without: it resumes a session, or its prompts come as a stream.
fn task(args: &Exec, resuming: bool) -> Result<Option<String>, Failure> {
    let streamed = args.input_format == InputFormat::StreamJson;
    let wants_stdin = args.prompt.as_deref() == Some("-") || args.file.as_deref() == Some(Path::new("-"));
    let from_file = args.file.as_deref().filter(|path| *path != Path::new("-")).map(text_file).transpose()?;
    let has_other = resuming || args.prompt.is_some() || from_file.is_some();
    let piped = match () {
        () if streamed || (io::stdin().is_terminal() && !wants_stdin) => None,
        () if wants_stdin || !has_other || stdin_speaks() => Some(stdin()?),
        () => {
            terminal::note(
                "note: stdin stayed silent, so it is ignored. `--file -` waits for it; `</dev/null` skips it",
            );
            None
        }
    };
    let task = join([args.prompt.clone().filter(|prompt| prompt != "-"), from_file, piped]);
    if task.is_none() && !resuming && !streamed {
        let ways = "Give it as an argument, with --file or on stdin";
        return Err(Failure::usage(format!(
            "there is no task. {ways}: drover exec \"explain this project\""
        )));
    }
    Ok(task)
}

fn stdin_speaks() -> bool {
    let stdin = io::stdin();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&STDIN_PATIENCE)).is_ok_and(|ready| ready > 0)
}

/// Reads stdin to its end, and says so if that takes a while.
fn stdin() -> Result<String, Failure> {
    struct Announcing(bool);
    impl Read for Announcing {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if !self.0 && !stdin_speaks() {
                self.0 = true;
                terminal::note("note: waiting for stdin to end");
            }
            Ok(rustix::io::read(io::stdin(), buffer)?)
        }
    }
    drover_config::read_text_from(Announcing(false))
        .map_err(|error| Failure::usage(format!("cannot read stdin: {error}")))
}

fn join<const N: usize>(texts: [Option<String>; N]) -> Option<String> {
    let texts: Vec<_> =
        texts.iter().flatten().map(|text| text.trim_end()).filter(|t| !t.is_empty()).collect();
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

fn text_file(path: &Path) -> Result<String, Failure> {
    drover_config::read_text(path).map_err(|error| Failure::unreadable(path, error))
}

fn picture(path: &Path) -> Result<Picture, Failure> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_PICTURE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Failure::unreadable(path, error))? as u64 > LARGEST_PICTURE {
        return Err(Failure::unreadable(path, "it is larger than 64 MB"));
    }
    image::prepare(bytes).map_err(|error| Failure::unreadable(path, error))
}

fn schema(source: &str) -> Result<Value, Failure> {
    let inline = source.trim_start().starts_with('{');
    let text = if inline { source.to_owned() } else { text_file(Path::new(source))? };
    let usable = drover_config::parse_json(&text).and_then(|s| drover_kernel::check_schema(&s).map(|()| s));
    usable.map_err(|reason| Failure::usage(format!("--output-schema is not a valid JSON Schema: {reason}")))
}
