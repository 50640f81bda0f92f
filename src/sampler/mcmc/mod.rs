//! Many Markov chains at once.

mod approximate;
#[cfg(test)]
mod calibration_tests;
mod diagnosis;
mod kept;
mod merge;
mod method;
mod options;
mod plan;
mod run;
mod starts;
mod state;
mod strays;
mod walk;

pub(crate) use kept::Kept;
pub(super) use merge::merge;
pub use run::ChainRun;
pub use state::{Block, McmcState};

use super::ensemble::Move;
use super::gradient::{AcceptanceMean, Criterion, Jitter, Metric};
use super::lines::Interval;
use crate::archive::{Archive, exchange};
use crate::{Device, Model, Result};
use serde::{Deserialize, Serialize};

/// How chains move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Sampler {
    /// Slices for a small model or one that is not smooth, and otherwise a gradient sampler.
    #[default]
    Auto,
    /// Slices along each axis, in a random order. It copes with funnels, and is slow on ridges.
    Coordinate,
    /// Slices along random directions. With preconditioning, correlations do not slow it.
    HitAndRun,
    /// Hit-and-run within one block of parameters after another, each with its own covariance.
    Block,
    /// Slices along directions from the other walkers, as in zeus.
    Ensemble,
    /// The stretch move or differential evolution, as in emcee.
    Stretch,
    /// Slices around ellipses, for parameters with Gaussian priors and a weak likelihood.
    Elliptical,
    /// A random walk, with a proposal learnt in the warm-up.
    Metropolis,
    /// Ladders of tempered chains, which weigh separate modes and give the evidence.
    Tempering,
    /// Hamiltonian Monte Carlo with a fixed, jittered length.
    Hmc,
    /// The no-U-turn sampler, which finds each trajectory's length.
    Nuts,
    /// Hamiltonian Monte Carlo with one length learnt from all chains: quicker than NUTS when they are many.
    Chees,
    /// Microcanonical dynamics, first unadjusted and then exact, for thousands of short chains.
    Laps,
    /// No chains: Gaussians from optimisation, corrected by importance sampling.
    Pathfinder,
}

impl std::fmt::Display for Sampler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").replace("AndRun", "-and-run").to_lowercase())
    }
}

/// Where a slice sampler's scales come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Precondition {
    /// Nowhere: every direction has length 1.
    None,
    /// The covariance of all the chains during the warm-up.
    #[default]
    Warmup,
    /// The covariance of Pathfinder's draws, at which the chains then start.
    Pathfinder,
    /// This covariance of the parameters' elements, row after row.
    Covariance(Vec<f64>),
}

impl Precondition {
    /// Reads a covariance from a `.npy` file, or from the key `covariance` of a JSON file.
    pub fn from_file(path: impl AsRef<std::path::Path>) -> Result<Self> {
        crate::model::read_numbers(path.as_ref(), "covariance").map(Self::Covariance)
    }
}

/// Where chains start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Init {
    /// At draws from the prior. From a vague one, chains that share their tuning may never arrive.
    Prior,
    /// Each where Pathfinder leads from a prior draw. Chains stay in the modes that they find, so R-hat can see them.
    Paths,
    /// At distinct draws from all Pathfinder's paths, by weight. Light modes get no chains.
    Pathfinder,
}

/// The coordinates of parameters whose prior's location or scale depends on other parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Centring {
    /// Standard scores, except where the warm-up finds that the data outweigh the prior.
    #[default]
    Auto,
    /// The parameters as they are written.
    Written,
}

