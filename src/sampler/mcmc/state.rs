//! Chains in progress.

use super::run::{self, Kept};
use super::warmup::{Adaptation, starting_points};
use super::{ChainRun, Plan, Sampler};
use crate::backend::{Job, Route, Tally};
use crate::graph::Program;
use crate::sampler::lines::{Directions, Lines, slice_counts};
use crate::sampler::precision::{Claims, Guard};
use crate::sampler::record::Record;
use crate::sampler::{Progress, in_pool};
use crate::summary::McmcDetails;
use crate::{Device, DeviceKind, Model, Result};
use std::collections::VecDeque;
use std::time::Instant;

/// One step holds at most this many numbers, and takes about this many operations on the CPU or on a GPU.
const STEP_VALUES: usize = 1 << 21;
const STEP_WORK: [f64; 2] = [5e9, 5e11];
/// A run with no sizes given doubles at most this often, and not beyond this many operations on the CPU.
const EXTENSIONS: usize = 5;
const EXTENSION_WORK: f64 = 1e12;
/// The latest draws, kept for the checks of precision and of NaN.
const RECENT_DRAWS: usize = 256;

/// The draws of one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block<'a> {
    /// The number of its first draw. 0 in a later block means that the run has discarded the earlier ones.
    pub first_draw: usize,
    /// The draws that each chain will make in all.
    pub total_draws: usize,
    /// The chains.
    pub chains: usize,
    /// The numbers in each row: the columns of [`Model::column_names`], then the log posterior density.
    pub width: usize,
    /// Rows, by chain and then by draw.
    pub rows: &'a [f64],
}

/// A run of chains that is stepped from your own loop.
pub struct McmcState<'a> {
    model: &'a Model,
    first_plan: Plan,
    record: Record,
    walk: Walk<'a>,
    run: Option<ChainRun>,
}

/// The part of a run that starts again if the precision changes.
struct Walk<'a> {
    plan: Plan,
    lines: Lines<'a>,
    guard: Option<Guard<'a>>,
    adaptation: Adaptation,
    reporter: Program<f64>,
    routes: Vec<Route>,
    /// Draws that one step may make, and that each chain has made.
    stride: usize,
    made: usize,
    extensions_left: usize,
    records: Vec<f64>,
    recent: VecDeque<Vec<f64>>,
    /// The latest step's rows, if it was past the warm-up.
    rows: Vec<f64>,
    kept: Kept,
    since_warmup: Tally,
}

impl<'a> McmcState<'a> {
    pub(super) fn new(model: &'a Model, plan: Plan, device: Device, seed: Option<u64>) -> Result<Self> {
        let mut record = Record::new(device, seed);
        let walk = Walk::start(model, plan.clone(), &mut record)?;
        Ok(Self { model, first_plan: plan, record, walk, run: None })
    }

    /// Makes some more draws in every chain. False once the run has ended.
    pub fn step(&mut self) -> Result<bool> {
        self.walk.rows.clear();
        if self.run.is_some() {
            return Ok(false);
        }
        let Walk { plan, made, .. } = &self.walk;
        let objection = if *made < plan.warmup + plan.draws {
            self.walk.step(self.model, &mut self.record)?
        } else {
            self.conclude()
        };
        if objection.is_some_and(|reason| self.record.leave_f32(reason)) {
            self.walk = Walk::start(self.model, self.first_plan.clone(), &mut self.record)?;
        }
        Ok(self.run.is_none())
    }

    /// The draws of the latest step, unless it was part of the warm-up. None are thinned away here.
    pub fn latest(&self) -> Option<Block<'_>> {
        let Walk { plan, rows, reporter, made, .. } = &self.walk;
        let (width, count) = (reporter.width(), rows.len() / (reporter.width() * plan.chains));
        (count > 0).then(|| Block {
            first_draw: made - plan.warmup - count,
            total_draws: plan.draws,
            chains: plan.chains,
            width,
            rows,
        })
    }

    /// Takes the remaining steps.
    pub fn finish(mut self) -> Result<ChainRun> {
        in_pool(|| {
            loop {
                self.step()?;
                if let Some(run) = self.run.take() {
                    return Ok(run);
                }
            }
        })
    }

    /// How far the run has got.
    pub fn progress(&self) -> Progress {
        let Walk { plan, made, .. } = &self.walk;
        let fraction = *made as f64 / (plan.warmup + plan.draws) as f64;
        Progress {
            fraction,
            warming_up: *made < plan.warmup,
            log_evidence: None,
            evaluations: self.record.tally.evaluations,
        }
    }

    /// Ends the run or extends it. Gives the reason if it has to move to f64 instead.
    fn conclude(&mut self) -> Option<String> {
        let Self { model, record, walk, .. } = self;
        let (plan, dimension) = (&walk.plan, model.dimension);
        let diagnosis = run::diagnose(model, plan, &walk.kept);
        let recent = || walk.recent.iter().map(|record| (&record[..dimension], record[dimension]));
        let claims = Claims { log_evidence_sd: None, ess: diagnosis.largest_ess() };
        if let Some(reason) = walk.guard.as_ref().and_then(|guard| guard.objection(recent(), Some(claims))) {
            if record.device.may_change_precision() {
                return Some(reason);
            }
            record.leave_f32(reason);
        }
        let slices = slice_counts(&walk.since_warmup, (plan.chains * plan.draws) as u64 * plan.steps as u64);
        let failures = diagnosis.failures(model, plan, slices);
        if !failures.is_empty() && walk.extensions_left > 0 {
            walk.extend();
            return None;
        }

        let name = if walk.adaptation.directions == Directions::Axes { "coordinate" } else { "hit-and-run" };
        let posterior: Vec<f64> = recent().flat_map(|(point, _)| point).copied().collect();
        let mut summary = record.summary(model, name, slices, &posterior);
        if plan.sampler == Sampler::Auto {
            let found = if walk.adaptation.directions == Directions::Axes {
                "no strong correlations"
            } else {
                "strong correlations"
            };
            summary.notes.push(format!("auto chose the {name} sampler, having found {found}"));
        }
        let Plan { chains, superchains, warmup, draws, steps, .. } = *plan;
        summary.mcmc = Some(McmcDetails { chains, superchains, warmup, draws, steps, thin: walk.kept.thin });
        failures.into_iter().for_each(|failure| summary.distrust(failure));
        let mut run = ChainRun::new(model, summary, diagnosis, std::mem::take(&mut walk.kept));
        run.summary.seconds.total = record.started.elapsed().as_secs_f64();
        self.run = Some(run);
        None
    }
}

