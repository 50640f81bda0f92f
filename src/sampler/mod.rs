//! The host half of each sampler: what spans chains, in f64, written once for both backends.

mod ensemble;
mod gradient;
mod lines;
mod mcmc;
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
mod slices;
mod spread;
mod tempering;
mod transition;
mod weighted;

pub use ensemble::Move;
pub use gradient::{AcceptanceMean, Criterion, Jitter, Metric};
pub use lines::Interval;
pub use mcmc::{Block, ChainRun, Init, Mcmc, McmcState, Precondition, Sampler};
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

/// The most numbers that a run's points may hold: 16 GB.
const MAX_POINT_VALUES: f64 = 2e9;

fn check_size(count: usize, what: &str, dimension: usize) -> crate::Result<()> {
    let values = count as f64 * (dimension + 8) as f64;
    crate::error::ensure!(
        values <= MAX_POINT_VALUES,
        "{count} {what} in {dimension} dimensions would need {:.0} GB; use fewer",
        values * 8e-9
    );
    Ok(())
}
