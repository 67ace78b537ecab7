//! Measures the time that a script spends computing, for both of the threads that watch it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// It starts out stopped.
#[derive(Clone, Default)]
pub(crate) struct Stopwatch(Arc<Mutex<Reading>>);

#[derive(Default)]
struct Reading {
    earlier: Duration,
    running_since: Option<Instant>,
}

impl Stopwatch {
    pub(crate) fn start(&self) {
        self.reading().running_since = Some(Instant::now());
    }

    /// Leaves the time that `wait` takes out of the count.
    pub(crate) fn pause_for<T>(&self, wait: impl FnOnce() -> T) -> T {
        let earlier = self.elapsed();
        *self.reading() = Reading { earlier, running_since: None };
        let result = wait();
        self.start();
        result
    }

    pub(crate) fn elapsed(&self) -> Duration {
        let reading = self.reading();
        reading.earlier + reading.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn reading(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
