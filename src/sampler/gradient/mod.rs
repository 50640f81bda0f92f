//! The gradient samplers, and the warm-up that they share. It pools all the chains, so the more there
//! are, the sooner it ends.

mod laggards;
mod metric;
mod nuts;
mod step_size;
mod tails;
mod trajectory;

pub use metric::Metric;
pub(super) use nuts::{MAX_DEPTH, Nuts};
pub use step_size::AcceptanceMean;
pub use trajectory::{Criterion, Jitter};
pub(super) use trajectory::{Length, Trajectories, TrajectorySettings};

use super::transition::{Outcome, Seen, Setup, Transition, Window};
use crate::analysis::moments::mean;
use crate::archive::{Archive, exchange};
use crate::backend::machine::Machine;
use crate::backend::{Chains, Job, Tally};
use crate::model::Evaluator;
use crate::summary::GradientDetails;
use crate::{Result, Summary, random};
use metric::Whitening;
use std::io;
use step_size::StepSize;

/// The metric is learnt in this share of the warm-up. The rest tunes the step to it.
const METRIC_SHARE: f64 = 0.7;
/// In this part of the warm-up, a chain that lags far behind moves to another's point.
const RESCUES: std::ops::Range<f64> = 0.4..0.9;
/// A window keeps about this many draws, or this many for each dimension, within this many numbers.
const WINDOW_DRAWS: [usize; 3] = [1024, 8, 1 << 21];
/// A run is not trusted if more than these shares of its draws diverged, or filled their trees.
const DIVERGENT_SHARE: f64 = 1e-3;
const SATURATED_SHARE: f64 = 0.01;
/// A run that diverges raises its target acceptance up to this.
const HIGHEST_TARGET: f64 = 0.99;
/// A chain whose mean acceptance is below this is stuck.
const STUCK: f64 = 0.05;

#[derive(Clone, Copy)]
pub(super) struct GradientSettings {
    pub metric: Metric,
    pub target_acceptance: f64,
    /// Whether a run that diverges may raise that target.
    pub may_raise_target: bool,
    pub pooling: AcceptanceMean,
    pub fixed_step: Option<f64>,
}

/// The fields that every gradient machine's settings have.
#[derive(Clone, Copy)]
pub(super) struct Common {
    seed_low: u32,
    seed_high: u32,
    dimension: u32,
    rank: u32,
    slowdowns_start: u32,
    step_size: f64,
}

/// Where the warm-up stands.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    /// The draws made, and the share of this warm-up that is over. At 1 the sampling starts.
    made: usize,
    progress: f64,
}

/// One sampler's own part of the tuning.
pub(super) trait Dynamics: Send + serde::Serialize + serde::de::DeserializeOwned {
    type Machine: Machine;
    /// Whether a trajectory lengthens where the posterior is wider.
    const ADAPTS_ITS_LENGTH: bool = false;

    fn name(&self) -> &'static str;

    /// Draws between updates of the step size.
    fn batch(&self, stage: Stage) -> usize;

    /// The machine's settings. It appends what else it reads to `table`.
    fn tune(&mut self, common: Common, stage: Stage, table: &mut Vec<f64>) -> <Self::Machine as Machine>::Settings;

    /// Learns from a job of the warm-up. False if the job's acceptance says nothing of the step size.
    fn learn(&mut self, _: Lesson) -> Result<bool> {
        Ok(true)
    }

    /// Takes note of a new metric, under which no direction is wider than `widest`.
    fn rescale(&mut self, _widest: f64) {}

    fn describe(&self, _details: &mut GradientDetails) {}
}

/// A job of the warm-up, with the means to learn from it.
pub(super) struct Lesson<'a> {
    seen: Seen<'a>,
    stage: Stage,
    periods: &'a [[f64; 2]],
    step: &'a mut StepSize,
    evaluator: &'a Evaluator,
    /// Gradients that the host has evaluated.
    spent: &'a mut u64,
}

/// The place of a statistic among a machine's.
fn stat<M: Machine>(name: &str) -> Option<usize> {
    M::STATS.iter().position(|stat| *stat == name)
}

/// Each chain's mean of a statistic over a job.
fn chain_means<M: Machine>(seen: Seen, name: &str) -> Vec<f64> {
    let from_end = M::STATS.len() - stat::<M>(name).expect("the machine records it");
    let value = |record: &[f64]| record[record.len() - from_end];
    (0..seen.chains)
        .map(|chain| (0..seen.draws).map(|draw| value(seen.record(chain, draw))).sum::<f64>() / seen.draws as f64)
        .collect()
}

pub(super) struct Gradient<D: Dynamics> {
    dynamics: D,
    settings: GradientSettings,
    seed: u64,
    chains: Chains<D::Machine>,
    count: usize,
    is_smooth: bool,
    periods: Vec<[f64; 2]>,
    evaluator: Evaluator,
    whitening: Whitening,
    step: StepSize,
    window: Window,
    warmup: [usize; 2],
    rescued: usize,
}