impl<'a> Walk<'a> {
    fn start(model: &'a Model, plan: Plan, record: &mut Record) -> Result<Self> {
        let started = Instant::now();
        let starts = starting_points(model, &plan, record.seed)?;
        let mut lines = Lines::new(&record.device, model, plan.chains, record.seed)?;
        lines.chains.set_points(&starts)?;
        let mut adaptation = Adaptation::new(model, &plan, &lines, &starts, record.seed)?;
        adaptation.retune(model, &plan, &mut lines, plan.warmup, record.seed)?;

        let (reporter, info) = (model.reporter(), record.device.info());
        let step_work = STEP_WORK[usize::from(info.kind == DeviceKind::Gpu && !info.software)];
        // A slice step takes about five turns.
        let draw_work = plan.chains as f64 * plan.steps as f64 * 5.0 * model.turn_work() as f64;
        let affordable = (EXTENSION_WORK * step_work / STEP_WORK[0] / (draw_work * plan.draws as f64)).log2() as usize;
        let walk = Self {
            guard: Guard::new(model, &record.device),
            routes: (0..plan.chains as u32).map(|chain| [chain; 2]).collect(),
            stride: (STEP_VALUES / (plan.chains * reporter.width().max(model.dimension + 1)))
                .min((step_work / draw_work) as usize)
                .max(1),
            made: 0,
            extensions_left: if plan.may_extend { affordable.min(EXTENSIONS) } else { 0 },
            records: vec![],
            recent: VecDeque::new(),
            rows: vec![],
            kept: Kept::new(plan.chains, plan.draws, reporter.width()),
            since_warmup: Tally::default(),
            plan,
            lines,
            adaptation,
            reporter,
        };
        record.seconds.setup += started.elapsed().as_secs_f64();
        Ok(walk)
    }

    /// Gives the reason if f32 is too coarse.
    fn step(&mut self, model: &Model, record: &mut Record) -> Result<Option<String>> {
        let (started, first, width) = (Instant::now(), self.made, model.dimension + 1);
        let warming_up = first < self.plan.warmup;
        let end = if warming_up { self.adaptation.window_end() } else { self.plan.warmup + self.plan.draws };
        let count = self.stride.min(end - first);
        self.records.resize(self.plan.chains * count * width, 0.0);
        let mut tally = self
            .lines
            .chains
            .run(Job { routes: &self.routes, first_draw: first as u32, draws: count as u32 }, &mut self.records)?;
        // Each job evaluates its starting points again, and the count should not depend on how jobs are cut.
        tally.evaluations -= if first > 0 { self.plan.chains as u64 } else { 0 };
        record.tally.add(tally.clone());
        self.made += count;

        let rows = self.records.len() / width;
        self.recent.extend(self.records.chunks(width).rev().step_by(rows.div_ceil(RECENT_DRAWS)).map(<[f64]>::to_vec));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_DRAWS));
        if !warming_up {
            record.seconds.sampling += started.elapsed().as_secs_f64();
            self.since_warmup.add(tally);
            self.report(model);
            self.kept.add(&self.rows, first - self.plan.warmup);
            return Ok(None);
        }
        self.adaptation.observe(&self.plan, &self.records, first, count);
        let mut objection = None;
        if self.made == end {
            self.adaptation.retune(model, &self.plan, &mut self.lines, self.plan.warmup, record.seed)?;
            let latest = self.recent.iter().rev().take(32).map(|record| (&record[..width - 1], record[width - 1]));
            objection = self.guard.as_ref().and_then(|guard| guard.objection(latest, None));
        }
        record.seconds.warmup += started.elapsed().as_secs_f64();
        Ok(objection)
    }

    /// Turns the records into rows of the model's columns and the log posterior density.
    fn report(&mut self, model: &Model) {
        let (dimension, width) = (model.dimension, self.reporter.width());
        self.reporter.evaluate_rows(&self.records, dimension + 1, &mut self.rows);
        for (row, record) in self.rows.chunks_mut(width).zip(self.records.chunks(dimension + 1)) {
            row[width - 1] += record[dimension] + model.likelihood.offset;
        }
    }

    /// Counts the draws so far as warm-up, learns the scales once more, and asks for twice as many.
    fn extend(&mut self) {
        self.extensions_left -= 1;
        self.plan.warmup = self.made + self.plan.draws / 2;
        self.plan.draws *= 2;
        self.adaptation.reopen([self.made, self.plan.warmup]);
        self.kept = Kept::new(self.plan.chains, self.plan.draws, self.reporter.width());
        self.since_warmup = Tally::default();
    }
}
