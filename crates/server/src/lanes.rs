//! The threads that sessions run on. A session stays on one, and a session that syncs its log holds up only that one.

use std::io;
use std::num::NonZero;
use std::sync::Mutex;

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::LocalSet;

use crate::lock;

const MOST_LANES: usize = 8;

type Task = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

/// They start as they are needed, and take turns.
#[derive(Default)]
pub(crate) struct Lanes(Mutex<Vec<UnboundedSender<Task>>>);

impl Lanes {
    pub(crate) fn run(&self, task: Task) -> io::Result<()> {
        static CORES: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let mut lanes = lock(&self.0);
        if lanes.len() < MOST_LANES.min(*CORES) {
            lanes.push(start()?);
        } else {
            lanes.rotate_left(1);
        }
        lanes[lanes.len() - 1].send(task).map_err(|_| io::Error::other("its thread has ended"))
    }
}

fn start() -> io::Result<UnboundedSender<Task>> {
    let (sender, mut tasks) = mpsc::unbounded_channel::<Task>();
    let lane = std::thread::Builder::new().name("sessions".into()).stack_size(8 << 20);
    let (started, outcome) = std::sync::mpsc::channel();
    lane.spawn(move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(error) => return drop(started.send(error)),
        };
        drop(started);
        LocalSet::new().block_on(&runtime, async {
            while let Some(task) = tasks.recv().await {
                tokio::task::spawn_local(task());
            }
        });
        runtime.shutdown_background();
    })?;
    outcome.recv().map_or(Ok(sender), Err)
}
