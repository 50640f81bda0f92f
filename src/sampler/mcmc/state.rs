//! Chains in progress.

use super::diagnosis::Diagnosis;
use super::kept::Kept;
use super::method::Method;
use super::plan::Plan;
use super::{ChainRun, approximate};
use crate::backend::{Job, Route, Tally};
use crate::graph::Program;
use crate::sampler::precision::{Claims, Guard};
use crate::sampler::record::Record;
use crate::sampler::transition::{Outcome, Seen, Transition};
use crate::sampler::{Progress, in_pool, refine};
use crate::summary::McmcDetails;
use crate::{Device, Result, Summary};
use std::collections::VecDeque;
use std::time::Instant;

/// One step holds at most this many numbers, and takes about this many operations on the CPU or on a GPU.
const STEP_VALUES: usize = 1 << 21;
const STEP_WORK: [f64; 2] = [2e10, 1e12];
/// A run with no sizes given doubles at most this often, and not past this many operations.
const EXTENSIONS: usize = 5;
const BUDGET: [f64; 2] = [4e12, 2e14];
/// `auto` turns from gradients to slices only if a sweep takes fewer operations than this, for each evaluation in a step.
const FALLBACK_WORK: usize = 200_000;
/// The latest draws, kept for the checks of precision and of NaN.
const RECENT_DRAWS: usize = 256;

/// The draws of one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block<'a> {
    /// The number of its first draw. 0 in a later block means that the run has discarded the earlier ones.
    pub first_draw: usize,
    /// The chains.
    pub chains: usize,
    /// The numbers in each row: the columns of [`crate::Model::column_names`], the log posterior density,
    /// and the sampler's statistics.
    pub width: usize,
    /// Rows, by chain and then by draw.
    pub rows: &'a [f64],
}

/// A run of chains that is stepped from your own loop.
pub struct McmcState<'a> {
    first_plan: Plan<'a>,
    record: Record,
    phase: Phase<'a>,
}

enum Phase<'a> {
    Walking(Box<Walk<'a>>),
    Ended(Box<ChainRun>),
}

/// The part of a run that starts again if the precision changes.
struct Walk<'a> {
    plan: Plan<'a>,
    transition: Box<dyn Transition>,
    guard: Option<Guard>,
    reporter: Program<f64>,
    routes: Vec<Route>,
    /// The draws that each chain has made, and at which the precision is next checked.
    made: usize,
    next_check: usize,
    extensions: usize,
    records: Vec<f64>,
    recent: VecDeque<Vec<f64>>,
    /// The latest step's rows, if it was past the warm-up.
    rows: Vec<f64>,
    kept: Kept,
    since_warmup: Tally,
}

enum Step {
    Going,
    TooCoarse(String),
    /// The gradient sampler failed in a way that slices do not.
    Unsuited,
    Ended(Box<ChainRun>),
}

impl<'a> McmcState<'a> {
    pub(super) fn new(plan: Plan<'a>, device: Device, seed: Option<u64>) -> Result<Self> {
        let mut record = Record::new(device, seed);
        let (phase, plan) = match (Self::start(&plan, &mut record), &plan.fallback) {
            (Err(_), Some(slices)) => (Self::start(slices, &mut record)?, (**slices).clone()),
            (phase, _) => (phase?, plan),
        };
        Ok(Self { phase, first_plan: plan, record })
    }

    fn start(plan: &Plan<'a>, record: &mut Record) -> Result<Phase<'a>> {
        let Some(method) = plan.method.clone() else { return Ok(Phase::Ended(approximate::run(plan, record)?.into())) };
        let started = Instant::now();
        let walk = Walk::new(plan.clone(), method.start(plan, record)?, &record.device)?;
        record.seconds.setup += started.elapsed().as_secs_f64();
        Ok(Phase::Walking(walk.into()))
    }

    /// Makes some more draws in every chain. False once the run has ended.
    pub fn step(&mut self) -> Result<bool> {
        let Phase::Walking(walk) = &mut self.phase else { return Ok(false) };
        walk.rows.clear();
        let is_done = walk.made == walk.plan.warmup + walk.plan.draws;
        match if is_done { walk.conclude(&mut self.record)? } else { walk.step(&mut self.record)? } {
            Step::Going => {}
            Step::Ended(run) => self.phase = Phase::Ended(run),
            Step::Unsuited => {
                self.record.earlier_gradients = self.record.tally.evaluations;
                self.first_plan = *self.first_plan.fallback.take().expect("only such a plan gives up");
                self.phase = Self::start(&self.first_plan, &mut self.record)?;
            }
            Step::TooCoarse(reason) => {
                if self.record.leave_f32(reason) {
                    self.phase = Self::start(&self.first_plan, &mut self.record)?;
                }
            }
        }
        Ok(matches!(self.phase, Phase::Walking(_)))
    }

    /// The draws of the latest step, unless it was part of the warm-up. None are thinned away here.
    pub fn latest(&self) -> Option<Block<'_>> {
        let Phase::Walking(walk) = &self.phase else { return None };
        let (chains, width) = (walk.plan.chains, walk.kept.width());
        let count = walk.rows.len() / (width * chains);
        (count > 0).then(|| Block { first_draw: walk.made - walk.plan.warmup - count, chains, width, rows: &walk.rows })
    }

