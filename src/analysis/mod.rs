//! Functions of draws: evidence, convergence diagnostics and moments. They know no model or device.

mod convergence;
mod evidence;
mod loo;
mod mixture;
pub(crate) mod moments;
mod psis;
pub(crate) mod ranks;
mod resample;

pub use convergence::{Convergence, NestedRhat};
pub(crate) use convergence::{Diagnoser, superchain_ends};
pub use evidence::{Estimate, Evidence, live_counts};
pub use loo::Loo;
pub(crate) use loo::{PointSums, error_of_sum};
pub(crate) use mixture::{Component, fit_mixture};
pub(crate) use psis::MAX_PARETO_K;
pub use psis::SmoothedWeights;
pub(crate) use resample::{resample, resample_rows};