impl<D: Dynamics> Gradient<D> {
    /// The model is unconstrained.
    pub fn new(setup: Setup, dynamics: D, settings: GradientSettings) -> Result<Self> {
        let Setup { model, device, starts, seed, .. } = setup;
        let (dimension, evaluator, count) = (model.dimension, model.gradient_evaluator()?, setup.chains());
        let mut chains = Chains::new(device, model, count)?;
        chains.set_points(starts)?;
        let some: Vec<f64> = starts.chunks(dimension).step_by(count.div_ceil(64)).flatten().copied().collect();
        let whitening = if settings.metric == Metric::Unit {
            Whitening::unit(dimension)
        } else {
            Whitening::rough(&some, &evaluator.slopes(&some)?, dimension)
        };
        let step = StepSize::new(
            settings.fixed_step.unwrap_or(0.5 * (dimension as f64).powf(-0.25)),
            settings.target_acceptance,
            settings.pooling,
        );
        Ok(Self {
            dynamics,
            settings,
            seed,
            chains,
            count,
            is_smooth: model.is_smooth,
            periods: model.periods(),
            evaluator,
            whitening,
            step,
            window: Window::new(0, 0, 0, 1),
            warmup: [0; 2],
            rescued: 0,
        })
    }

    fn stage(&self, made: usize) -> Stage {
        let [from, until] = self.warmup;
        Stage { made, progress: if made >= until { 1.0 } else { (made - from) as f64 / (until - from) as f64 } }
    }

    fn open_window(&mut self, now: usize) {
        let ([from, until], [least, each, numbers], dimension) = (self.warmup, WINDOW_DRAWS, self.periods.len());
        let last = from + (METRIC_SHARE * (until - from) as f64) as usize;
        let wanted = least.max(each * dimension).min(numbers.div_ceil(dimension).max(64));
        self.window = Window::new(
            now,
            16usize.div_ceil(self.count).max(4),
            last,
            if self.settings.metric == Metric::Dense { wanted.max(3 * dimension + 30) } else { wanted },
        );
        self.step.slowdowns.resize(if now < last && self.settings.fixed_step.is_none() { self.count } else { 0 }, 1.0);
    }

    /// Their records change too, since a checkpoint takes its points from those.
    fn rescue(&mut self, records: &mut [f64], draws: usize) -> Result<()> {
        let seen = Seen { records, chains: self.count, first_draw: 0, draws };
        let found = laggards::find(&chain_means::<D::Machine>(seen, "energy"), self.periods.len());
        if found.is_empty() {
            return Ok(());
        }
        let length = records.len() / self.count;
        for &chain in &found {
            let other = laggards::neighbour(chain, &found, self.count);
            records.copy_within(other * length..(other + 1) * length, chain * length);
            self.step.slowdowns.get_mut(chain).into_iter().for_each(|share| *share = 1.0);
        }
        self.rescued += found.len();
        let last = |chain: &[f64]| chain[length - length / draws..][..self.periods.len()].to_vec();
        self.chains.set_points(&records.chunks(length).flat_map(last).collect::<Vec<_>>())
    }

    fn step_size(&self, stage: Stage) -> f64 {
        self.settings.fixed_step.unwrap_or(if stage.progress < 1.0 {
            self.step.current()
        } else {
            self.step.averaged()
        })
    }

    fn tune(&mut self, made: usize) {
        let (stage, mut table) = (self.stage(made), Vec::new());
        self.whitening.write(&mut table);
        let common = Common {
            seed_low: self.seed as u32,
            seed_high: (self.seed >> 32) as u32,
            dimension: self.periods.len() as u32,
            rank: self.whitening.rank() as u32,
            slowdowns_start: if self.step.slowdowns.is_empty() { 0 } else { table.len() as u32 },
            step_size: self.step_size(stage),
        };
        table.extend(&self.step.slowdowns);
        let settings = self.dynamics.tune(common, stage, &mut table);
        self.chains.tune(settings, &table, 50 + 6 * self.whitening.rank())
    }
}

