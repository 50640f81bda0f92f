//! A sampler with its settings checked, and how each is started.

use super::plan::Plan;
use super::starts;
use crate::backend::{Job, in_place};
use crate::sampler::ensemble::{Ensemble, EnsembleSettings};
use crate::sampler::gradient::{Gradient, GradientSettings, Nuts, Trajectories, TrajectorySettings};
use crate::sampler::lines::{EllipseMachine, Interval, LinesMachine, MetropolisMachine};
use crate::sampler::metropolis::Metropolis;
use crate::sampler::record::Record;
use crate::sampler::slices::{Grouping, Scales, SliceSettings, Slices};
use crate::sampler::spread::Spread;
use crate::sampler::tempering::Tempering;
use crate::sampler::transition::{Seen, Setup, Transition};
use crate::{Result, random};
use rand::RngExt;

/// The fewest and the most sweeps of slices that come before a sampler which is slow to find the posterior.
const SETTLING_SWEEPS: [usize; 2] = [2, 40];

#[derive(Clone)]
pub(super) enum Method {
    Slices(SliceSettings),
    Ensemble(EnsembleSettings),
    Metropolis {
        steps: usize,
        target_acceptance: f64,
    },
    /// With the rungs, if they are fixed.
    Tempering(SliceSettings, Option<usize>),
    Nuts(GradientSettings, u32),
    Trajectories(GradientSettings, TrajectorySettings),
}

/// Where the chains start. Points are in the plan's coordinates.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    Fresh,
    /// Where chains under another plan had got to.
    Carried(&'a [f64]),
    /// Exactly here; a checkpoint will replace all that the sampler would learn first.
    Resumed(&'a [f64]),
}

impl Method {
    pub fn start(mut self, plan: &Plan, start: Start, record: &mut Record) -> Result<Box<dyn Transition>> {
        let (model, device, seed, mut draws) = (&plan.model, &record.device.clone(), record.seed, None);
        if let Self::Slices(SliceSettings { scales: Scales::OfDraws(points), .. }) = &mut self {
            *points = match start {
                Start::Resumed(points) => points.to_vec(),
                _ => starts::from_pathfinder(plan, plan.chains.max(1000).max(8 * model.dimension), record)?,
            };
            draws = Some(&points[..]);
        }
        let starts = &match start {
            Start::Fresh => starts::for_chains(plan, draws, record)?,
            Start::Carried(points) | Start::Resumed(points) => points.to_vec(),
        };
        let setup = Setup { given: &plan.given, model, device, starts, seed };
        let mut settled = || match start {
            Start::Resumed(points) => Ok((points.to_vec(), Spread::unit(model.dimension))),
            _ => settle(setup, plan.warmup, record),
        };
        Ok(match self {
            Self::Slices(settings @ SliceSettings { grouping: Grouping::Gaussians(_), .. }) => {
                Box::new(Slices::<EllipseMachine>::new(setup, settings)?)
            }
            Self::Slices(settings) => Box::new(Slices::<LinesMachine>::new(setup, settings)?),
            Self::Ensemble(settings) => {
                let setup = Setup { starts: &settled()?.0, ..setup };
                match settings.is_slices {
                    true => Box::new(Ensemble::<LinesMachine>::new(setup, settings)?),
                    false => Box::new(Ensemble::<MetropolisMachine>::new(setup, settings)?),
                }
            }
            Self::Metropolis { steps, target_acceptance } => {
                let (starts, spread) = settled()?;
                Box::new(Metropolis::new(Setup { starts: &starts, ..setup }, spread, steps, target_acceptance)?)
            }
            Self::Tempering(settings, rungs) => Box::new(Tempering::new(setup, settings, rungs)?),
            Self::Nuts(settings, max_depth) => {
                let nuts = Nuts::new(max_depth, model.periods().iter().any(|[low, high]| low != high));
                Box::new(Gradient::new(setup, nuts, settings)?)
            }
            Self::Trajectories(settings, own) => {
                Box::new(Gradient::new(setup, Trajectories::new(own, model.dimension, seed), settings)?)
            }
        })
    }
}

/// Moves the starts by slices, which find scales that are out by many powers of ten. They also part
/// equal starts, without which an ensemble could lie in a plane that none of its moves leaves.
fn settle(setup: Setup, warmup: usize, record: &mut Record) -> Result<(Vec<f64>, Spread)> {
    let (dimension, chains) = (setup.model.dimension, setup.chains());
    let settings = SliceSettings {
        directions: None,
        steps: dimension,
        interval: Interval::Doubling,
        width: 4.0,
        max_expansions: 20,
        scales: Scales::Learnt,
        grouping: Grouping::Any,
    };
    let seed = random::stream(setup.seed, [random::SETTLING]).random();
    let mut slices = Slices::<LinesMachine>::new(Setup { seed, ..setup }, settings)?;
    let sweeps = (warmup / 4).clamp(SETTLING_SWEEPS[0], SETTLING_SWEEPS[1]);
    slices.begin_warmup(0, sweeps, None);
    let routes = in_place(chains);
    let mut records = vec![0.0; chains * (dimension + 1)];
    for sweep in 0..sweeps {
        record.tally.evaluations +=
            slices.run(Job { routes: &routes, first_draw: sweep as u32, draws: 1 }, &mut records)?.evaluations;
        slices.adapt(Seen { records: &records, chains, first_draw: sweep, draws: 1 })?;
    }
    Ok((records.chunks(dimension + 1).flat_map(|record| &record[..dimension]).copied().collect(), slices.spread))
}
