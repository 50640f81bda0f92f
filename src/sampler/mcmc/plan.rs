//! Checks the settings, fills in their defaults, and chooses for `auto`.

use super::{Init, Mcmc, Precondition, Sampler};
use crate::error::ensure;
use crate::sampler::gradient::{
    AcceptanceMean, GradientSettings, Length, MAX_DEPTH, Metric, Trajectories, TrajectorySettings,
};
use crate::sampler::lines::{Directions, Interval};
use crate::sampler::slices::{Scales, SliceSettings};
use crate::sampler::spread::MAX_DENSE;
use crate::{Device, Error, Model, Result};

/// A bracket may double this often before f32 cannot place a point in it.
const MAX_DOUBLINGS: u32 = 30;
const MAX_DRAWS: usize = 1_000_000_000;
/// Up to this dimension `auto` takes slices, unless an evaluation takes more operations than this.
const SLICE_DIMENSION: usize = 12;
const SLICE_WORK: usize = 2000;
/// With fewer chains, `auto` takes NUTS rather than ChEES.
const CHEES_CHAINS: usize = 16;
/// A model that takes more operations gets fewer chains on the CPU.
const HEAVY_WORK: usize = 30_000;

#[derive(Clone)]
pub(super) enum Method {
    Slices(SliceSettings),
    Nuts(GradientSettings, u32),
    Trajectories(GradientSettings, TrajectorySettings),
    Pathfinder,
}

#[derive(Clone)]
pub(super) struct Plan<'a> {
    /// The model as it was given, and in the coordinates that the method moves in.
    pub given: &'a Model,
    pub model: &'a Model,
    pub method: Method,
    pub chains: usize,
    pub superchains: Option<usize>,
    pub warmup: usize,
    pub draws: usize,
    pub init: Option<Init>,
    /// Whether a run that has not converged may go on for longer.
    pub may_extend: bool,
    /// Why `auto` chose as it did.
    pub reason: Option<&'static str>,
    /// The slices that `auto` turns to if its gradient sampler fails.
    pub fallback: Option<Box<Plan<'a>>>,
}

const SLICES: &[Sampler] = &[Sampler::Coordinate, Sampler::HitAndRun];
const GRADIENTS: &[Sampler] = &[Sampler::Chees, Sampler::Nuts, Sampler::Hmc, Sampler::Laps];

impl<'a> Mcmc<'a> {
    /// The settings that were given and that only some samplers have, with those samplers.
    fn particular(&self) -> Vec<(&'static str, &'static [Sampler])> {
        use Sampler::{Chees, Hmc, Laps, Nuts};
        let all: [(bool, &str, &[Sampler]); 15] = [
            (self.steps.is_some(), "steps", SLICES),
            (self.interval.is_some(), "interval", SLICES),
            (self.width.is_some(), "width", SLICES),
            (self.max_expansions.is_some(), "max-expansions", SLICES),
            (self.precondition.is_some(), "precondition", SLICES),
            (self.metric.is_some(), "metric", GRADIENTS),
            (self.target_acceptance.is_some(), "target-acceptance", GRADIENTS),
            (self.acceptance_mean.is_some(), "acceptance-mean", GRADIENTS),
            (self.step_size.is_some(), "step-size", GRADIENTS),
            (self.max_depth.is_some(), "max-depth", &[Nuts]),
            (self.leapfrogs.is_some(), "leapfrogs", &[Hmc, Laps]),
            (self.jitter.is_some(), "jitter", &[Chees, Hmc, Laps]),
            (self.criterion.is_some(), "criterion", &[Chees]),
            (self.empirical == Some(true), "empirical", &[Chees]),
            (self.adam_rate.is_some(), "adam-rate", &[Chees]),
        ];
        all.into_iter().filter(|setting| setting.0).map(|(_, name, samplers)| (name, samplers)).collect()
    }

    /// For slices it says `Coordinate`, and the warm-up then chooses the directions.
    fn choose(&self) -> (Sampler, &'static str) {
        let model = self.model;
        let preferred = if model.likelihood.closure.is_some() || !model.is_smooth {
            (Sampler::Coordinate, "the density has no gradient, or may jump")
        } else if model.dimension <= SLICE_DIMENSION
            && model.turn_work() * model.dimension <= SLICE_WORK * SLICE_DIMENSION
            || model.dimension <= 3
        {
            (Sampler::Coordinate, "the model is small")
        } else if self.chains.is_some_and(|chains| chains < CHEES_CHAINS) {
            (Sampler::Nuts, "the model is smooth and the chains are few")
        } else {
            (Sampler::Chees, "the model is smooth and the chains are many")
        };
        let fits = |sampler: &Sampler| self.particular().iter().all(|(_, samplers)| samplers.contains(sampler));
        let other = [SLICES, GRADIENTS].concat().into_iter().find(fits).filter(|_| !fits(&preferred.0));
        other.map_or(preferred, |sampler| (sampler, "the options given belong to it"))
    }

