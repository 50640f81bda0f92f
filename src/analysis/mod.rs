//! Functions of draws: evidence, convergence diagnostics and moments. They know no model or device.

mod convergence;
mod evidence;
pub(crate) mod moments;
mod psis;
mod ranks;

pub(crate) use convergence::Diagnoser;
pub use convergence::{Convergence, NestedRhat};
pub use evidence::{Estimate, Evidence, live_counts};
pub use psis::SmoothedWeights;