/// Declares the settings, each optional and each with a method of its name.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        /// The settings of a run of chains, which gives the posterior.
        ///
        /// A setting that the chosen sampler does not have is an error.
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct Mcmc<'a> {
            pub(super) model: &'a Model,
            $(pub(super) $name: Option<$type>,)*
        }

        impl<'a> Mcmc<'a> {
            /// The default settings.
            pub fn new(model: &'a Model) -> Self {
                Self { model, $($name: None,)* }
            }

            pub(super) fn exchange(&mut self, archive: &mut Archive) -> std::io::Result<()> {
                exchange!(archive: $(self.$name),*)
            }

            $($(#[$doc])*
            pub fn $name(self, $name: $type) -> Self {
                Self { $name: Some($name), ..self }
            })*
        }
    };
}

settings! {
    /// How chains move.
    sampler: Sampler,
    /// Chains, walkers, ladders or Pathfinder's paths. The default depends on the sampler, the device and the model's cost.
    chains: usize,
    /// Draws that each chain makes, and discards, while it finds the posterior and is tuned.
    warmup: usize,
    /// Draws that each chain keeps. If neither this nor the warm-up is given, a run goes on until it
    /// has converged or its budget is spent.
    draws: usize,
    /// Where chains start: by default at prior draws, or by their own paths if those lie far from the posterior.
    init: Init,
    /// Starts the chains at these rows of the parameters' elements. By default each row is one chain's.
starts: Vec<f64>,
/// Whether hierarchical parameters are non-centred where that helps.
centring: Centring,
    /// Makes the run repeatable on one device. Without it a seed is chosen and recorded.
    seed: u64,
    /// Also finds the evidence, by importance sampling from a fit to the draws.
    refine: bool,

    /// Steps in each draw: by default one slice step or five Metropolis steps for each dimension.
    steps: usize,
    /// How a slice step finds its bracket.
    interval: Interval,
    /// The first bracket's width: by default 4 standard deviations, or 1 without preconditioning.
    width: f64,
    /// How often one slice step may grow its bracket: by default 64 steps out, or 10 doublings.
    max_expansions: u32,
    /// Where a slice sampler's scales come from.
    precondition: Precondition,
    /// The blocks of [`Sampler::Block`], by the names of parameters or elements. Any other parameter is a block of its own.
    blocks: Vec<Vec<String>>,
    /// An ensemble's moves, each with its share: by default differential slices, or the stretch move.
    moves: Vec<(Move, f64)>,
    /// Fixes the rungs of each ladder. Otherwise the warm-up finds how many are needed.
    rungs: usize,

    /// The form of a gradient sampler's metric.
    metric: Metric,
    /// The acceptance rate that the step size is tuned to: by default 0.8 for NUTS, 0.651 for HMC and
    /// ChEES, 0.7 or 0.9 for LAPS, and 0.234 for Metropolis. A higher one gives smaller steps.
    target_acceptance: f64,
    /// How the chains' acceptance rates are pooled: by default harmonic for HMC and ChEES.
    acceptance_mean: AcceptanceMean,
    /// Fixes the step size, in whitened coordinates.
    step_size: f64,
    /// NUTS doubles a trajectory at most this often: by default, and at most, 10.
    max_depth: u32,
    /// The steps in the longest trajectory of HMC or LAPS: by default enough to cross the posterior.
    leapfrogs: usize,
    /// How each trajectory's share of the longest is chosen.
    jitter: Jitter,
    /// What ChEES lengthens trajectories for.
    criterion: Criterion,
    /// Empirical HMC: ChEES draws its lengths from those at which the criterion stopped rising in the warm-up.
    empirical: bool,
    /// The rate at which ChEES learns the logarithm of its length: by default 0.025.
    adam_rate: f64,
}

impl<'a> Mcmc<'a> {
    /// Runs to the end.
    pub fn run(&self, device: &Device) -> Result<ChainRun> {
        super::in_pool(|| self.start(device)?.finish())
    }

    /// Compiles the model and starts the chains, for stepping from your own loop.
    pub fn start(&self, device: &Device) -> Result<McmcState<'a>> {
        self.model.need_likelihood()?;
        McmcState::new(self, device.for_run(self.model, || self.load())?)
    }
}
