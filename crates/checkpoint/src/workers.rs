//! Spreads work over threads, which start only once there is enough of it.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// More threads than this mostly contend inside the kernel.
const MAX_THREADS: usize = 8;

/// The threads end when this is dropped, so an idle session has none.
#[derive(Default)]
pub(crate) struct Workers(OnceLock<Option<ThreadPool>>);

impl Workers {
    pub(crate) fn map<T: Sync, R: Send>(
        &self,
        spread: bool,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        let start = || {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS)).stack_size(8 << 20).build().ok()
        };
        match (spread && items.len() > 1).then(|| self.0.get_or_init(start)) {
            Some(Some(pool)) => pool.install(|| items.par_iter().map(&work).collect()),
            _ => items.iter().map(work).collect(),
        }
    }
}
