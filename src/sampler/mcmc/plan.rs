//! Chooses for `auto`, and sizes a run.

use super::method::Method;
use super::{Centring, Init, Mcmc, Sampler};
use crate::backend::Load;
use crate::error::ensure;
use crate::sampler::slices::{Grouping, SliceSettings};
use crate::sampler::tempering::MAX_RUNGS;
use crate::sampler::{check_size, refine};
use crate::{Device, Error, Model, Result};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const MAX_DRAWS: usize = 1_000_000_000;
/// Up to this dimension `auto` takes slices, unless an evaluation takes more operations than this.
const SLICE_DIMENSION: usize = 12;
const SLICE_WORK: usize = 2000;
/// With fewer chains, `auto` takes NUTS rather than ChEES.
const CHEES_CHAINS: usize = 16;
/// On the CPU and on a GPU.
const USUAL_CHAINS: [usize; 2] = [64, 1024];
/// A model that takes more operations gets fewer chains on the CPU.
const HEAVY_WORK: usize = 30_000;
/// Each superchain searches for modes from one point, so it is only as large as gives it this many draws.
const SUPERCHAIN_DRAWS: usize = 1000;

/// What a run has found out, which its plan depends on beside the settings.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Choices {
    /// Whether it began on a real GPU. A run that moves keeps its sizes.
    is_for_gpu: bool,
    /// Whether `auto` has turned from gradients to slices.
    pub has_fallen_back: bool,
    /// How often the steps of the model's solvers are doubled.
    pub refinement: u32,
    /// The coordinates that are standard scores, and how often that has been revised.
    pub scored: Vec<bool>,
    pub recentrings: usize,
}

impl Choices {
    pub fn new(model: &Model, device: &Device) -> Self {
        let (refinement, scored) = (model.refinement(), model.first_scores());
        Self { is_for_gpu: device.is_real_gpu(), has_fallen_back: false, refinement, scored, recentrings: 0 }
    }
}

#[derive(Clone)]
pub(super) struct Plan {
    /// The model as it was given, and in the coordinates that the method moves in.
    pub given: Arc<Model>,
    pub model: Arc<Model>,
    /// None for Pathfinder.
    pub method: Option<Method>,
    pub chains: usize,
    /// As many as a GPU would take.
    pub chains_on_gpu: usize,
    pub superchains: Option<usize>,
    pub warmup: usize,
    pub draws: usize,
    pub init: Option<Init>,
    /// Rows of the parameters' elements, if the user gave any.
    pub starts: Vec<f64>,
    pub refines: bool,
    /// Whether a run that has not converged may go on for longer.
    pub may_extend: bool,
    /// Why `auto` chose as it did.
    pub reason: Option<&'static str>,
    /// Whether `auto` can turn to slices if its gradient sampler fails.
    pub may_fall_back: bool,
    /// The hierarchical coordinates that are standard scores; empty if that is not the run's to choose.
    pub scored: Vec<bool>,
    pub recentrings: usize,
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
        let preferred = if model.need_gradient().is_err() || !model.is_smooth {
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

    pub(super) fn plan(&self, choices: &Choices) -> Result<Plan> {
        if choices.refinement != self.model.refinement() {
            return Mcmc { model: &self.model.at_refinement(choices.refinement)?, ..self.clone() }.plan(choices);
        }
        if let Some(named) = self.sampler.filter(|&sampler| sampler != Sampler::Auto) {
            return self.plan_for(named, None, choices);
        }
        if choices.has_fallen_back {
            return self.plan_for(
                Sampler::Coordinate,
                Some("gradients were not finite, or their trajectories diverged or were stuck"),
                choices,
            );
        }
        let (sampler, reason) = self.choose();
        let may_fall_back = GRADIENTS.contains(&sampler) && self.particular().is_empty();
        Ok(Plan { may_fall_back, ..self.plan_for(sampler, Some(reason), choices)? })
    }

    fn plan_for(&self, sampler: Sampler, reason: Option<&'static str>, choices: &Choices) -> Result<Plan> {
        if let Some((name, samplers)) = self.particular().into_iter().find(|(_, samplers)| !samplers.contains(&sampler))
        {
            let owners: Vec<String> = samplers.iter().map(Sampler::to_string).collect();
            return Err(Error::Input(format!("`{name}` is a setting of these samplers only: {}", owners.join(", "))));
        }
        let (method, refines) = (self.method(sampler, reason.is_some())?, self.refine == Some(true));
        if refines {
            refine::check(self.model)?;
        }
        // Given scales are those of the parameters as written, and a ladder spans prior and posterior alike.
        let is_as_written = self.centring == Some(Centring::Written)
            || self.precondition.as_ref().is_some_and(|scales| *scales != super::Precondition::Warmup)
            || matches!(sampler, Sampler::Elliptical | Sampler::Tempering);
        let scored = match sampler {
            _ if is_as_written => vec![],
            // It has no warm-up to learn from, and an optimiser climbs into a centred neck.
            Sampler::Pathfinder => self.model.all_scores(),
            _ => choices.scored.clone(),
        };
        let marks = match &method {
            Some(Method::Slices(SliceSettings { grouping: Grouping::Gaussians(marks), .. })) => marks,
            _ => &scored,
        };
        let is_unconstrained = matches!(method, None | Some(Method::Nuts(..) | Method::Trajectories(..)));
        if is_unconstrained {
            self.model.need_gradient()?;
        }
        let model = Arc::new(self.model.in_form(is_unconstrained, marks)?);
        let chains = self.chains_for(sampler, &model, choices.is_for_gpu)?;
        let (warmup, draws) = match sampler {
            Sampler::Pathfinder => (0, (8000 / chains).max(250)),
            Sampler::Laps => (100, (8192 / chains).clamp(16, 1000)),
            Sampler::Tempering => (500, 1000),
            // It will go on for longer if it must.
            _ if !GRADIENTS.contains(&sampler) && model.black_box().is_some() => (100, 200),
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
            given: Arc::new(self.model.clone()),
            chains_on_gpu: self.chains_for(sampler, &model, true).unwrap_or(chains),
            model,
            // An ensemble's walkers are not independent, as the chains of a superchain must be.
            superchains: (chains >= 64 && chains > draws && method.is_some() && !ENSEMBLES.contains(&sampler))
                .then(|| (chains / SUPERCHAIN_DRAWS.div_ceil(draws).max(4)).max(chains.isqrt().min(64)))
                // Each has one start, and none that the user gave may be left out.
                .filter(|&groups| {
                    self.starts.as_ref().is_none_or(|starts| starts.len() <= groups * self.model.dimension())
                }),
            method,
            chains,
            warmup,
            draws,
            // A ladder finds modes from the prior, and an optimiser would only bias its start.
            init: self.init.or((sampler == Sampler::Tempering).then_some(Init::Prior)),
            starts: self.starts.clone().unwrap_or_default(),
            refines,
            may_extend: self.warmup.is_none() && self.draws.is_none(),
            reason,
            may_fall_back: false,
            scored,
            recentrings: choices.recentrings,
        })
    }