impl<D: Dynamics> Transition for Gradient<D> {
    fn stats(&self) -> &'static [&'static str] {
        D::Machine::STATS
    }

    fn begin_warmup(&mut self, from: usize, until: usize, summary: Option<&Summary>) {
        if self.settings.may_raise_target
            && summary.and_then(|summary| summary.gradient.as_ref()).is_some_and(|details| details.divergences > 0)
        {
            self.step.target = (1.0 - (1.0 - self.step.target) / 4.0).min(HIGHEST_TARGET);
        }
        self.warmup = [from, until];
        self.step.restart(self.step.averaged());
        self.open_window(from);
        self.tune(from)
    }

    fn pause(&self, made: usize) -> usize {
        (made + self.dynamics.batch(self.stage(made))).min(if made < self.window.end {
            self.window.end
        } else {
            self.warmup[1]
        })
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        let tally = self.chains.run(job, records)?;
        if RESCUES.contains(&self.stage((job.first_draw + job.draws) as usize).progress) {
            self.rescue(records, job.draws as usize)?;
        }
        Ok(tally)
    }

    fn adapt(&mut self, seen: Seen) -> Result<u64> {
        let (now, mut spent) = (seen.end(), 0);
        let lesson = Lesson {
            seen,
            stage: self.stage(now),
            periods: &self.periods,
            step: &mut self.step,
            evaluator: &self.evaluator,
            spent: &mut spent,
        };
        if self.dynamics.learn(lesson)? && self.settings.fixed_step.is_none() {
            self.step.update(&chain_means::<D::Machine>(seen, "acceptance_rate"));
        }
        if now <= self.window.end {
            self.window.observe(seen, self.periods.len());
        }
        if now == self.window.end {
            let (sample, mut rng) = (&self.window.sample, random::stream(self.seed, [random::DIRECTIONS, now as u64]));
            self.whitening.refit(
                self.settings.metric,
                sample,
                &self.evaluator.slopes(sample)?,
                &self.periods,
                &mut rng,
            );
            spent += (sample.len() / self.periods.len()) as u64;
            self.dynamics.rescale(self.whitening.widest);
            self.step.restart(self.step.current());
            self.open_window(now);
        }
        self.tune(now);
        Ok(spent)
    }

    fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.dynamics, self.whitening, self.step, self.window, self.warmup, self.rescued)?;
        self.chains.exchange(archive)
    }

    fn describe(&self, Outcome { tally, draws, chains, stats }: Outcome, summary: &mut Summary) {
        let count = |name| {
            D::Machine::COUNTS
                .iter()
                .position(|count| *count == name)
                .and_then(|at| tally.counts.get(at).copied())
                .unwrap_or(0)
        };
        let acceptances = stat::<D::Machine>("acceptance_rate").map_or(&[][..], |at| &stats[at]);
        let mut details = GradientDetails {
            step_size: self.step_size(self.stage(self.warmup[1])),
            target_acceptance: self.step.target,
            acceptance: mean(acceptances),
            metric_rank: self.whitening.rank(),
            sampling_gradients: tally.evaluations,
            divergences: count("divergences"),
            saturated_trees: count("saturations"),
            trajectory_length: None,
        };
        self.dynamics.describe(&mut details);
        summary.sampler = self.dynamics.name().into();
        summary.gradients = summary.evaluations;

        let GradientDetails { divergences, saturated_trees, .. } = details;
        let advice = if self.is_smooth {
            "so a narrow region may be missed; raise `--target-acceptance`, try another `--centring`"
        } else {
            "as they do at a jump or a `require`; state bounds with `in` or `sorted`"
        };
        let diverged = format!("{divergences} of {draws} draws diverged, {advice}, or use `--sampler coordinate`");
        match divergences {
            0 => {}
            _ if divergences as f64 > DIVERGENT_SHARE * draws as f64 => summary.distrust(diverged),
            _ => summary.warnings.push(diverged),
        }
        if saturated_trees as f64 > SATURATED_SHARE * draws as f64 {
            summary.distrust(format!(
                "{saturated_trees} of {draws} trees were saturated: they reached `--max-depth` without turning; use a richer `--metric` or more `--warmup`, and check that the posterior is proper"
            ));
        }
        let length = acceptances.len() / chains;
        let stuck = acceptances.chunks(length).filter(|chain| length >= 20 && mean(chain) < STUCK).count();
        if stuck > 0 {
            summary.distrust(format!("{stuck} of {chains} chains are stuck, accepting almost nothing; use more `--warmup` or a higher `--target-acceptance`"));
        }
        let energies = stat::<D::Machine>("energy").map_or(&[][..], |at| &stats[at]);
        if !D::ADAPTS_ITS_LENGTH
            && let Some(stay) = tails::lingering(energies, length)
        {
            summary.distrust(format!("chains that enter a tail stay for {stay:.0} draws, so it is heavy, and too little of it may be seen; use `--sampler nuts` or `coordinate`"));
        }
        let first_energies: Vec<f64> = energies.iter().step_by(length).copied().collect();
        if let late @ 1.. = laggards::find(&first_energies, self.periods.len()).len() {
            summary.distrust(format!(
                "{late} of {chains} chains were still far from the rest after the warm-up; use more `--warmup`"
            ));
        }
        if self.rescued > 0 {
            summary.notes.push(format!(
                "{} times in the warm-up, a chain that lagged far behind moved to another's point",
                self.rescued
            ));
        }
        summary.gradient = Some(details);
    }
}