    /// Takes the remaining steps.
    pub fn finish(mut self) -> Result<ChainRun> {
        in_pool(|| {
            loop {
                match self.phase {
                    Phase::Ended(run) => return Ok(*run),
                    Phase::Walking(_) => _ = self.step()?,
                }
            }
        })
    }

    /// How far the run has got.
    pub fn progress(&self) -> Progress {
        let (fraction, warming_up) = match &self.phase {
            Phase::Walking(walk) => {
                (walk.made as f64 / (walk.plan.warmup + walk.plan.draws) as f64, walk.made < walk.plan.warmup)
            }
            Phase::Ended(_) => (1.0, false),
        };
        Progress { fraction, warming_up, log_evidence: None, evaluations: self.record.tally.evaluations }
    }
}

impl<'a> Walk<'a> {
    fn new(plan: Plan<'a>, mut transition: Box<dyn Transition>, device: &Device) -> Result<Self> {
        transition.begin_warmup(0, plan.warmup, None)?;
        let reporter = plan.model.reporter();
        Ok(Self {
            guard: Guard::new(&plan.model, device),
            routes: (0..plan.chains as u32).map(|chain| [chain; 2]).collect(),
            made: 0,
            next_check: 4,
            extensions: 0,
            records: vec![],
            recent: VecDeque::new(),
            rows: vec![],
            kept: Kept::new(plan.chains, plan.draws, reporter.width() + transition.stats().len()),
            since_warmup: Tally::default(),
            plan,
            transition,
            reporter,
        })
    }

    /// The operations that one more draw of every chain is likely to take.
    fn draw_work(&self, record: &Record) -> f64 {
        let evaluations = if self.made == 0 {
            100.0 * self.plan.chains as f64
        } else {
            record.tally.evaluations as f64 / self.made as f64
        };
        evaluations * self.plan.model.turn_work() as f64
    }