    fn count_starts(&self, sampler: Sampler) -> Result<Option<usize>> {
        let (Some(starts), width) = (&self.starts, self.model.dimension()) else { return Ok(None) };
        ensure!(
            self.init.is_none() && sampler != Sampler::Pathfinder,
            "starting points cannot be given with `init`, or to `pathfinder`"
        );
        ensure!(
            !starts.is_empty() && starts.len().is_multiple_of(width),
            "the starting points must be rows of {width} parameter elements, but are {} numbers",
            starts.len()
        );
        Ok(Some(starts.len() / width))
    }

    /// Before any extension.
    pub(in crate::sampler) fn load(&self) -> Result<Load> {
        let Plan { chains, chains_on_gpu, warmup, draws, model, method, .. } =
            self.plan(&Choices::new(self.model, &Device::cpu()))?;
        let each = match &method {
            // Pathfinder runs on the host.
            None => 0,
            Some(Method::Nuts(..) | Method::Trajectories(..)) => 10,
            Some(Method::Tempering(_, rungs)) => 5 * model.dimension * rungs.unwrap_or(MAX_RUNGS / 8),
            Some(_) => 5 * model.dimension,
        };
        Ok(Load { chains: [chains, chains_on_gpu], evaluations: each as f64 * (warmup + draws) as f64 })
    }

    fn chains_for(&self, sampler: Sampler, model: &Model, is_gpu: bool) -> Result<usize> {
        let (dimension, is_ensemble) = (model.dimension, ENSEMBLES.contains(&sampler));
        let usual = USUAL_CHAINS[usize::from(sampler == Sampler::Laps || is_gpu)];
        let usual = match model.black_box() {
            Some(abilities) if abilities.is_slow => usual / 2,
            None if model.turn_work() > HEAVY_WORK => usual / 4,
            _ => usual,
        };
        let chains = self.chains.or(self.count_starts(sampler)?).unwrap_or(match sampler {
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
        let rungs = if sampler == Sampler::Tempering { self.rungs.unwrap_or(MAX_RUNGS / 8) } else { 1 };
        check_size(chains.saturating_mul(rungs), "chains", dimension).map(|()| chains)
    }
}
