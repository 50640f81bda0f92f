//! The host's side of shaders/machine/trajectory.wgsl: how long trajectories are, and how that is learnt.

use super::{Common, Dynamics, Lesson, Stage, chain_means};
use crate::Result;
use crate::analysis::moments::{centred, quantile};
use crate::backend::machine::generated;
use crate::random;
use crate::summary::GradientDetails;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

generated!(trajectory);
use trajectory::Generated as Machine;

/// The most steps in a trajectory, and the most before the metric has begun to settle.
const MAX_STEPS: f64 = 1000.0;
const EARLY_STEPS: (f64, f64) = (0.2, 64.0);
/// Sampling goes round this many lengths.
const CYCLE: usize = 1024;
/// On a Gaussian, the ChEES criterion peaks at this many standard deviations.
const GAUSSIAN_TIME: f64 = 2.25;
/// Adam's decay of its squared gradient, the most that it moves ln T at once, and the weight of the
/// newest T in the average that is frozen (Hoffman, Radul and Sountsov 2021).
const ADAM_DECAY: f64 = 0.95;
const ADAM_CLIP: f64 = 0.35;
const NEWEST: f64 = 0.1;
/// The unadjusted phase of LAPS takes at most this share of the warm-up, and measures its bias on this many chains.
const UNADJUSTED_SHARE: f64 = 0.5;
const EQUIPARTITION_CHAINS: usize = 256;
/// It rejects an energy error of this many times the wanted sd, which could throw a chain out of a narrow mode.
const TOLERATED_SDS: f64 = 3.0;
/// The wanted variance of the energy error, for each dimension, at an imbalance of 1.
const ERROR_VARIANCE: f64 = 0.1;
/// Beyond this dimension LAPS takes the fourth-order integrator.
const HIGH_DIMENSION: usize = 200;

/// The first halves of palindromic integrators: kick, drift, kick, ... in steps. The others minimise
/// the error at two and at five gradients a step (Omelyan, Mryglod and Folk 2003).
const LEAPFROG: &[f64] = &[0.5, 1.0];
const TWO_GRADIENTS: &[f64] = &[0.193_183_327_503_783_6, 0.5, 1.0 - 2.0 * 0.193_183_327_503_783_6];
const FIVE_GRADIENTS: &[f64] = {
    const FREE: [f64; 4] =
        [0.083_983_152_628_766_93, 0.253_978_510_841_059_5, 0.682_236_533_571_909, -0.032_302_867_652_699_67];
    &[FREE[0], FREE[1], FREE[2], FREE[3], 0.5 - FREE[0] - FREE[2], 1.0 - 2.0 * (FREE[1] + FREE[3])]
};

/// What a trajectory's length is chosen to increase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Criterion {
    /// The change in the squared distance from the mean, which is good for variances too.
    #[default]
    Chees = 1,
    /// The squared jump distance. It overshoots: good for means, poor for variances.
    Esjd = 2,
}

/// How each draw's share of the longest trajectory is chosen. All chains take the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Jitter {
    /// By the base-2 Halton sequence.
    #[default]
    Halton,
    /// Uniformly at random.
    Uniform,
    /// Every trajectory is the longest, which may resonate.
    None,
}

/// Where the longest trajectory's length comes from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::sampler) enum Length {
    Steps(usize),
    /// The draws' widest direction.
    Width,
    /// Gradient ascent by Adam, at this rate.
    Learnt(Criterion, f64),
    /// The steps after which the criterion stopped rising in the warm-up, in place of jitter.
    Empirical(Criterion),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::sampler) struct TrajectorySettings {
    pub length: Length,
    pub jitter: Jitter,
    pub microcanonical: bool,
    /// Whether the metric is learnt, and so a Gaussian's length is a fair start.
    pub is_whitened: bool,
}

#[derive(Serialize, Deserialize)]
pub(in crate::sampler) struct Trajectories {
    settings: TrajectorySettings,
    seed: u64,
    dimension: usize,
    /// The logarithm of the longest time, its running average, and Adam's state. None until there is a step size.
    log_time: Option<[f64; 2]>,
    squared_slope: f64,
    updates: i32,
    centre: Vec<f64>,
    /// The times at which probes turned.
    turns: Vec<f64>,
    is_adjusted: bool,
    wanted_variance: f64,

    /// What the last tuning chose.
    step_size: f64,
    is_probing: bool,
    time: f64,
}

impl Trajectories {
    pub fn new(settings: TrajectorySettings, dimension: usize, seed: u64) -> Self {
        let (centre, is_adjusted) = (vec![0.0; dimension], !settings.microcanonical);
        let mut new = Self {
            settings,
            seed,
            dimension,
            log_time: None,
            squared_slope: 0.0,
            updates: 0,
            centre,
            turns: vec![],
            is_adjusted,
            wanted_variance: ERROR_VARIANCE,
            step_size: 0.0,
            is_probing: false,
            time: 0.0,
        };
        new.rescale(1.0);
        new
    }

