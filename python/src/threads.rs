//! Where the library's work runs. It never takes rayon's global pool, whose threads a forked process would wait on.

use crate::errors::raise;
use manychain::Error;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::Mutex;

/// What a process keeps between calls. A forked child leaves its parent's alone.
pub struct Kept<K, V: 'static>(Mutex<Vec<(u32, K, &'static V)>>);

impl<K: PartialEq, V> Kept<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, key: K, make: impl FnOnce() -> manychain::Result<V>) -> manychain::Result<&'static V> {
        let (process, all) = (std::process::id(), || self.0.lock().expect("nothing panics under this lock"));
        if let Some(found) = all().iter().find(|found| found.0 == process && found.1 == key) {
            return Ok(found.2);
        }
        let made = &*Box::leak(Box::new(make()?));
        all().push((process, key, made));
        Ok(made)
    }
}

#[derive(Clone, Copy)]
pub enum Threads {
    /// This many, or one for each core.
    Pool(Option<usize>),
    /// The caller's alone, since a Python likelihood may count on that thread, and Ctrl-C reaches no other.
    Calling,
}

impl Threads {
    pub fn for_model(model: &manychain::Model, count: Option<usize>) -> Self {
        if model.black_box().is_some() { Self::Calling } else { Self::Pool(count) }
    }

    /// Does the work without the interpreter's lock.
    pub fn run<T: Send>(self, py: Python, work: impl FnOnce() -> manychain::Result<T> + Send) -> PyResult<T> {
        static POOLS: Kept<usize, ThreadPool> = Kept::new();
        let build = |count, builder: ThreadPoolBuilder| {
            let pool = builder.num_threads(count).stack_size(16 << 20).build();
            pool.map_err(|cause| Error::Input(format!("cannot start that many threads: {cause}")))
        };
        let attempt = || match self {
            Self::Pool(Some(count)) if !(1..=1024).contains(&count) => {
                Err(Error::Input(format!("`threads` must be from 1 to 1024, not {count}")))
            }
            Self::Pool(count) => {
                let count = count.unwrap_or(0);
                POOLS.get(count, || build(count, ThreadPoolBuilder::new()))?.install(work)
            }
            Self::Calling => {
                if rayon::current_thread_index().is_none() {
                    std::mem::forget(build(1, ThreadPoolBuilder::new().use_current_thread())?);
                }
                work()
            }
        };
        py.detach(attempt).map_err(raise)
    }
}

/// On every core.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> manychain::Result<T> + Send) -> PyResult<T> {
    Threads::Pool(None).run(py, work)
}