    pub(super) fn plan(&self, device: &Device) -> Result<Plan<'a>> {
        if let Some(named) = self.sampler.filter(|&sampler| sampler != Sampler::Auto) {
            return self.plan_for(named, None, device);
        }
        let (sampler, reason) = self.choose();
        let mut plan = self.plan_for(sampler, Some(reason), device)?;
        if GRADIENTS.contains(&sampler) {
            let reason = Some("gradients were not finite, or their trajectories diverged");
            plan.fallback = self.plan_for(Sampler::Coordinate, reason, device).ok().map(Box::new);
        }
        Ok(plan)
    }

    fn plan_for(&self, sampler: Sampler, reason: Option<&'static str>, device: &Device) -> Result<Plan<'a>> {
        if let Some((name, samplers)) = self.particular().into_iter().find(|(_, samplers)| !samplers.contains(&sampler))
        {
            let owners: Vec<String> = samplers
                .iter()
                .map(|owner| format!("{owner:?}").replace("AndRun", "-and-run").to_lowercase())
                .collect();
            return Err(Error::Input(format!("`{name}` is a setting of these samplers only: {}", owners.join(", "))));
        }
        let is_slices = SLICES.contains(&sampler);
        let model = if is_slices { self.model } else { self.model.differentiable()? };
        let method = match sampler {
            _ if is_slices => Method::Slices(self.slice_settings(sampler, reason.is_some())?),
            Sampler::Pathfinder => Method::Pathfinder,
            _ => self.gradient_method(sampler)?,
        };

        let is_heavy = model.turn_work() > HEAVY_WORK;
        let chains = self.chains.unwrap_or(match sampler {
            Sampler::Pathfinder => 32,
            Sampler::Laps if device.is_real_gpu() => 4096,
            _ => {
                let usual = if sampler == Sampler::Laps || device.is_real_gpu() { 1024 } else { 64 };
                if is_heavy { usual / 4 } else { usual }
            }
        });
        ensure!(chains >= 1, "`chains` must be at least 1");
        crate::sampler::check_size(chains, "chains", model.dimension)?;
        let (warmup, draws) = match sampler {
            Sampler::Pathfinder => (0, (8000 / chains).max(250)),
            Sampler::Laps => (100, (8192 / chains).clamp(16, 1000)),
            _ if is_slices => (250, if chains >= 1024 { 250 } else { 500 }),
            _ => (
                100 + 600 / chains.isqrt(),
                if chains >= 256 {
                    250
                } else if chains >= 16 {
                    500
                } else {
                    1000
                },
            ),
        };
        let (warmup, draws) = (self.warmup.unwrap_or(warmup), self.draws.unwrap_or(draws));
        ensure!((1..=MAX_DRAWS).contains(&draws), "`draws` must be from 1 to {MAX_DRAWS}, not {draws}");
        ensure!(warmup <= MAX_DRAWS, "`warmup` must be at most {MAX_DRAWS}, not {warmup}");
        if sampler == Sampler::Pathfinder {
            crate::sampler::check_size(chains * draws, "draws", model.dimension)?;
        }
        Ok(Plan {
            given: self.model,
            model,
            superchains: (chains >= 64 && chains > draws && sampler != Sampler::Pathfinder)
                .then(|| chains.isqrt().min(64)),
            method,
            chains,
            warmup,
            draws,
            init: self.init,
            may_extend: self.warmup.is_none() && self.draws.is_none(),
            reason,
            fallback: None,
        })
    }

    fn slice_settings(&self, sampler: Sampler, is_automatic: bool) -> Result<SliceSettings> {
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
        let (steps, width) = (
            self.steps.unwrap_or(dimension),
            self.width.unwrap_or(if matches!(scales, Scales::Unit) { 1.0 } else { 4.0 }),
        );
        let (usual_expansions, most_expansions) =
            if interval == Interval::Doubling { (10, MAX_DOUBLINGS) } else { (64, 100_000) };
        ensure!((1..=1_000_000).contains(&steps), "`steps` must be from 1 to 1000000, not {steps}");
        ensure!((1e-30..=1e30).contains(&width), "`width` must be a positive number from 1e-30 to 1e30, not {width:?}");
        ensure!(
            sampler != Sampler::HitAndRun || dimension <= 4 * MAX_DENSE,
            "hit-and-run takes at most {} dimensions; use `coordinate`",
            4 * MAX_DENSE
        );
        let directions = (!is_automatic).then_some(if sampler == Sampler::HitAndRun {
            Directions::Random
        } else {
            Directions::Axes
        });
        Ok(SliceSettings {
            directions,
            steps,
            interval,
            width,
            max_expansions: self.max_expansions.unwrap_or(usual_expansions).min(most_expansions),
            scales,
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
            self.target_acceptance.is_none_or(|rate| rate > 0.0 && rate < 1.0),
            "`target-acceptance` must be between 0 and 1"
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
