//! Carries a change from a hook to the session, and the verdict back.
//!
//! It is a pair of named pipes, since a sandbox may refuse sockets. The session opens them before any command runs,
//! and never by name again, so a command gains nothing by replacing them.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Baseline, Candidate, Finding, Passage, Sink, repository_root};

const QUESTIONS: &str = "questions";
const ANSWERS: &str = "answers";
/// These keep an answer smaller than a pipe, so that one which nobody reads cannot block the session.
const MOST_LISTED: usize = 20;
const LONGEST_ANSWER: usize = 6000;

/// What git is about to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Act {
    Commit,
    Push,
}

/// The session's side. It is called on a thread of its own, for one change at a time.
pub trait Judge: Send + 'static {
    fn scan(&self, passage: &Passage, baseline: &Baseline) -> Vec<Candidate>;

    /// The findings that stop the act.
    fn decide(&self, act: Act, candidates: Vec<Candidate>) -> Vec<Finding>;
}

#[derive(Serialize, Deserialize)]
enum Question {
    Begin { id: u64, act: Act, baseline: Baseline },
    Passage(Passage),
    End,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    id: u64,
    refusal: Option<String>,
}

/// While it lives, the pipe of questions has a writer, and so the thread sees no end to it.
pub(super) struct Server {
    _writer: File,
}

impl Server {
    pub(super) fn start(folder: &Path, judge: impl Judge) -> io::Result<Self> {
        fs::create_dir(folder)?;
        let (writer, answers) = (make_pipe(&folder.join(QUESTIONS))?, make_pipe(&folder.join(ANSWERS))?);
        let questions = File::open(folder.join(QUESTIONS))?;
        std::thread::Builder::new().name("shield".into()).spawn(move || serve(questions, answers, &judge))?;
        Ok(Self { _writer: writer })
    }
}

/// Opened both ways, a pipe does not wait for its other end.
fn make_pipe(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: `name` is a C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    File::options().read(true).write(true).open(path)
}

fn serve(questions: File, mut answers: File, judge: &impl Judge) -> io::Result<()> {
    // The candidates so far are absent once the change cannot be judged.
    let (mut open, mut found) = (None, None);
    for line in BufReader::new(questions).split(b'\n') {
        match (serde_json::from_slice(&line?), &open) {
            (Ok(Question::Begin { id, act, baseline }), _) => {
                (open, found) = (Some((id, act, baseline)), Some(Vec::new()));
            }
            (Ok(Question::Passage(passage)), Some((_, _, baseline))) => {
                let more = catch_unwind(AssertUnwindSafe(|| judge.scan(&passage, baseline))).ok();
                found = found.zip(more).map(|(mut found, more)| {
                    found.extend(more);
                    found
                });
            }
            (Ok(Question::End), &Some((id, act, _))) => {
                let decide = |found| catch_unwind(AssertUnwindSafe(|| judge.decide(act, found))).ok();
                let refusal = match found.take().and_then(decide) {
                    Some(findings) => (!findings.is_empty()).then(|| refusal(act, &findings)),
                    None => Some(format!(
                        "Shield failed to scan this {act}, which is a bug in drover. Tell the user."
                    )),
                };
                send(&mut answers, &Answer { id, refusal })?;
            }
            _ => found = None,
        }
    }
    Ok(())
}

fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(&[serde_json::to_vec(message)?, b"\n".into()].concat())
}

/// It names no way to waive a finding, since that is for the user to decide.
fn refusal(act: Act, findings: &[Finding]) -> String {
    let mut list: String =
        findings.iter().take(MOST_LISTED).map(|finding| format!("  {finding}\n")).collect();
    list.truncate(list.floor_char_boundary(LONGEST_ANSWER));
    if findings.len() > MOST_LISTED {
        list += &format!("  and {} more\n", findings.len() - MOST_LISTED);
    }
    let remedy = match act {
        Act::Commit => {
            "Read each value from the environment, or unstage and ignore its file, and commit again."
        }
        Act::Push => {
            "Each value must leave the commit that added it; a later commit that deletes it is not enough."
        }
    };
    format!(
        "Shield stopped this {act}, which adds what looks like a secret:\n{list}{remedy} \
        If one is no secret, tell the user, who can accept it. Do not work around this."
    )
}

/// Sends the session at `folder` what `read` gives, from the repository at `dir`. Returns whether git may go on, and
/// has said why if not.
pub(super) fn ask(
    folder: &Path,
    act: Act,
    dir: &Path,
    read: impl FnOnce(Sink<'_>) -> io::Result<()>,
) -> io::Result<bool> {
    let baseline = Baseline::load(repository_root(dir).unwrap_or(dir)).map_err(io::Error::other)?;
    let folder = folder.join(super::CHANNEL);
    let turn = File::open(&folder)?;
    turn.lock()?;
    let pipe = |flags| File::options().write(true).custom_flags(flags).open(folder.join(QUESTIONS));
    // This fails if the session has gone, where a plain open would wait for ever.
    pipe(libc::O_NONBLOCK)?;
    let (mut questions, answers) = (BufWriter::new(pipe(0)?), File::open(folder.join(ANSWERS))?);

    // A hook that was killed may have left half a line, or an answer, behind.
    let id = fastrand::u64(..);
    questions.write_all(b"\n")?;
    let mut sent = send(&mut questions, &Question::Begin { id, act, baseline });
    read(&mut |passage| {
        if sent.is_ok() {
            sent = send(&mut questions, &Question::Passage(passage));
        }
    })?;
    sent.and_then(|()| send(&mut questions, &Question::End)).and_then(|()| questions.flush())?;
    for line in BufReader::new(answers).split(b'\n') {
        if let Some(Answer { refusal, .. }) =
            serde_json::from_slice(&line?).ok().filter(|answer: &Answer| answer.id == id)
        {
            return Ok(refusal.inspect(|refusal| eprintln!("{refusal}")).is_none());
        }
    }
    Err(io::Error::other("the session has ended"))
}

impl std::fmt::Display for Act {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Commit => "commit",
            Self::Push => "push",
        })
    }
}
