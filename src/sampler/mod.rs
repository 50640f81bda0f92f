//! The host half of each sampler: what spans chains, in f64, written once for both backends.

mod either;
mod ensemble;
mod gradient;
mod lines;
mod mcmc;
mod merge;
mod metropolis;
mod nan;
mod nested;
mod pathfinder;
#[cfg(test)]
mod plain_random;
mod precision;
mod prior_check;
mod record;
mod refine;
mod repeat;
mod slices;
mod solvers;
mod spread;
mod tempering;
mod transition;
mod weighted;

pub(crate) use either::{Draws, State};
pub use either::{Run, Settings};
pub use ensemble::Move;
pub use gradient::{AcceptanceMean, Criterion, Jitter, Metric};
pub use lines::Interval;
pub use mcmc::{Block, Centring, ChainRun, Init, Mcmc, McmcState, Precondition, Sampler};
pub use nested::{Nested, NestedRun, NestedState};
pub use prior_check::PriorCheck;

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// From 0 to 1. For a nested run it is an estimate, and may fall.
    pub fraction: f64,
    /// Whether chains are still warming up.
    pub warming_up: bool,
    /// ln Z as it would be if a nested run stopped now.
    pub log_evidence: Option<f64>,
    /// Evaluations of the density so far.
    pub evaluations: u64,
}

/// Runs `work` on a rayon thread, where starting parallel work is quick.
fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

/// The most bytes that a run's points may take.
const MAX_BYTES: f64 = 64e9;
/// Copies of each point that a run holds at its end: as coordinates, as columns, and on their way to a file.
const COPIES: usize = 3;

/// Refuses what memory cannot hold. Reserving touches no page, and fails under a limit on the address space.
fn check_size(count: usize, what: &str, dimension: usize) -> crate::Result<()> {
    let bytes = count as f64 * (8 * COPIES * (dimension + 4)) as f64;
    crate::error::ensure!(
        bytes <= MAX_BYTES && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_ok(),
        "{count} {what} in {dimension} dimensions would need {:.1} GB, which is more than this process can have; use fewer",
        bytes * 1e-9
    );
    Ok(())
}
