//! Bayesian sampling with thousands of chains or live points at once, on any GPU or CPU.
//!
//! Write priors and a likelihood as a [`Model`], choose a [`Device`], and run [`Nested`] for the
//! evidence and the posterior, or [`Mcmc`] for the posterior alone.
//!
//! ```
//! use manychain::{Device, Model, Nested};
//!
//! const SOURCE: &str = "
//!     data x, y
//!     m ~ uniform(-5, 5)
//!     c ~ uniform(-5, 5)
//!     y ~ normal(m * x + c, 0.5)
//! ";
//! let (x, y) = ([0.0, 1.0, 2.0, 3.0], [1.1, 2.8, 5.2, 6.9]);
//! let model = Model::parse(SOURCE, [("x", &x), ("y", &y)])?;
//! let run = Nested::new(&model).live(4096).seed(1).run(&Device::auto()?)?;
//! println!("ln Z = {}", run.log_evidence());
//! assert!((run.summary().parameters["m"].mean.unwrap() - 1.98).abs() < 0.05);
//! # Ok::<(), manychain::Error>(())
//! ```

pub mod analysis;
mod archive;
mod backend;
mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod comparison;
mod error;
mod graph;
mod model;
mod numeric;
mod random;
pub mod render;
mod report;
mod sampler;
mod simd;
mod store;
pub mod summary;
mod surrogate;

pub use backend::{Device, DeviceInfo, DeviceKind, Precision};
pub use bench::{Bench, BenchCase, BenchResults, BenchSeries, Timing};
pub use comparison::{Compared, Comparison};
pub use error::{Error, Result};
pub use model::{
    Abilities, BUILT_IN_MODELS, BlackBox, BuiltIn, Calls, EXCLUDED, Failure, LogDensity, Model, ModelBuilder,
    Observation, Rows, Variable,
};
pub use report::Report;
pub use sampler::{
    AcceptanceMean, Block, Centring, ChainRun, Criterion, Init, Interval, Jitter, Mcmc, McmcState, Metric, Move,
    Nested, NestedRun, NestedState, Precondition, PriorCheck, Progress, Run, Sampler, Settings,
};
pub use store::{Axis, CsvRows, Extras, GroupArray, Heading, RunFolder, Sampling};
pub use summary::Summary;
pub use surrogate::{Flow, FlowFit, FlowTraining};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryManual;