    fn step(&mut self, record: &mut Record) -> Result<Step> {
        let Plan { chains, warmup, draws, .. } = self.plan;
        let model = &*self.plan.model.clone();
        let (started, first) = (Instant::now(), self.made);
        let width = model.dimension + 1 + self.transition.stats().len();
        let by_memory = STEP_VALUES / (chains * width.max(self.kept.width()));
        let by_time = (STEP_WORK[usize::from(record.device.is_real_gpu())] / self.draw_work(record)) as usize;
        let end = if first < warmup { self.transition.pause(first) } else { warmup + draws };
        let count = by_memory.min(by_time).clamp(1, end - first);
        self.records.resize(chains * count * width, 0.0);
        let mut tally = self
            .transition
            .run(Job { routes: &self.routes, first_draw: first as u32, draws: count as u32 }, &mut self.records)?;
        self.made += count;

        let latest = self.records.chunks(width).rev().step_by((chains * count).div_ceil(RECENT_DRAWS));
        let is_checked = first >= warmup || self.made >= self.next_check;
        self.recent.extend(latest.filter(|_| is_checked).map(|record| record[..=model.dimension].to_vec()));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_DRAWS));
        if first >= warmup {
            record.seconds.sampling += started.elapsed().as_secs_f64();
            record.tally.add(tally.clone());
            self.since_warmup.add(tally);
            self.report(width);
            self.kept.add(&self.rows, first - warmup);
            return Ok(Step::Going);
        }

        tally.evaluations +=
            self.transition.adapt(Seen { records: &self.records, chains, first_draw: first, draws: count })?;
        if model.gradient.is_some() {
            // Steps that are not yet tuned overflow, which says nothing of the model.
            (tally.nans, tally.nan_point) = (0, None);
        }
        record.tally.add(tally);
        let objection = self
            .guard
            .as_ref()
            .filter(|_| is_checked)
            .and_then(|guard| guard.objection(self.recent().rev().take(32), None));
        self.next_check = if is_checked { 2 * self.made } else { self.next_check };
        record.seconds.warmup += started.elapsed().as_secs_f64();
        Ok(objection.map_or(Step::Going, Step::TooCoarse))
    }

    fn recent(&self) -> impl DoubleEndedIterator<Item = (&[f64], f64)> {
        self.recent.iter().filter_map(|record| record.split_last()).map(|(likelihood, point)| (point, *likelihood))
    }

    /// Turns records into rows of the model's columns, the log posterior density and the statistics.
    fn report(&mut self, record_width: usize) {
        let (model, mut values) = (&self.plan.model, Vec::new());
        self.reporter.evaluate_rows(&self.records, record_width, &mut values);
        for (values, record) in values.chunks_mut(self.reporter.width()).zip(self.records.chunks(record_width)) {
            values[values.len() - 1] += record[model.dimension] + model.likelihood.offset;
            self.rows.extend_from_slice(values);
            self.rows.extend_from_slice(&record[model.dimension + 1..]);
        }
    }

    /// Ends the run, or extends it.
    fn conclude(&mut self, record: &mut Record) -> Result<Step> {
        let Plan { chains, superchains, warmup, draws, reason, .. } = self.plan;
        let (model, log_evidence) = (&*self.plan.model.clone(), self.transition.log_evidence());
        let are_coupled = matches!(self.plan.method, Some(Method::Ensemble(_)));
        let diagnosis = Diagnosis::new(model, superchains, are_coupled, &self.kept);
        let claims = Claims { log_evidence_sd: log_evidence.map(|evidence| evidence.sd), ess: diagnosis.largest_ess() };
        if let Some(objection) = self.guard.as_ref().and_then(|guard| guard.objection(self.recent(), Some(claims))) {
            if record.device.may_change_precision() {
                return Ok(Step::TooCoarse(objection));
            }
            record.leave_f32(objection);
        }

        let (mut summary, stats) = (record.summary(model, ""), self.transition.stats());
        summary.log_evidence = log_evidence;
        summary.mcmc = Some(McmcDetails {
            chains,
            superchains,
            warmup,
            draws,
            thin: self.kept.thin,
            stats: stats.iter().map(|&name| name.into()).collect(),
        });
        let is_nearly_there = diagnosis.write(model, &mut summary);
        let failures = summary.warnings.len();
        let outcome = Outcome {
            tally: &self.since_warmup,
            draws: chains as u64 * draws as u64,
            chains,
            stats: &self.kept.columns[self.reporter.width()..],
        };

        self.transition.describe(outcome, &mut summary);

        if !summary.trusted && self.plan.may_extend {
            let has_own_faults = summary.warnings.len() > failures;
            if has_own_faults && self.plan.fallback.is_some() && model.turn_work() * model.dimension <= FALLBACK_WORK {
                return Ok(Step::Unsuited);
            }
            // Trajectories diverge at a wall however they are tuned.
            let wants_tuning = !is_nearly_there || has_own_faults && model.is_smooth;
            if (wants_tuning || failures > 0) && self.extend(record, wants_tuning.then_some(&summary))? {
                return Ok(Step::Going);
            }
            summary.notes.push(format!(
                "the run stopped at its budget, after {} extensions; `--warmup` and `--draws` set a longer one",
                self.extensions
            ));
        }

        summary
            .notes
            .extend(reason.map(|reason| format!("auto chose the {} sampler, since {reason}", summary.sampler)));
        if self.kept.thin > 1 {
            summary.notes.push(format!(
                "to bound memory, the summary is of one draw in {}; a run folder's draws.npy has them all",
                self.kept.thin
            ));
        }
        if self.plan.refines {
            refine::add_to(&mut summary, self.plan.given, &self.kept.columns, None, &record.device)?;
        }
        record.close(model, &self.recent().flat_map(|(point, _)| point).copied().collect::<Vec<_>>(), &mut summary);
        Ok(Step::Ended(ChainRun::new(model, summary, stats, std::mem::take(&mut self.kept)).into()))
    }

    /// Doubles the draws, if the budget allows. After `faults`, those so far count as warm-up, and more follows.
    fn extend(&mut self, record: &Record, faults: Option<&Summary>) -> Result<bool> {
        let after = self.draw_work(record)
            * (self.made + if faults.is_some() { 5 * self.plan.draws / 2 } else { self.plan.draws }) as f64;
        if self.extensions == EXTENSIONS || after > BUDGET[usize::from(record.device.is_real_gpu())] {
            return Ok(false);
        }
        self.extensions += 1;
        self.plan.draws *= 2;
        if faults.is_some() {
            self.plan.warmup = self.made + self.plan.draws / 4;
            self.transition.begin_warmup(self.made, self.plan.warmup, faults)?;
            self.kept = Kept::new(self.plan.chains, self.plan.draws, self.kept.width());
            self.since_warmup = Tally::default();
        } else {
            self.kept.double();
        }
        Ok(true)
    }
}
