//! Densities that are fitted to a run's draws, and stand in for its posterior.

mod fit;
mod flow;
mod network;
mod open;
mod proposal;
mod training;

pub use fit::FlowFit;
pub use flow::Flow;
pub(crate) use open::{Open, Sample};
pub(crate) use proposal::Proposal;
pub use training::FlowTraining;
