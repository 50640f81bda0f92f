//! The descent through the contours: the part of a nested run that starts again if the precision changes.

use super::Plan;
use super::checks::{Batch, Checks};
use super::movers::{Aim, Movers};
use super::points::{Dead, Points};
use crate::archive::{Archive, exchange};
use crate::backend::{Job, Route, Tally, in_place};
use crate::model::EXCLUDED;
use crate::numeric::{log_add_exp, log_sum_exp};
use crate::sampler::check_size;

use crate::sampler::precision::Guard;
use crate::sampler::record::Record;

use crate::{Model, Result, random};
use rand::RngExt;
use rayon::prelude::*;
use std::io;
use std::time::Instant;

/// Survivors for each dimension that are enough for the covariances.
const PLENTY: usize = 32;
/// The evidence beyond the live points' reach may be this share of what the stopping rule leaves in them.
const UNSEEN: f64 = 0.04;
/// A run ends at this depth in ln X, and this much more for each dimension, unless it was asked to go deeper.
const DEEPEST: [f64; 2] = [1000.0, 50.0];
/// A tie this deep in ln X, for each dimension, comes from rounding and not from a plateau.
const RESOLVED: f64 = 30.0;
/// Precision is checked at this many points, each time the prior volume has fallen by this much in ln X.
const GUARD_POINTS: usize = 32;
const GUARD_DEPTH: f64 = 4.0;

pub(super) struct Descent {
    movers: Movers,
    pub guard: Option<Guard>,
    pub live: Points,
    pub dead: Dead,
    pub checks: Checks,

    /// The log volumes at which the directions were last made and the precision last checked.
    directed_at: f64,
    guarded_at: f64,
    directed_steps: usize,
    records: Vec<f64>,
    pub log_volume: f64,
    /// The logarithms of the evidence in the dead points and in the live ones, without the model's offset.
    pub log_evidence: [f64; 2],
    /// The log volume and the log posterior density in ln X, at the latest contour and where that density peaked.
    latest: [f64; 2],
    peak: [f64; 2],
    pub batches: u64,
    pub slice_steps: u64,
    pub ended_in_a_tie: bool,
}

/// What a stage of the descent leads to.
pub(super) enum Outcome {
    Going,
    Ended,
    TooCoarse(String),
}

/// The items that pass a test and those that fail it, without the branch that would miss half the time.
fn partition<T: Copy + Default>(
    items: impl ExactSizeIterator<Item = T>,
    test: impl Fn(&T) -> bool,
) -> (Vec<T>, Vec<T>) {
    let (mut passed, mut failed) = (vec![T::default(); items.len()], vec![T::default(); items.len()]);
    let mut count = 0;
    for (seen, item) in items.enumerate() {
        (passed[count], failed[seen - count]) = (item, item);
        count += usize::from(test(&item));
    }
    failed.truncate(passed.len() - count);
    passed.truncate(count);
    (passed, failed)
}

/// In fixed blocks, so that the sum does not depend on the number of threads.
fn log_total(likelihoods: &[f64]) -> f64 {
    let blocks: Vec<f64> = likelihoods.par_chunks(1 << 14).map(|block| log_sum_exp(block.iter().copied())).collect();
    log_sum_exp(blocks.iter().copied())
}

impl Descent {
    fn empty(model: &Model, plan: Plan, record: &Record) -> Result<Self> {
        let (count, dimension) = (plan.live, model.dimension);
        Ok(Self {
            movers: Movers::new(&record.device, model, plan.delete, record.seed)?,
            guard: Guard::new(model, &record.device),
            live: Points {
                dimension,
                coordinates: vec![0.0; count * dimension],
                likelihoods: vec![EXCLUDED; count],
                births: vec![f64::NEG_INFINITY; count],
                ancestors: (0..count as u32).collect(),
            },
            dead: Dead::default(),
            checks: Checks::new(plan.first_steps, plan.adapts_steps),

            directed_at: f64::INFINITY,
            guarded_at: 0.0,
            directed_steps: 0,
            records: vec![],
            log_volume: 0.0,
            log_evidence: [f64::NEG_INFINITY; 2],
            latest: [0.0, f64::NEG_INFINITY],
            peak: [0.0, f64::NEG_INFINITY],
            batches: 0,
            slice_steps: 0,
            ended_in_a_tie: false,
        })
    }

    pub fn restore(model: &Model, plan: Plan, record: &Record, archive: &mut Archive) -> Result<Self> {
        let mut descent = Self::empty(model, plan, record)?;
        descent.exchange(archive).map_err(crate::archive::misread)?;
        descent.movers.given.lines.chains.set_points(&descent.live.coordinates)?;
        Ok(descent)
    }

