//! Checks each sampler's own settings, and fills in their defaults.

use super::method::Method;
use super::{Mcmc, Precondition, Sampler};
use crate::error::ensure;
use crate::sampler::ensemble::{EnsembleSettings, Move};
use crate::sampler::gradient::{
    AcceptanceMean, GradientSettings, Length, MAX_DEPTH, Metric, Trajectories, TrajectorySettings,
};
use crate::sampler::lines::{Directions, Interval};
use crate::sampler::slices::{Grouping, Scales, SliceSettings};
use crate::sampler::spread::MAX_DENSE;
use crate::sampler::tempering::MAX_RUNGS;
use crate::{Error, Result};

/// A bracket may double this often before f32 cannot place a point in it.
const MAX_DOUBLINGS: u32 = 30;
/// A table of dense directions takes no more dimensions.
const MAX_TABLE_DIMENSION: usize = 4 * MAX_DENSE;
/// A slice step takes about as many evaluations as this many Metropolis steps.
const METROPOLIS_STEPS: usize = 5;

impl Mcmc<'_> {
    /// None for Pathfinder, which has no chains.
    pub(super) fn method(&self, sampler: Sampler, is_automatic: bool) -> Result<Option<Method>> {
        use Sampler::{Block, Coordinate, Elliptical, Ensemble, HitAndRun, Metropolis, Pathfinder, Stretch, Tempering};
        let dimension = self.model.dimension;
        let steps = self
            .steps
            .unwrap_or(dimension * if matches!(sampler, Stretch | Metropolis) { METROPOLIS_STEPS } else { 1 });
        ensure!(
            self.steps.is_none_or(|steps| (1..=1_000_000).contains(&steps)),
            "`steps` must be from 1 to 1000000, not {steps}"
        );
        ensure!(
            self.target_acceptance.is_none_or(|rate| rate > 0.0 && rate < 1.0),
            "`target-acceptance` must be between 0 and 1"
        );
        ensure!(
            !matches!(sampler, HitAndRun | Block | Ensemble | Stretch | Metropolis) || dimension <= MAX_TABLE_DIMENSION,
            "`{sampler}` takes at most {MAX_TABLE_DIMENSION} dimensions; use `coordinate` or a gradient sampler"
        );
        Ok(Some(match sampler {
            Coordinate | HitAndRun | Block | Elliptical => {
                Method::Slices(self.slice_settings(sampler, is_automatic, steps)?)
            }
            Ensemble | Stretch => Method::Ensemble(self.ensemble_settings(sampler, steps)?),
            Metropolis => Method::Metropolis { steps, target_acceptance: self.target_acceptance.unwrap_or(0.234) },
            Tempering => {
                self.model.need_proper_prior("`tempering`")?;
                ensure!(
                    self.rungs.is_none_or(|rungs| (2..=MAX_RUNGS).contains(&rungs)),
                    "`rungs` must be from 2 to {MAX_RUNGS}"
                );
                Method::Tempering(self.slice_settings(sampler, is_automatic, steps)?, self.rungs)
            }
            Pathfinder => return Ok(None),
            _ => self.gradient_method(sampler)?,
        }))
    }

    fn ensemble_settings(&self, sampler: Sampler, steps: usize) -> Result<EnsembleSettings> {
        let is_slices = sampler == Sampler::Ensemble;
        let own: &[Move] = match is_slices {
            true => &[Move::Differential, Move::Gaussian, Move::Kde, Move::Global],
            false => &[Move::Stretch, Move::Differential],
        };
        let moves = self.moves.clone().unwrap_or(vec![(own[0], 1.0)]);
        for (index, &(kind, share)) in moves.iter().enumerate() {
            let (name, names) = (kind.name(), own.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", "));
            ensure!(own.contains(&kind), "`{sampler}` has no move `{name}`; it has {names}");
            ensure!(
                share > 0.0 && share < 1e300,
                "the share of the move `{name}` must be a positive number, not {share:?}"
            );
            ensure!(moves[..index].iter().all(|earlier| earlier.0 != kind), "the move `{name}` is given twice");
        }
        ensure!(!moves.is_empty(), "`moves` must name at least one move");
        let total: f64 = moves.iter().map(|(_, share)| share).sum();
        let moves = moves.into_iter().map(|(kind, share)| (kind, share / total)).collect();
        Ok(EnsembleSettings { moves, steps, is_slices, stretch_power: (self.model.dimension - 1) as f64 })
    }

    /// The coordinates of each block: those named, and then what is left of each parameter.
    fn block_coordinates(&self) -> Result<Vec<Vec<usize>>> {
        let (mut is_taken, mut blocks) = (vec![false; self.model.dimension], Vec::new());
        for names in self.blocks.iter().flatten() {
            let mut block = Vec::new();
            for name in names {
                let found = self.model.parameter_coordinates().find_map(|(variable, own)| {
                    let element = || variable.element_names().iter().position(|element| element == name);
                    let element = || {
                        element().filter(|_| own.len() == variable.size()).map(|at| own.start + at..own.start + at + 1)
                    };
                    if variable.name == *name { Some(own.clone()) } else { element() }
                });
                let known: Vec<&str> =
                    self.model.parameter_coordinates().map(|(variable, _)| &*variable.name).collect();
                let missing = || {
                    format!(
                        "a block names `{name}`, which is no parameter or element of one; the parameters are {}",
                        known.join(", ")
                    )
                };
                let own = found.ok_or_else(|| Error::Input(missing()))?;
                ensure!(!is_taken[own.clone()].contains(&true), "`{name}` is in the blocks twice");
                is_taken[own.clone()].fill(true);
                block.extend(own);
            }
            blocks.push(block);
        }
        let rest = self.model.parameter_coordinates().map(|(_, own)| own.filter(|&axis| !is_taken[axis]).collect());
        Ok(blocks.into_iter().chain(rest).filter(|block: &Vec<usize>| !block.is_empty()).collect())
    }

    fn gaussian_coordinates(&self) -> Result<Vec<bool>> {
        let marks = self.model.gaussian_coordinates();
        ensure!(
            marks.contains(&true),
            "`elliptical` moves parameters whose prior is `normal` or `mvnormal`, without `in` or `sorted`, and this model has none; give one such a prior, or use `hit-and-run`"
        );
        Ok(marks)
    }

    fn slice_settings(&self, sampler: Sampler, is_automatic: bool, steps: usize) -> Result<SliceSettings> {
        let (dimension, interval) = (self.model.dimension, self.interval.unwrap_or_default());
        let scales = match self.precondition.clone().unwrap_or_default() {
            Precondition::None => Scales::Unit,
            Precondition::Warmup => Scales::Learnt,
            Precondition::Pathfinder => Scales::OfDraws(vec![]),
            Precondition::Covariance(values) => {
                ensure!(
                    values.len() == dimension * dimension,
                    "the covariance must be {dimension} × {dimension}, but has {} values",
                    values.len()
                );
                crate::model::factor(&values, dimension)
                    .map_err(|fault| Error::Input(format!("the given covariance {fault}")))?;
                Scales::Given(nalgebra::DMatrix::from_row_slice(dimension, dimension, &values))
            }
        };
        let width = self.width.unwrap_or(if matches!(scales, Scales::Unit) { 1.0 } else { 4.0 });
        let (usual_expansions, most_expansions) =
            if interval == Interval::Doubling { (10, MAX_DOUBLINGS) } else { (64, 100_000) };
        ensure!((1e-30..=1e30).contains(&width), "`width` must be a positive number from 1e-30 to 1e30, not {width:?}");
        let (directions, grouping) = match sampler {
            Sampler::HitAndRun => (Directions::Random, Grouping::Any),
            Sampler::Block => (Directions::Random, Grouping::Blocks(self.block_coordinates()?)),
            Sampler::Elliptical => (Directions::Axes, Grouping::Gaussians(self.gaussian_coordinates()?)),
            _ => (Directions::Axes, Grouping::Any),
        };
        let directions = (!is_automatic || sampler != Sampler::Coordinate).then_some(directions);
        Ok(SliceSettings {
            directions,
            steps,
            interval,
            width,
            max_expansions: self.max_expansions.unwrap_or(usual_expansions).min(most_expansions),
            scales,
            grouping,
        })
    }

    fn gradient_method(&self, sampler: Sampler) -> Result<Method> {
        let (dimension, metric, criterion) =
            (self.model.dimension, self.metric.unwrap_or_default(), self.criterion.unwrap_or_default());
        let (max_depth, rate) = (self.max_depth.unwrap_or(MAX_DEPTH), self.adam_rate.unwrap_or(0.025));
        ensure!((1..=MAX_DEPTH).contains(&max_depth), "`max-depth` must be from 1 to {MAX_DEPTH}, not {max_depth}");
        ensure!(rate > 0.0 && rate <= 1.0, "`adam-rate` must be above 0 and at most 1, not {rate:?}");
        ensure!(
            self.leapfrogs.is_none_or(|steps| (1..=100_000).contains(&steps)),
            "`leapfrogs` must be from 1 to 100000"
        );
        ensure!(
            self.step_size.is_none_or(|step| (1e-30..=1e30).contains(&step)),
            "`step-size` must be a positive number from 1e-30 to 1e30"
        );
        ensure!(
            metric != Metric::Dense || dimension <= MAX_DENSE,
            "a dense metric takes at most {MAX_DENSE} dimensions; use `low-rank`"
        );
        ensure!(sampler != Sampler::Laps || dimension >= 2, "`laps` needs at least 2 dimensions; use `nuts`");
        let length = match (sampler, self.leapfrogs) {
            (Sampler::Chees, _) if self.empirical == Some(true) => Length::Empirical(criterion),
            (Sampler::Chees, _) => Length::Learnt(criterion, rate),
            (_, steps) => steps.map_or(Length::Width, Length::Steps),
        };
        let trajectories = TrajectorySettings {
            length,
            jitter: self.jitter.unwrap_or_default(),
            microcanonical: sampler == Sampler::Laps,
            is_whitened: metric != Metric::Unit,
        };
        let is_plain = matches!(sampler, Sampler::Hmc | Sampler::Chees);
        let usual_acceptance =
            if sampler == Sampler::Nuts { 0.8 } else { Trajectories::default_acceptance(trajectories, dimension) };
        let settings = GradientSettings {
            metric,
            target_acceptance: self.target_acceptance.unwrap_or(usual_acceptance),
            may_raise_target: self.target_acceptance.is_none() && self.model.is_smooth,
            pooling: self.acceptance_mean.unwrap_or(if is_plain {
                AcceptanceMean::Harmonic
            } else {
                AcceptanceMean::Arithmetic
            }),
            fixed_step: self.step_size,
        };
        Ok(if sampler == Sampler::Nuts {
            Method::Nuts(settings, max_depth)
        } else {
            Method::Trajectories(settings, trajectories)
        })
    }
}
