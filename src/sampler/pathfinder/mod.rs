//! Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022): the best of the Gaussians that L-BFGS
//! implies on its way up the density, from several starts, pooled by importance sampling.

mod climb;
mod gaussian;

use crate::analysis::SmoothedWeights;
use crate::error::ensure;
use crate::model::{Evaluator, Slope};
use crate::random::{self, Rng};
use crate::{LogDensity, Model, Result};
use climb::Climb;
use gaussian::Gaussian;
use nalgebra::DMatrix;
use rayon::prelude::*;

const ELBO_DRAWS: usize = 16;
/// Paths whose slopes are evaluated together, which fills the SIMD lanes.
const ABREAST: usize = 8;

/// One path's draws from its best Gaussian, in unconstrained coordinates.
pub(super) struct Path {
    /// Rows of coordinates. There are none if no Gaussian fitted.
    pub points: Vec<f64>,
    pub log_ratios: Vec<f64>,
    gaussian: Option<Gaussian>,
}

pub(super) struct Paths {
    pub paths: Vec<Path>,
    periods: Vec<[f64; 2]>,
    pub evaluations: u64,
    pub gradients: u64,
}

/// A path on its way, with the best of its Gaussians so far.
struct Ascent<'a> {
    climb: Climb,
    evaluator: &'a Evaluator,
    rng: Rng,
    best: Option<Gaussian>,
    best_elbo: f64,
    evaluations: usize,
}

impl Ascent<'_> {
    fn draw(&mut self, gaussian: &Gaussian, count: usize) -> Result<(DMatrix<f64>, Vec<f64>)> {
        let (points, log_proposals) = gaussian.draw(count, &mut self.rng);
        let ratio = |(density, log_proposal): (LogDensity, f64)| {
            if density.is_possible() { density.prior + density.likelihood - log_proposal } else { f64::NEG_INFINITY }
        };
        self.evaluations += count;
        let ratios = self.evaluator.densities(points.as_slice())?.into_iter().zip(log_proposals).map(ratio).collect();
        Ok((points, ratios))
    }

    fn advance(&mut self, slope: Slope) -> Result<()> {
        let (has_moved, iteration) = (self.climb.advance(slope), self.climb.iterations);
        // Late iterates differ little, so fewer of them are tried.
        let is_tried =
            has_moved && (self.climb.has_ended() || iteration.is_multiple_of((iteration / 4).next_power_of_two()));
        if let Some(gaussian) = is_tried.then(|| self.climb.gaussian()).flatten() {
            // An excluded draw counts as very poor, and not as infinitely so, since every Gaussian may have one.
            let elbo: f64 = self.draw(&gaussian, ELBO_DRAWS)?.1.iter().map(|ratio| ratio.max(-1e100)).sum();
            if elbo > self.best_elbo {
                (self.best, self.best_elbo) = (Some(gaussian), elbo);
            }
        }
        Ok(())
    }

    fn finish(&mut self, draws: usize) -> Result<Path> {
        let gaussian = self.best.take();
        let (points, log_ratios) = gaussian.as_ref().map(|own| self.draw(own, draws)).transpose()?.unwrap_or_default();
        Ok(Path { points: points.data.into(), log_ratios, gaussian })
    }
}

impl Paths {
    /// Runs one path from each row of `starts`, and takes `draws` draws from each.
    pub fn new(model: &Model, starts: &[f64], draws: usize, seed: u64) -> Result<Self> {
        let (with_gradient, evaluator, dimension) = (model.gradient_evaluator()?, &model.evaluator(), model.dimension);
        let begin = |(path, (start, slope))| Ascent {
            climb: Climb::new(start, slope),
            evaluator,
            rng: random::stream(seed, [random::PATHS, path]),
            best: None,
            best_elbo: f64::NEG_INFINITY,
            evaluations: 0,
        };
        let mut ascents: Vec<Ascent> =
            (0..).zip(starts.chunks(dimension).zip(with_gradient.slopes(starts)?)).map(begin).collect();
        let mut gradients = ascents.len() as u64;
        loop {
            let mut going: Vec<&mut Ascent> = ascents.iter_mut().filter(|own| !own.climb.has_ended()).collect();
            if going.is_empty() {
                break;
            }
            gradients += going.len() as u64;
            going.par_chunks_mut(ABREAST).try_for_each(|abreast| {
                let points: Vec<f64> = abreast
                    .iter()
                    .filter_map(|own| own.climb.candidate())
                    .flat_map(|point| Vec::from(point.data))
                    .collect();
                abreast
                    .par_iter_mut()
                    .zip(with_gradient.slopes(&points)?)
                    .try_for_each(|(own, slope)| own.advance(slope))
            })?;
        }
        let paths = ascents.par_iter_mut().map(|own| own.finish(draws)).collect::<Result<_>>()?;
        Ok(Self {
            paths,
            periods: model.periods(),
            evaluations: gradients + ascents.iter().map(|own| own.evaluations as u64).sum::<u64>(),
            gradients,
        })
    }

    /// All the draws, with their smoothed weights.
    pub fn pooled(&self) -> Result<(Vec<f64>, SmoothedWeights)> {
        // Against its own Gaussian alone, a mode would weigh as many times as paths reached it.
        let against_mixture = |path: &Path| {
            let Some(own) = &path.gaussian else { return vec![] };
            let at_draws = |gaussian: &Gaussian| gaussian.log_densities(&path.points, &self.periods);
            let (at_own, mut excesses) = (at_draws(own), vec![0.0; path.log_ratios.len()]);
            for other in self.paths.iter().filter_map(|path| path.gaussian.as_ref()).map(at_draws) {
                excesses
                    .iter_mut()
                    .zip(other.iter().zip(&at_own))
                    .for_each(|(excess, (other, own))| *excess += (other - own).exp());
            }
            let ratio = |(point, (ratio, excess)): (&[f64], (&f64, f64))| {
                if own.is_within_a_period(point, &self.periods) { ratio - excess.ln() } else { f64::NEG_INFINITY }
            };
            path.points.chunks(self.periods.len()).zip(path.log_ratios.iter().zip(excesses)).map(ratio).collect()
        };
        let ratios: Vec<f64> = self.paths.par_iter().flat_map_iter(against_mixture).collect();
        ensure!(
            ratios.iter().any(|ratio| ratio.is_finite()),
            "Pathfinder found no Gaussian that fits: the posterior may be improper, or far from smooth"
        );
        Ok((self.paths.iter().flat_map(|path| &path.points).copied().collect(), SmoothedWeights::new(&ratios)))
    }
}
