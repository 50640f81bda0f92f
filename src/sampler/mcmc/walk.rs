//! Chains under one plan: the part of a run that starts again when the plan or the precision changes.

use super::ChainRun;
use super::diagnosis::Diagnosis;
use super::kept::Kept;
use super::method::Method;
use super::plan::Plan;
use crate::archive::{Archive, exchange};
use crate::backend::{Job, Route, Tally, in_place};
use crate::error::ensure;
use crate::graph::Program;
use crate::sampler::precision::{Claims, Guard};
use crate::sampler::record::Record;
use crate::sampler::refine;
use crate::sampler::transition::{Outcome, Seen, Transition};
use crate::summary::McmcDetails;
use crate::{Device, Result, Summary};
use std::collections::VecDeque;
use std::io;
use std::time::Instant;

/// One step holds at most this many numbers, and takes about this many operations on the CPU or on a GPU.
const STEP_VALUES: usize = 1 << 21;
const STEP_WORK: [f64; 2] = [2e10, 1e12];
/// A run with no sizes given doubles at most this often, and not past this many operations.
const EXTENSIONS: usize = 5;
const BUDGET: [f64; 2] = [4e12, 2e14];
/// A run that only lacks draws gets this many budgets, as stopping it would waste the rest.
const PROMISE: f64 = 3.0;
/// `auto` turns from gradients to slices only if a sweep takes fewer operations than this, for each evaluation in a step.
const FALLBACK_WORK: usize = 200_000;
/// The choice of standard scores is revised at most this often.
const RECENTRINGS: usize = 2;
/// The latest draws, kept for that choice and for the checks of precision, of solvers and of NaN.
const RECENT_DRAWS: usize = 256;

pub(super) struct Walk {
    pub plan: Plan,
    transition: Box<dyn Transition>,
    guard: Option<Guard>,
    reporter: Program<f64>,
    routes: Vec<Route>,
    /// The draws that each chain has made, and at which the precision is next checked.
    pub made: usize,
    next_check: usize,
    evaluations: u64,
    extensions: usize,
    records: Vec<f64>,
    /// Each chain's latest record.
    pub latest: Vec<f64>,
    recent: VecDeque<Vec<f64>>,
    /// The latest step's rows, if it was past the warm-up.
    pub rows: Vec<f64>,
    pub kept: Kept,
    since_warmup: Tally,
}

pub(super) enum Step {
    Going,
    TooCoarse(String),
    /// The gradient sampler failed in a way that slices do not.
    Unsuited,
    /// These coordinates would be better as standard scores, with the chains at these points of the given model.
    Recentre(Vec<bool>, Vec<f64>),
    /// The model's solvers need their steps doubled this often.
    Finer(u32),
    Ended(Box<ChainRun>),
}

struct Verdict {
    summary: Summary,
    claims: Claims,
    /// The first warnings, this many, are of convergence. The rest are the sampler's own.
    failures: usize,
    is_nearly_there: bool,
}

impl Walk {
    pub fn new(plan: Plan, mut transition: Box<dyn Transition>, device: &Device) -> Self {
        transition.begin_warmup(0, plan.warmup, None);
        let reporter = plan.model.reporter();
        Self {
            guard: Guard::new(&plan.model, device),
            routes: in_place(plan.chains),
            made: 0,
            next_check: 4,
            evaluations: 0,
            extensions: 0,
            latest: vec![],
            records: vec![],
            recent: VecDeque::new(),
            rows: vec![],
            kept: Kept::new(plan.chains, plan.draws, reporter.width() + transition.stats().len()),
            since_warmup: Tally::default(),
            plan,
            transition,
            reporter,
        }
    }

    /// The operations that one more draw of every chain is likely to take.
    fn draw_work(&self) -> f64 {
        let evaluations =
            if self.made == 0 { 100.0 * self.plan.chains as f64 } else { self.evaluations as f64 / self.made as f64 };
        evaluations * self.plan.model.turn_work() as f64
    }

