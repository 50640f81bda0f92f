//! Chooses for `auto`, and sizes a run.

use super::method::Method;
use super::{Init, Mcmc, Sampler};
use crate::error::ensure;
use crate::model::Form;
use crate::sampler::slices::{Grouping, SliceSettings};
use crate::sampler::tempering::MAX_RUNGS;
use crate::sampler::{check_size, refine};
use crate::{Device, Error, Model, Result};
use std::sync::Arc;

const MAX_DRAWS: usize = 1_000_000_000;
/// Up to this dimension `auto` takes slices, unless an evaluation takes more operations than this.
const SLICE_DIMENSION: usize = 12;
const SLICE_WORK: usize = 2000;
/// With fewer chains, `auto` takes NUTS rather than ChEES.
const CHEES_CHAINS: usize = 16;
/// A model that takes more operations gets fewer chains on the CPU.
const HEAVY_WORK: usize = 30_000;

#[derive(Clone)]
pub(super) struct Plan<'a> {
    /// The model as it was given, and in the coordinates that the method moves in.
    pub given: &'a Model,
    pub model: Arc<Model>,
    /// None for Pathfinder.
    pub method: Option<Method>,
    pub chains: usize,
    pub superchains: Option<usize>,
    pub warmup: usize,
    pub draws: usize,
    pub init: Option<Init>,
    pub refines: bool,
    /// Whether a run that has not converged may go on for longer.
    pub may_extend: bool,
    /// Why `auto` chose as it did.
    pub reason: Option<&'static str>,
    /// The slices that `auto` turns to if its gradient sampler fails.
    pub fallback: Option<Box<Plan<'a>>>,
}

const SLICES: &[Sampler] = &[Sampler::Coordinate, Sampler::HitAndRun, Sampler::Block, Sampler::Elliptical];
const ENSEMBLES: &[Sampler] = &[Sampler::Ensemble, Sampler::Stretch];
const GRADIENTS: &[Sampler] = &[Sampler::Chees, Sampler::Nuts, Sampler::Hmc, Sampler::Laps];

impl<'a> Mcmc<'a> {
    /// The settings that were given and that only some samplers have, with those samplers.
    fn particular(&self) -> Vec<(&'static str, &'static [Sampler])> {
        use Sampler::*;
        let brackets: &[Sampler] = &[Coordinate, HitAndRun, Block, Elliptical, Tempering];
        let all: [(bool, &str, &[Sampler]); 18] = [
            (
                self.steps.is_some(),
                "steps",
                &[Coordinate, HitAndRun, Block, Elliptical, Ensemble, Stretch, Metropolis, Tempering],
            ),
            (self.interval.is_some(), "interval", brackets),
            (self.width.is_some(), "width", brackets),
            (self.max_expansions.is_some(), "max-expansions", brackets),
            (self.precondition.is_some(), "precondition", &[Coordinate, HitAndRun, Block]),
            (self.blocks.is_some(), "block", &[Block]),
            (self.moves.is_some(), "moves", ENSEMBLES),
            (self.rungs.is_some(), "rungs", &[Tempering]),
            (self.metric.is_some(), "metric", GRADIENTS),
            (self.target_acceptance.is_some(), "target-acceptance", &[Chees, Nuts, Hmc, Laps, Metropolis]),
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
        let other = [SLICES, GRADIENTS, ENSEMBLES, &[Sampler::Tempering]]
            .concat()
            .into_iter()
            .find(fits)
            .filter(|_| !fits(&preferred.0));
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
            let owners: Vec<String> = samplers.iter().map(Sampler::to_string).collect();
            return Err(Error::Input(format!("`{name}` is a setting of these samplers only: {}", owners.join(", "))));
        }
        let (method, refines) = (self.method(sampler, reason.is_some())?, self.refine == Some(true));
        if refines {
            refine::check(self.model)?;
        }
        let model = Arc::new(match &method {
            None | Some(Method::Nuts(..) | Method::Trajectories(..)) => self.model.differentiable()?.clone(),
            Some(Method::Slices(SliceSettings { grouping: Grouping::Gaussians(marks), .. })) => {
                self.model.reformed(Form { scored: marks.clone(), ..Form::default() })?
            }
            _ => self.model.clone(),
        });
        let chains = self.chains_for(sampler, &model, device)?;
        let (warmup, draws) = match sampler {
            Sampler::Pathfinder => (0, (8000 / chains).max(250)),
            Sampler::Laps => (100, (8192 / chains).clamp(16, 1000)),
            Sampler::Tempering => (500, 1000),
            Sampler::Ensemble | Sampler::Stretch | Sampler::Metropolis => (250, 500),
            _ if SLICES.contains(&sampler) => (250, if chains >= 1024 { 250 } else { 500 }),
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
            check_size(chains * draws, "draws", model.dimension)?;
        }
        Ok(Plan {
            given: self.model,
            model,
            // An ensemble's walkers are not independent, as the chains of a superchain must be.
            superchains: (chains >= 64 && chains > draws && method.is_some() && !ENSEMBLES.contains(&sampler))
                .then(|| chains.isqrt().min(64)),
            method,
            chains,
            warmup,
            draws,
            // A ladder finds modes from the prior, and an optimiser would only bias its start.
            init: self.init.or((sampler == Sampler::Tempering).then_some(Init::Prior)),
            refines,
            may_extend: self.warmup.is_none() && self.draws.is_none(),
            reason,
            fallback: None,
        })
    }

    fn chains_for(&self, sampler: Sampler, model: &Model, device: &Device) -> Result<usize> {
        let (dimension, is_gpu, is_ensemble) = (model.dimension, device.is_real_gpu(), ENSEMBLES.contains(&sampler));
        let usual = if sampler == Sampler::Laps || is_gpu { 1024 } else { 64 };
        let usual = if model.turn_work() > HEAVY_WORK { usual / 4 } else { usual };
        let chains = self.chains.unwrap_or(match sampler {
            Sampler::Pathfinder => 32,
            Sampler::Laps if is_gpu => 4096,
            Sampler::Tempering => usual / if is_gpu { 4 } else { 2 },
            _ if is_ensemble => (2 * usual).max(4 * dimension).next_multiple_of(32),
            _ => usual,
        });
        ensure!(chains >= 1, "`chains` must be at least 1");
        let fewest = (2 * dimension).max(4);
        ensure!(
            !is_ensemble || chains >= fewest,
            "{chains} walkers are too few for {dimension} dimensions, since each half must span the space for the other to move in; use `--chains {fewest}` or more, or `hit-and-run`"
        );
        let rungs = if sampler == Sampler::Tempering { self.rungs.unwrap_or(MAX_RUNGS) } else { 1 };
        check_size(chains.saturating_mul(rungs), "chains", dimension).map(|()| chains)
    }
}
