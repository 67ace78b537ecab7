//! Starts processes in what a session's commands share: its namespaces, and one Landlock domain.
//!
//! The domain lets them signal each other and nothing else. A thread passes its domain on to its children and
//! can never leave it, so one thread is set aside to start them.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, mpsc};

use landlock::{Ruleset, RulesetAttr, RulesetCreated, Scope};

use super::Executable;
use super::restrict::allowing_moves;
use crate::lock;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Domain {
    executable: Executable,
    namespaces: Arc<[OwnedFd]>,
    jobs: mpsc::Sender<Job>,
    /// The processes that were started here, some of which may have exited.
    started: Mutex<Vec<u32>>,
}

impl Domain {
    pub(super) fn new(executable: Executable, namespaces: Vec<OwnedFd>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let will_mount = !namespaces.is_empty();
        std::thread::Builder::new().name("sandbox".into()).spawn(move || {
            let scoped = Ruleset::default().scope(Scope::Signal | Scope::AbstractUnixSocket);
            let ruleset = scoped.and_then(if will_mount { Ruleset::create } else { allowing_moves });
            if let Err(error) = ruleset.and_then(RulesetCreated::restrict_self) {
                tracing::warn!(%error, "commands will be able to signal other processes");
            }
            queue.into_iter().for_each(|job| job());
        })?;
        Ok(Self { executable, namespaces: namespaces.into(), jobs, started: Mutex::default() })
    }

    pub(super) fn executable(&self) -> &Executable {
        &self.executable
    }

    pub(super) fn spawn(&self, mut command: tokio::process::Command) -> io::Result<tokio::process::Child> {
        self.join(command.as_std_mut());
        let runtime = tokio::runtime::Handle::current();
        let child = self.run(move || {
            let _entered = runtime.enter();
            command.spawn()
        })?;
        let mut started = lock(&self.started);
        started.retain(|id| parent(*id) == Some(std::process::id()));
        started.extend(child.id());
        Ok(child)
    }

    pub(super) fn output(&self, mut command: Command) -> io::Result<Output> {
        self.join(&mut command);
        self.run(move || command.output())
    }

    /// The processes below those that were started here.
    pub(super) fn members(&self) -> Vec<u32> {
        let all = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others: Vec<(u32, u32)> = ids.filter_map(|id| Some((id, parent(id)?))).collect();
        let mut parents = lock(&self.started).clone();
        parents.retain(|id| others.contains(&(*id, std::process::id())));
        let mut members = Vec::new();
        while let Some(next) = parents.pop() {
            members.push(next);
            parents.extend(others.extract_if(.., |(_, parent)| *parent == next).map(|(id, _)| id));
        }
        members
    }

    fn join(&self, command: &mut Command) {
        self.executable.pass_to(command);
        let namespaces = self.namespaces.clone();
        let join = move || {
            let mut each = namespaces.iter().map(AsFd::as_fd);
            Ok(each.try_for_each(|namespace| rustix::thread::move_into_link_name_space(namespace, None))?)
        };
        // SAFETY: `join` makes only `setns` calls, and does not allocate.
        unsafe { command.pre_exec(join) };
    }

    fn run<T: Send + 'static>(&self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (result, results) = mpsc::channel();
        let _ = self.jobs.send(Box::new(move || drop(result.send(job()))));
        results.recv().map_err(|_| io::Error::other("the sandbox's thread has ended"))?
    }
}

fn parent(id: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{id}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}