    pub fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        exchange!(archive: self.live, self.dead, self.checks, self.directed_at, self.guarded_at, self.directed_steps)?;
        exchange!(archive: self.log_volume, self.log_evidence, self.latest, self.peak, self.batches, self.slice_steps)?;
        self.movers.exchange(archive)
    }

    pub fn start(model: &Model, plan: Plan, record: &mut Record) -> Result<Self> {
        let started = Instant::now();
        let (mut descent, count) = (Self::empty(model, plan, record)?, plan.live);
        let compiled = Instant::now();
        record.seconds.setup += (compiled - started).as_secs_f64();
        let objection = descent.draw_live_points(model, record)?;
        record.seconds.sampling += compiled.elapsed().as_secs_f64();
        if objection.is_some_and(|reason| record.leave_f32(reason)) {
            return Self::start(model, plan, record);
        }
        if descent.live.likelihoods.iter().all(|&value| value <= EXCLUDED) {
            return Err(model.nothing_allowed(count + descent.dead.points.len(), descent.live.point(0)));
        }
        Ok(descent)
    }

    /// Fills the live points from the prior. While under a tenth of them have L > 0, the others are drawn
    /// again. Gives the reason if f32 cannot evaluate them.
    fn draw_live_points(&mut self, model: &Model, record: &mut Record) -> Result<Option<String>> {
        let count = self.live.len();
        let most_draws = model.prior_draw_limit();
        let mut rows: Vec<u32> = (0..count as u32).collect();
        let mut objection = None;
        for round in 0.. {
            let points = model.draw_prior(rows.len(), record.seed, round)?;
            self.movers.given.lines.chains.set_points(&points)?;
            let routes = in_place(rows.len());
            self.records.resize(rows.len() * (model.dimension + 1), 0.0);
            record.tally.add(
                self.movers
                    .given
                    .lines
                    .chains
                    .run(Job { routes: &routes, first_draw: 0, draws: 1 }, &mut self.records)?,
            );
            rows.iter()
                .zip(self.records.chunks(model.dimension + 1))
                .for_each(|(&row, drawn)| self.live.set(row, drawn));
            if let (0, Some(guard)) = (round, &self.guard) {
                objection = guard.objection(
                    points.chunks(model.dimension).zip(self.live.likelihoods.iter().copied()).take(4 * GUARD_POINTS),
                    None,
                );
            }

            rows.retain(|&row| self.live.likelihood(row) <= EXCLUDED);
            if 10 * (count - rows.len()) >= count || count + self.dead.points.len() >= most_draws || objection.is_some()
            {
                break;
            }
            // The excluded draws stay in the run as its lowest plateau; dropping them would inflate Z.
            self.dead.bury(&self.live, &rows);
        }
        let extra = self.dead.points.len();
        if extra > 0 {
            self.dead.live_counts = (0..extra).map(|earlier| (count + extra - earlier) as u32).collect();
            self.log_volume = ((count + 1) as f64 / (count + extra + 1) as f64).ln();
            self.movers.given.lines.chains.set_points(&self.live.coordinates)?;
        }

        self.log_evidence[1] = self.log_volume + log_total(&self.live.likelihoods) - (count as f64).ln();
        Ok(objection)
    }

    /// Whether the live points hold little of the evidence, and little lies deeper than they reach.
    fn has_enough(&self, plan: Plan) -> bool {
        let [in_dead, in_live] = self.log_evidence;
        let allowed = log_add_exp(in_dead, in_live) + plan.stop.ln();
        // Far in a prior's tail, ln L rises almost as fast as ln X falls, and the mean over n live points misses
        // all that lies more than ln n deeper. The density's fall since its peak bounds that part.
        let fall = (self.peak[1] - self.latest[1]) / (self.peak[0] - self.latest[0]);
        let beyond = self.latest[1] - fall * (plan.live as f64).ln() - fall.ln();
        in_live < allowed && beyond < allowed + UNSEEN.ln() && -self.log_volume >= plan.depth
    }

    fn is_past_limit(&self, plan: Plan) -> bool {
        -self.log_volume > (2.0 * plan.depth).max(DEEPEST[0] + DEEPEST[1] * self.live.dimension as f64)
    }

    /// Whether the run was ended by its limit of depth, or by that of the numbers, with the evidence still growing.
    pub fn found_no_end(&self, plan: Plan) -> bool {
        let is_unresolved = self.ended_in_a_tie && -self.log_volume > RESOLVED * self.live.dimension as f64;
        self.is_past_limit(plan) && !self.has_enough(plan) || is_unresolved && self.peak[0] - self.log_volume < 3.0
    }

    pub fn step(&mut self, plan: Plan, record: &mut Record) -> Result<Outcome> {
        if self.has_enough(plan) || self.is_past_limit(plan) {
            return Ok(Outcome::Ended);
        }
        let threshold = *self.live.likelihoods.clone().select_nth_unstable_by(plan.delete - 1, f64::total_cmp).1;
        // Every point at or below the threshold dies, so that ties shrink the volume as they should.
        let (dying, survivors) = partition(0..plan.live as u32, |&row| self.live.likelihood(row) <= threshold);
        if survivors.is_empty() {
            self.ended_in_a_tie = true;
            return Ok(Outcome::Ended);
        }
        if (self.dead.points.len() + dying.len()) * self.live.dimension > self.dead.points.coordinates.capacity() {
            check_size(self.dead.points.len() + 2 * plan.live, "live and dead points", self.live.dimension)?;
        }
        self.batches += 1;
        self.direct(&survivors);
        let mut rng = random::stream(record.seed, [random::PARENTS, self.batches]);
        let route = |&row: &u32| [survivors[rng.random_range(0..survivors.len() as u32) as usize], row];
        let (mut routes, odd) = partition(dying.iter().map(route), |[parent, _]| parent % 2 == 0);

        routes.extend(odd);
        record.tally.add(self.replace(&routes, &dying, threshold)?);
        self.slice_steps += (routes.len() * self.directed_steps) as u64;
        self.checks.observe(Batch {
            live: &self.live,
            survivors: &survivors,
            routes: &routes,
            spread: &self.movers.given.spreads[0],
            periods: &self.movers.given.lines.periods,
        });

        if let Some(guard) = self.guard.as_ref().filter(|_| self.guarded_at - self.log_volume > GUARD_DEPTH) {
            self.guarded_at = self.log_volume;
            let sample =
                (0..plan.live.min(GUARD_POINTS) as u32).map(|row| (self.live.point(row), self.live.likelihood(row)));
            return Ok(guard.objection(sample, None).map_or(Outcome::Going, Outcome::TooCoarse));
        }
        Ok(Outcome::Going)
    }

    /// Makes new directions, unless the last ones are still fresh.
    fn direct(&mut self, survivors: &[u32]) {
        let (count, dimension) = (self.live.len(), self.live.dimension);
        let log_volume = self.log_volume + (survivors.len() as f64 / count as f64).ln();
        if self.directed_at - log_volume < 0.1 && self.directed_steps == self.checks.steps() {
            return;
        }
        (self.directed_at, self.directed_steps) = (log_volume, self.checks.steps());
        // Where survivors are few, the dying points show the contour's shape too.
        let all: Vec<u32> = if survivors.len() < PLENTY * dimension { (0..count as u32).collect() } else { vec![] };
        let rows = if all.is_empty() { survivors } else { &all };
        self.movers.direct(
            &self.live,
            rows,
            Aim { batch: self.batches, steps: self.directed_steps, is_divided: self.checks.has_been_slow },
        );
    }

    /// Buries the dying points while the device makes their replacements.
    fn replace(&mut self, routes: &[Route], dying: &[u32], threshold: f64) -> Result<Tally> {
        let Self { movers, live, dead, records, .. } = self;
        let (count, width, buried) = (live.len() as f64, live.dimension + 1, dead.points.len());
        records.resize(routes.len() * width, 0.0);
        let job = Job { routes, first_draw: self.batches as u32, draws: 1 };
        let (tally, in_batch) = rayon::join(
            || movers.run(live, job, threshold, records),
            || {
                dead.bury(live, dying);
                log_total(&dead.points.likelihoods[buried..])
            },
        );
        let tally = tally?;
        for (&[parent, row], record) in routes.iter().zip(records.chunks(width)) {
            live.set(row, record);
            // A chain that never moved may have been rounded differently at its start.
            live.likelihoods[row as usize] = record[width - 1].max(threshold.max(EXCLUDED).next_up());
            live.births[row as usize] = threshold;
            live.ancestors[row as usize] = live.ancestors[parent as usize];
        }
        // With live counts n, n - 1, ..., each death takes the same 1 / (n + 1) of the volume.
        let in_dead = log_add_exp(self.log_evidence[0], self.log_volume + in_batch - (count + 1.0).ln());
        self.log_volume += (1.0 - dying.len() as f64 / (count + 1.0)).ln();
        self.log_evidence = [in_dead, self.log_volume + log_total(&live.likelihoods) - count.ln()];
        self.latest = [self.log_volume, self.log_volume + threshold];
        if self.latest[1] > self.peak[1] {
            self.peak = self.latest;
        }
        Ok(tally)
    }
}
