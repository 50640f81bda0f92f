//! Moves copies of live points within a contour.
//!
//! A hierarchy takes half its steps as standard scores. Those cross its neck, where the prior rules, and the
//! steps in the parameters as written cross the part where the data do.

use super::points::Points;
use crate::archive::Archive;
use crate::backend::{Job, Route, Tally, in_place};
use crate::sampler::lines::{Directions, Lines, Moves};
use crate::sampler::spread::Spread;
use crate::{Device, Model, Result, random};
use std::io;

/// A covariance takes no more points than this, or than this many for each dimension.
const COVARIANCE_POINTS: [usize; 2] = [2048, 32];
/// The bracket, in standard deviations. The live points fill the contour, so few slices are longer.
/// Shrinking from this takes half the evaluations of stepping out from a narrower one.
const WIDTH: f64 = 8.0;

/// Slices in one form of the model.
pub(super) struct Mover {
    pub lines: Lines,
    /// For the chains that start in even rows, and in odd ones.
    pub spreads: [Spread; 2],
    seed: u64,
}

pub(super) struct Movers {
    pub given: Mover,
    /// With the model as it was given, and with scores.
    scored: Option<(Mover, [Model; 2])>,
}

/// How one batch moves.
#[derive(Clone, Copy)]
pub(super) struct Aim {
    pub batch: u64,
    pub steps: usize,
    /// Whether one covariance is failing, as it does for modes of different shapes.
    pub is_divided: bool,
}

impl Mover {
    fn new(device: &Device, model: &Model, chains: usize, seed: u64) -> Result<Self> {
        let spreads = [(); 2].map(|()| Spread::unit(model.dimension));
        Ok(Self { lines: Lines::new(device, model, chains, seed)?, spreads, seed })
    }

    fn direct(&mut self, samples: &[Vec<f64>; 2], Aim { batch, steps, is_divided }: Aim) {
        let periods = &self.lines.periods;
        for (spread, sample) in self.spreads.iter_mut().zip(samples) {
            let points: Vec<&[f64]> = sample.chunks(periods.len()).collect();
            if let Some(fresh) = Spread::of_points(points.iter().copied(), periods, 2 * periods.len()) {
                *spread = fresh;
            }
            // Every chain gets every part's directions, since those of its own mode alone would depend on its start.
            if is_divided {
                spread.divide(&points, periods, self.seed ^ batch);
            }
        }
        let moves = Moves::unbracketed(Directions::Mixed, WIDTH, steps);
        self.lines.set_moves(moves, &self.spreads, &mut random::stream(self.seed, [random::DIRECTIONS, batch]));
    }
}

impl Movers {
    pub fn new(device: &Device, model: &Model, chains: usize, seed: u64) -> Result<Self> {
        // Two forms may round a plateau differently, which would split its tie.
        let scores = Some(model.all_scores()).filter(|scores| !scores.is_empty() && model.is_smooth);
        let with_scores = |scores: Vec<bool>| -> Result<_> {
            let scored = model.in_form(false, &scores)?;
            Ok((Mover::new(device, &scored, chains, !seed)?, [model.clone(), scored]))
        };
        Ok(Self { given: Mover::new(device, model, chains, seed)?, scored: scores.map(with_scores).transpose()? })
    }

    pub fn exchange(&mut self, archive: &mut Archive) -> io::Result<()> {
        let mut all = [&mut self.given].into_iter().chain(self.scored.as_mut().map(|(mover, _)| mover));
        all.try_for_each(|mover| archive.item(&mut mover.spreads).and_then(|()| mover.lines.exchange(archive)))
    }

    /// Makes new directions from these rows of the live points.
    ///
    /// Chains that start in even rows get the covariance of the odd rows, and the other way round.
    /// Directions that depend on a chain's own start bias ln Z, by 1 with 500 live points in 50 dimensions.
    pub fn direct(&mut self, live: &Points, rows: &[u32], mut aim: Aim) {
        let most = COVARIANCE_POINTS[0].max(COVARIANCE_POINTS[1] * live.dimension);
        let samples = [0, 1].map(|parity| live.gather(rows.iter().copied().filter(|row| row % 2 != parity).take(most)));
        if let Some((mover, [given, scored])) = &mut self.scored {
            let samples = samples.each_ref().map(|sample| given.to_form_of(scored, sample));
            mover.direct(&samples, Aim { steps: aim.steps / 2, ..aim });
            aim.steps -= aim.steps / 2;
        }
        self.given.direct(&samples, aim);
    }

    /// Fills `records` with a point above the contour for each route. Those from even rows come first.
    pub fn run(&mut self, live: &Points, job: Job, threshold: f64, records: &mut [f64]) -> Result<Tally> {
        let even = job.routes.partition_point(|[parent, _]| parent % 2 == 0);
        self.given.lines.target_prior_above(threshold, even);
        let Some((mover, [given, scored])) = &mut self.scored else { return self.given.lines.chains.run(job, records) };

        let (dimension, parents) = (live.dimension, live.gather(job.routes.iter().map(|[parent, _]| *parent)));
        mover.lines.target_prior_above(threshold + (given.likelihood.offset - scored.likelihood.offset), even);
        mover.lines.chains.set_points(&given.to_form_of(scored, &parents))?;
        let routes: Vec<Route> = in_place(job.routes.len());
        let mut tally = mover.lines.chains.run(Job { routes: &routes, ..job }, records)?;
        tally.nan_point = tally.nan_point.map(|point| scored.to_given(&point));
        let moved: Vec<f64> = records.chunks(dimension + 1).flat_map(|record| &record[..dimension]).copied().collect();
        let mut starts = scored.to_given(&moved);
        // Where a scale has rounded to 0, a point has no scores.
        for (start, parent) in starts.chunks_mut(dimension).zip(parents.chunks(dimension)) {
            if !start.iter().all(|x| x.is_finite()) {
                start.copy_from_slice(parent);
            }
        }
        self.given.lines.chains.set_points(&starts)?;
        tally.add(self.given.lines.chains.run(Job { routes: &routes, ..job }, records)?);
        Ok(tally)
    }
}
