//! Many Markov chains at once.

mod run;
mod state;
mod warmup;

pub use run::ChainRun;
pub use state::{Block, McmcState};

use super::lines::Interval;
use super::spread::MAX_DENSE;
use crate::error::ensure;
use crate::{Device, DeviceKind, Error, Model, Result};
use nalgebra::DMatrix;

/// How chains move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Sampler {
    /// Coordinate slices, or hit-and-run if the warm-up finds strong correlations.
    #[default]
    Auto,
    /// Slices along each axis, in a random order. It copes with funnels, and is slow on ridges.
    Coordinate,
    /// Slices along random directions. With preconditioning, correlations do not slow it.
    HitAndRun,
}

/// Where a slice sampler's scales come from.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Precondition {
    /// Nowhere: every direction has length 1.
    None,
    /// The covariance of all the chains during the warm-up.
    #[default]
    Warmup,
    /// This covariance of the parameters' elements, row after row.
    Covariance(Vec<f64>),
}

impl Precondition {
    /// Reads a covariance from a `.npy` file, or from the key `covariance` of a JSON file.
    pub fn from_file(path: impl AsRef<std::path::Path>) -> Result<Self> {
        crate::model::read_numbers(path.as_ref(), "covariance").map(Self::Covariance)
    }
}

/// The settings of a run of chains, which gives the posterior.
#[derive(Clone, Debug)]
#[must_use]
pub struct Mcmc<'a> {
    model: &'a Model,
    sampler: Sampler,
    chains: Option<usize>,
    warmup: Option<usize>,
    draws: Option<usize>,
    steps: Option<usize>,
    interval: Interval,
    width: Option<f64>,
    max_expansions: Option<u32>,
    precondition: Precondition,
    seed: Option<u64>,
}

/// The settings, checked and with their defaults filled in.
#[derive(Clone)]
struct Plan {
    sampler: Sampler,
    chains: usize,
    superchains: Option<usize>,
    warmup: usize,
    draws: usize,
    /// Whether a run that has not converged may go on for longer.
    may_extend: bool,
    steps: usize,
    interval: Interval,
    width: f64,
    max_expansions: u32,
    learns_scales: bool,
    covariance: Option<DMatrix<f64>>,
}

/// A bracket may double this often before f32 cannot place a point in it.
const MAX_DOUBLINGS: u32 = 30;
const MAX_DRAWS: usize = 1_000_000_000;

impl<'a> Mcmc<'a> {
    /// The default settings.
    pub fn new(model: &'a Model) -> Self {
        let (sampler, interval, precondition) = Default::default();
        Self {
            model,
            sampler,
            chains: None,
            warmup: None,
            draws: None,
            steps: None,
            interval,
            width: None,
            max_expansions: None,
            precondition,
            seed: None,
        }
    }

    /// How chains move.
    pub fn sampler(self, sampler: Sampler) -> Self {
        Self { sampler, ..self }
    }

    /// Chains: by default 64 on the CPU and 1,024 on a GPU.
    pub fn chains(self, chains: usize) -> Self {
        Self { chains: Some(chains), ..self }
    }

    /// Draws that each chain makes, and discards, while it finds the posterior: by default 250.
    pub fn warmup(self, draws: usize) -> Self {
        Self { warmup: Some(draws), ..self }
    }

    /// Draws that each chain keeps: by default 500, or 250 with 1,024 chains or more. If neither this nor
    /// the warm-up is given, a run that has not converged goes on with twice as many, up to five times.
    pub fn draws(self, draws: usize) -> Self {
        Self { draws: Some(draws), ..self }
    }

    /// Slice steps in each draw: by default one for each dimension.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// How a step finds its bracket.
    pub fn interval(self, interval: Interval) -> Self {
        Self { interval, ..self }
    }

    /// The first bracket's width: by default 4 standard deviations, or 1 without preconditioning.
    pub fn width(self, width: f64) -> Self {
        Self { width: Some(width), ..self }
    }

    /// How often one step may grow its bracket: by default 64 steps out, or 10 doublings.
    pub fn max_expansions(self, expansions: u32) -> Self {
        Self { max_expansions: Some(expansions), ..self }
    }

    /// Where the scales come from.
    pub fn precondition(self, precondition: Precondition) -> Self {
        Self { precondition, ..self }
    }

    /// Makes the run repeatable on one device. Without it a seed is chosen and recorded.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Runs to the end.
    pub fn run(&self, device: &Device) -> Result<ChainRun> {
        super::in_pool(|| self.start(device)?.finish())
    }

    /// Compiles the model and starts the chains at prior draws, for stepping from your own loop.
    pub fn start(&self, device: &Device) -> Result<McmcState<'a>> {
        let device = device.for_model(self.model)?;
        McmcState::new(self.model, self.plan(&device)?, device, self.seed)
    }

    fn plan(&self, device: &Device) -> Result<Plan> {
        let (dimension, info) = (self.model.dimension, device.info());
        let chains = self.chains.unwrap_or(if info.kind == DeviceKind::Gpu && !info.software { 1024 } else { 64 });
        let (warmup, draws) =
            (self.warmup.unwrap_or(250), self.draws.unwrap_or(if chains >= 1024 { 250 } else { 500 }));
        let steps = self.steps.unwrap_or(dimension);
        let width = self.width.unwrap_or(if self.precondition == Precondition::None { 1.0 } else { 4.0 });
        let (usual_expansions, most_expansions) =
            if self.interval == Interval::Doubling { (10, MAX_DOUBLINGS) } else { (64, 100_000) };
        ensure!(chains >= 1, "`chains` must be at least 1");
        super::check_size(chains, "chains", dimension)?;
        ensure!((1..=MAX_DRAWS).contains(&draws), "`draws` must be from 1 to {MAX_DRAWS}, not {draws}");
        ensure!(warmup <= MAX_DRAWS, "`warmup` must be at most {MAX_DRAWS}, not {warmup}");
        ensure!((1..=1_000_000).contains(&steps), "`steps` must be from 1 to 1000000, not {steps}");
        ensure!((1e-30..=1e30).contains(&width), "`width` must be a positive number from 1e-30 to 1e30, not {width:?}");
        ensure!(
            self.sampler != Sampler::HitAndRun || dimension <= 4 * MAX_DENSE,
            "hit-and-run takes at most {} dimensions; use `coordinate`",
            4 * MAX_DENSE
        );
        let covariance = match &self.precondition {
            Precondition::Covariance(values) => {
                ensure!(
                    values.len() == dimension * dimension,
                    "the covariance must be {dimension} × {dimension}, but has {} values",
                    values.len()
                );
                crate::model::factor(values, dimension)
                    .map_err(|fault| Error::Input(format!("the given covariance {fault}")))?;
                Some(DMatrix::from_row_slice(dimension, dimension, values))
            }
            _ => None,
        };
        Ok(Plan {
            sampler: self.sampler,
            chains,
            superchains: (chains >= 64 && chains > draws).then(|| chains.isqrt().min(64)),
            warmup,
            draws,
            may_extend: self.warmup.is_none() && self.draws.is_none(),
            steps,
            interval: self.interval,
            width,
            max_expansions: self.max_expansions.unwrap_or(usual_expansions).min(most_expansions),
            learns_scales: self.precondition == Precondition::Warmup,
            covariance,
        })
    }
}