    pub fn default_acceptance(settings: TrajectorySettings, dimension: usize) -> f64 {
        match settings {
            TrajectorySettings { microcanonical: true, .. } if dimension > HIGH_DIMENSION => 0.9,
            TrajectorySettings { microcanonical: true, .. } => 0.7,
            // The best for a Gaussian in many dimensions (Beskos and others 2013).
            _ => 0.651,
        }
    }

    fn steps(&self, draw: usize, longest: f64, most: f64) -> f64 {
        let mut rng = random::stream(self.seed, [random::LENGTHS, draw as u64]);
        let share = match self.settings.jitter {
            _ if !self.is_adjusted => 0.5,
            Jitter::Halton => f64::from((draw as u32 + 1).reverse_bits()) / 2f64.powi(32),
            Jitter::Uniform => rng.random(),
            Jitter::None => 1.0,
        };
        self.turns
            .choose(&mut rng)
            .map_or((share * longest).ceil(), |turn| (turn / self.step_size).round())
            .clamp(1.0, most)
    }

    /// Adam's ascent on the criterion, with each chain weighed by its acceptance.
    fn ascend(&mut self, rate: f64, lesson: &Lesson) {
        let [acceptances, slopes, steps] =
            ["acceptance_rate", "criterion_slope", "n_steps"].map(|name| chain_means::<Machine>(lesson.seen, name));
        let weighed: f64 = (0..steps.len())
            .map(|i| acceptances[i] * slopes[i] * steps[i] * self.step_size)
            .filter(|term| term.is_finite())
            .sum();
        let slope = weighed / acceptances.iter().sum::<f64>();
        let Some([log_time, average]) = self.log_time.as_mut().filter(|_| slope.is_normal()) else { return };
        self.updates += 1;
        self.squared_slope += (1.0 - ADAM_DECAY) * (slope * slope - self.squared_slope);
        let change = rate * slope / (self.squared_slope / (1.0 - ADAM_DECAY.powi(self.updates))).sqrt();
        let shortest = lesson.step.averaged().ln();
        *log_time = (*log_time + change.clamp(-ADAM_CLIP, ADAM_CLIP)).clamp(shortest, shortest + MAX_STEPS.ln());
        *average += NEWEST * (*log_time - *average);
    }

    fn tolerance(&self) -> f64 {
        TOLERATED_SDS * (self.wanted_variance * self.dimension as f64).sqrt()
    }

    /// The unadjusted phase of LAPS: the step is as long as keeps its bias below the ensemble's own,
    /// which shows in how far E[(x - mean) * gradient] is from -1.
    fn steer_unadjusted(&mut self, Lesson { seen, stage, periods, step, evaluator, spent }: Lesson) -> Result<()> {
        let rows = || {
            (0..seen.chains)
                .step_by(seen.chains.div_ceil(EQUIPARTITION_CHAINS))
                .map(|chain| &seen.record(chain, 0)[..self.dimension])
        };
        let (deviations, found) = (centred(rows(), periods).0, evaluator.slopes(&rows().collect::<Vec<_>>().concat())?);
        *spent += found.len() as u64;
        let virial = |k: usize| {
            deviations.row(k).iter().zip(&found).map(|(x, slope)| x * slope.gradient[k]).sum::<f64>()
                / found.len() as f64
        };
        let imbalance = (0..self.dimension).map(|k| (1.0 + virial(k)).powi(2)).sum::<f64>() / self.dimension as f64;

        let mut errors: Vec<f64> = chain_means::<Machine>(seen, "energy_error");
        let moved: Vec<f64> = errors.iter().map(|&error| f64::from(error.abs() < self.tolerance())).collect();
        errors.iter_mut().for_each(|error| *error = error.abs());
        errors.sort_by(f64::total_cmp);
        // The sd from the upper quartile, which a few wild chains do not move.
        let variance = (quantile(&errors, 0.75) / 1.15).powi(2) / self.dimension as f64;
        self.wanted_variance = ERROR_VARIANCE * imbalance.min(1e4).powf(0.375);
        step.restart(step.current() * (self.wanted_variance / variance).powf(1.0 / 6.0).clamp(0.3, 3.0));
        step.slow_the_stalled(&moved);
        // Exact draws leave an imbalance of 2 over their number.
        self.is_adjusted =
            stage.progress >= UNADJUSTED_SHARE || stage.made >= 10 && imbalance < 4.0 / found.len() as f64;
        Ok(())
    }
}

impl Dynamics for Trajectories {
    type Machine = Machine;