    pub fn step(&mut self, record: &mut Record) -> Result<Step> {
        let Plan { chains, warmup, draws, .. } = self.plan;
        let model = &*self.plan.model.clone();
        let (started, first) = (Instant::now(), self.made);
        let width = model.dimension + 1 + self.transition.stats().len();
        let by_memory = STEP_VALUES / (chains * width.max(self.kept.width()));
        let by_time = (STEP_WORK[usize::from(record.device.is_real_gpu())] / self.draw_work()) as usize;
        let end = if first < warmup { self.transition.pause(first) } else { warmup + draws };
        let count = by_memory.min(by_time).clamp(1, end - first);
        self.records.resize(chains * count * width, 0.0);
        let mut tally = self
            .transition
            .run(Job { routes: &self.routes, first_draw: first as u32, draws: count as u32 }, &mut self.records)?;
        (self.made, self.evaluations) = (self.made + count, self.evaluations + tally.evaluations);
        self.latest =
            self.records.chunks(count * width).flat_map(|chain| &chain[(count - 1) * width..]).copied().collect();

        let latest = self.records.chunks(width).rev().step_by((chains * count).div_ceil(RECENT_DRAWS));
        let is_checked = first >= warmup || self.made >= self.next_check;
        let is_pilot =
            !self.plan.scored.is_empty() && self.plan.recentrings == 0 && self.extensions == 0 && 2 * first < warmup;
        self.recent.extend(
            latest
                .filter(|_| is_checked || is_pilot && 4 * self.made > warmup)
                .map(|record| record[..=model.dimension].to_vec()),
        );
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_DRAWS));
        if first >= warmup {
            record.seconds.sampling += started.elapsed().as_secs_f64();
            record.tally.add(tally.clone());
            self.since_warmup.add(tally);
            self.report(width)?;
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
        let recentring = || (is_pilot && 2 * self.made >= warmup).then(|| self.better_centring()).flatten();
        Ok(objection.map(Step::TooCoarse).or_else(recentring).unwrap_or(Step::Going))
    }

    fn recent(&self) -> impl DoubleEndedIterator<Item = (&[f64], f64)> {
        self.recent.iter().filter_map(|record| record.split_last()).map(|(likelihood, point)| (point, *likelihood))
    }

    fn recent_points(&self) -> Vec<f64> {
        self.recent().flat_map(|(point, _)| point).copied().collect()
    }

    /// Each chain's coordinates.
    pub fn positions(&self) -> Vec<f64> {
        let records = self.latest.chunks(self.latest.len() / self.plan.chains);
        records.flat_map(|record| &record[..self.plan.model.dimension]).copied().collect()
    }

    fn better_centring(&self) -> Option<Step> {
        let Plan { given, model, scored, recentrings, .. } = &self.plan;
        if scored.is_empty() || *recentrings == RECENTRINGS || self.recent.len() < RECENT_DRAWS / 8 {
            return None;
        }
        let (draws, mut positions) = (model.to_given(&self.recent_points()), model.to_given(&self.positions()));
        let (revised, were_caught) =
            (given.revised_scores(scored, &draws), given.free_from_necks(&mut positions, &draws));
        (were_caught || revised != *scored).then_some(Step::Recentre(revised, positions))
    }

    pub fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.plan.warmup, self.plan.draws, self.made, self.next_check, self.evaluations, self.extensions)?;
        exchange!(archive: self.latest, self.recent, self.kept, self.since_warmup)?;
        self.transition.exchange(archive)
    }

    /// Turns records into rows of the model's columns, the log posterior density and the statistics.
    fn report(&mut self, record_width: usize) -> Result<()> {
        let (model, mut values) = (&self.plan.model, Vec::new());
        self.reporter.evaluate_rows(&self.records, record_width, &mut values);
        model.derive_outside(&mut values)?;
        for (values, record) in values.chunks_mut(self.reporter.width()).zip(self.records.chunks(record_width)) {
            values[values.len() - 1] += record[model.dimension] + model.likelihood.offset;
            self.rows.extend_from_slice(values);
            self.rows.extend_from_slice(&record[model.dimension + 1..]);
        }
        Ok(())
    }

    /// Ends the run, extends it, or says why it must start again.
    pub fn conclude(&mut self, record: &mut Record) -> Result<Step> {
        let Verdict { mut summary, claims, failures, is_nearly_there } = self.judge(record);
        if let Some(objection) = self.guard.as_ref().and_then(|guard| guard.objection(self.recent(), Some(claims))) {
            if record.device.may_change_precision() {
                return Ok(Step::TooCoarse(objection));
            }
            record.leave_f32(objection);
        }
        let (model, has_own_faults) = (self.plan.model.clone(), summary.warnings.len() > failures);
        let is_worth_extending = !summary.trusted && self.plan.may_extend;
        if let Some(refinement) =
            record.check_solvers(&self.plan.given, &model.to_given(&self.recent_points()), &mut summary)?
        {
            return Ok(Step::Finer(refinement));
        }
        if is_worth_extending {
            if let Some(step) = self.better_centring() {
                return Ok(step);
            }
            if has_own_faults && self.plan.may_fall_back && model.turn_work() * model.dimension <= FALLBACK_WORK {
                return Ok(Step::Unsuited);
            }
            // Trajectories diverge at a wall however they are tuned.
            let wants_tuning = !is_nearly_there || has_own_faults && model.is_smooth;
            if (wants_tuning || failures > 0) && self.extend(record, wants_tuning.then_some(&summary)) {
                return Ok(Step::Going);
            }
            summary.notes.push(format!(
                "the run stopped at its budget, after {} extensions; `--warmup` and `--draws` set a longer one",
                self.extensions
            ));
        }
        if self.plan.refines {
            refine::add_to(&mut summary, &self.plan.given, &self.kept.columns, None, &record.device)?;
        }
        Ok(Step::Ended(self.close(summary, record)?.into()))
    }

    /// The results so far. In the warm-up they are of each chain's latest draw.
    pub fn stop(mut self, record: &mut Record) -> Result<ChainRun> {
        ensure!(!self.latest.is_empty(), "the run was stopped before its first draw");
        let (made, planned) = (self.made.saturating_sub(self.plan.warmup), self.plan.draws);
        let stage = if made >= self.kept.thin {
            self.kept.truncate(made);
            self.plan.draws = made;
            format!("after {made} of {planned} draws")
        } else {
            (self.records, self.rows) = (self.latest.clone(), vec![]);
            self.report(self.latest.len() / self.plan.chains)?;
            (self.kept, self.plan.draws) = (Kept::new(self.plan.chains, 1, self.kept.width()), 1);
            self.kept.add(&self.rows, 0);
            format!("at draw {} of a warm-up of {}", self.made, self.plan.warmup)
        };
        let mut summary = self.judge(record).summary;
        summary.warnings.clear();
        summary.mark_partial(stage);
        self.recent.clear();
        self.close(summary, record)
    }

    fn judge(&self, record: &Record) -> Verdict {
        let Plan { chains, superchains, warmup, draws, ref model, ref method, .. } = self.plan;
        let diagnosis = Diagnosis::new(model, superchains, matches!(method, Some(Method::Ensemble(_))), &self.kept);
        let mut summary = record.summary(model, "");
        let stats = self.transition.stats().iter().map(|&name| name.into()).collect();
        summary.log_evidence = self.transition.log_evidence();
        summary.mcmc = Some(McmcDetails { chains, superchains, warmup, draws, thin: self.kept.thin, stats });
        let is_nearly_there = diagnosis.write(model, &mut summary);
        let (failures, stats) = (summary.warnings.len(), &self.kept.columns[self.reporter.width()..]);
        let outcome = Outcome { tally: &self.since_warmup, draws: chains as u64 * draws as u64, chains, stats };
        self.transition.describe(outcome, &mut summary);
        let claims =
            Claims { log_evidence_sd: summary.log_evidence.map(|evidence| evidence.sd), ess: diagnosis.largest_ess() };
        Verdict { summary, claims, failures, is_nearly_there }
    }

    fn close(&mut self, mut summary: Summary, record: &Record) -> Result<ChainRun> {
        let Plan { reason, given, model, scored, .. } = &self.plan;
        summary
            .notes
            .extend(reason.map(|reason| format!("auto chose the {} sampler, since {reason}", summary.sampler)));
        if let count @ 1.. = scored.iter().filter(|&&is_scored| is_scored).count() {
            summary.notes.push(format!(
                "{count} hierarchical elements were sampled non-centred; `--centring written` keeps them as written"
            ));
        }
        if self.kept.thin > 1 {
            summary.notes.push(format!(
                "to bound memory, the summary is of one draw in {}; a run folder's draws.npy has them all",
                self.kept.thin
            ));
        }
        record.close(model, &self.recent_points(), &mut summary)?;
        Ok(ChainRun::new(given, summary, std::mem::take(&mut self.kept)))
    }

    /// Doubles the draws, if the budget allows. After `faults`, those so far count as warm-up, and more follows.
    fn extend(&mut self, record: &Record, faults: Option<&Summary>) -> bool {
        let after = self.draw_work()
            * (self.made + if faults.is_some() { 5 * self.plan.draws / 2 } else { self.plan.draws }) as f64;
        let is_promising = faults.is_none() && self.plan.model.black_box().is_none();
        let budget = BUDGET[usize::from(record.device.is_real_gpu())] * if is_promising { PROMISE } else { 1.0 };
        if self.extensions == EXTENSIONS || after > budget {
            return false;
        }
        self.extensions += 1;
        self.plan.draws *= 2;
        if faults.is_some() {
            self.plan.warmup = self.made + self.plan.draws / 4;
            self.transition.begin_warmup(self.made, self.plan.warmup, faults);
            self.kept = Kept::new(self.plan.chains, self.plan.draws, self.kept.width());
            self.since_warmup = Tally::default();
        } else {
            self.kept.double();
        }
        true
    }
}