    fn name(&self) -> &'static str {
        match self.settings {
            TrajectorySettings { microcanonical: true, .. } => "laps",
            TrajectorySettings { length: Length::Steps(_) | Length::Width, .. } => "hmc",
            _ => "chees",
        }
    }

    fn batch(&self, _: Stage) -> usize {
        1
    }

    fn tune(&mut self, common: Common, stage: Stage, table: &mut Vec<f64>) -> trajectory::Settings {
        let Common { seed_low, seed_high, dimension, rank, slowdowns_start, step_size } = common;
        let (is_sampling, TrajectorySettings { length, microcanonical, .. }) = (stage.progress >= 1.0, self.settings);
        self.step_size = step_size;
        self.is_adjusted |= is_sampling;
        self.is_probing = matches!(length, Length::Empirical(_))
            && !is_sampling
            && stage.progress > 0.1
            && stage.made.is_multiple_of(4);
        self.time = match length {
            Length::Steps(steps) => steps as f64 * step_size,
            _ => self.log_time.get_or_insert([step_size.ln(); 2])[usize::from(is_sampling)].exp(),
        };

        let centre_start = table.len() as u32;
        table.extend(&self.centre);
        let stages_start = table.len() as u32;
        let half = match microcanonical && self.is_adjusted {
            true if self.dimension > HIGH_DIMENSION => FIVE_GRADIENTS,
            true => TWO_GRADIENTS,
            false => LEAPFROG,
        };
        let whole: Vec<f64> = half.iter().chain(half.iter().rev().skip(1)).copied().collect();
        // A kick between two drifts is split between their stages.
        let kick = |at: usize| if at == 0 || at + 1 == whole.len() { whole[at] } else { 0.5 * whole[at] };
        table.extend((1..whole.len()).step_by(2).flat_map(|at| [kick(at - 1), whole[at], kick(at + 1)]));

        let lengths_start = table.len() as u32;
        let (longest, most) = match length {
            Length::Steps(steps) => (steps as f64, f64::INFINITY),
            _ => (self.time / step_size, if stage.progress < EARLY_STEPS.0 { EARLY_STEPS.1 } else { MAX_STEPS }),
        };
        let draws = if is_sampling { 0..CYCLE } else { stage.made..stage.made + 1 };
        table.extend(draws.clone().map(|draw| if self.is_probing { most } else { self.steps(draw, longest, most) }));
        let criterion = match length {
            Length::Learnt(criterion, _) if !is_sampling => criterion as u32,
            Length::Empirical(criterion) if self.is_probing => criterion as u32,
            _ => 0,
        };
        trajectory::Settings {
            seed_low,
            seed_high,
            dimension,
            rank,
            slowdowns_start,
            step_size,
            centre_start,
            stages_start,
            stages: whole.len() as u32 / 2,
            lengths_start,
            lengths_mask: draws.len() as u32 - 1,
            microcanonical: microcanonical.into(),
            tolerance: if self.is_adjusted { 0.0 } else { self.tolerance() },
            // On its way from a far start, a chain may rightly climb by any amount.
            widest_span: if is_sampling { 1e4 + f64::from(dimension) } else { 1e29 },
            criterion,
            probing: self.is_probing.into(),
        }
    }

    fn learn(&mut self, lesson: Lesson) -> Result<bool> {
        if !self.is_adjusted {
            return self.steer_unadjusted(lesson).map(|()| false);
        }
        match self.settings.length {
            Length::Steps(_) | Length::Width => return Ok(true),
            // The first draw had no centre to measure from.
            Length::Learnt(_, rate) if lesson.seen.first_draw > 0 => self.ascend(rate, &lesson),
            _ if self.is_probing => {
                self.turns.extend(
                    chain_means::<Machine>(lesson.seen, "n_steps")
                        .iter()
                        .take(CYCLE)
                        .map(|steps| steps * self.step_size),
                );
                self.turns.drain(..self.turns.len().saturating_sub(CYCLE));
            }
            _ => {}
        }
        // With few chains their mean is noisy, so it is averaged over the latest draws too.
        let (seen, share) = (
            lesson.seen,
            if lesson.seen.first_draw == 0 { 1.0 } else { (lesson.seen.chains as f64 / 64.0).clamp(0.1, 1.0) },
        );
        let mean = centred((0..seen.chains).map(|chain| seen.record(chain, 0)), lesson.periods).1;
        self.centre.iter_mut().zip(&mean).for_each(|(centre, mean)| *centre += share * (mean - *centre));
        Ok(!self.is_probing)
    }

    fn rescale(&mut self, widest: f64) {
        // A unit velocity covers a standard deviation of every coordinate in the root of their number.
        let pace = if self.settings.microcanonical { (self.dimension as f64).sqrt() } else { 1.0 };
        let is_learnt = matches!(self.settings.length, Length::Learnt(..));
        // The criterion heeds the many ordinary directions too, so its peak lies below the widest one's.
        let time =
            if is_learnt { GAUSSIAN_TIME.max(std::f64::consts::FRAC_PI_2 * widest) } else { GAUSSIAN_TIME * widest };
        if widest.is_normal() && (self.settings.is_whitened || !is_learnt) {
            (self.log_time, self.squared_slope, self.updates) = (Some([(time * pace).ln(); 2]), 0.0, 0);
        }
        if self.settings.is_whitened {
            self.turns.clear();
        }
    }

    fn describe(&self, details: &mut GradientDetails) {
        details.trajectory_length =
            Some(if self.turns.is_empty() { self.time } else { crate::analysis::moments::mean(&self.turns) });
    }
}
