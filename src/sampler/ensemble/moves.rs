//! The directions that one half of an ensemble makes for the other.

use crate::analysis::Component;
use crate::analysis::moments::centred;
use crate::random::{self, Rng};
use crate::sampler::spread::Spread;
use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

/// The ends of a jump between modes scatter by this share of their covariances.
const JUMP_VARIANCE: f64 = 0.001;
/// Differential evolution takes this share of its steps at full length, which can reach another mode.
const FULL_STEPS: f64 = 0.1;

/// How an ensemble's walkers move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Move {
    /// Along the difference of two other walkers.
    Differential,
    /// Along a draw from the other walkers' covariance.
    Gaussian,
    /// Along the difference of two draws from a kernel density estimate of the other walkers.
    Kde,
    /// Within and between the components of a Gaussian mixture, so that walkers change modes.
    Global,
    /// Toward or away from another walker.
    Stretch,
}

impl Move {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The walkers that stand still.
pub(super) struct Others<'a> {
    pub walkers: Vec<&'a [f64]>,
    pub periods: &'a [[f64; 2]],
}

impl Others<'_> {
    /// Each of these gives `count` directions, as the columns of a matrix.
    pub fn differences(&self, count: usize, rng: &mut Rng) -> DMatrix<f64> {
        let (deviations, _) = centred(self.walkers.iter().copied(), self.periods);
        let (mut lines, walkers) = (DMatrix::zeros(self.periods.len(), count), self.walkers.len());
        for mut line in lines.column_iter_mut() {
            let first = rng.random_range(0..walkers);
            let second = (first + rng.random_range(1..walkers)) % walkers;
            deviations.column(first).sub_to(&deviations.column(second), &mut line);
        }
        lines
    }

    pub fn gaussians(&self, count: usize, rng: &mut Rng) -> DMatrix<f64> {
        let dimension = self.periods.len();
        let spread = Spread::of_points(self.walkers.iter().copied(), self.periods, dimension + 1);
        spread.unwrap_or(Spread::unit(dimension)).cholesky_factor() * random::normals(dimension, count, rng)
    }

    /// The kernels have Scott's bandwidth.
    pub fn smoothed_differences(&self, count: usize, rng: &mut Rng) -> DMatrix<f64> {
        let bandwidth = (self.walkers.len() as f64).powf(-1.0 / (self.periods.len() + 4) as f64);
        self.differences(count, rng) + self.gaussians(count, rng) * (bandwidth * std::f64::consts::SQRT_2)
    }

    /// The steps of differential evolution (ter Braak 2006).
    pub fn evolution_steps(&self, count: usize, rng: &mut Rng) -> DMatrix<f64> {
        let (mut lines, usual) = (self.differences(count, rng), 2.38 / (2.0 * self.periods.len() as f64).sqrt());
        for mut line in lines.column_iter_mut() {
            line *= if rng.random_bool(FULL_STEPS) { 1.0 } else { usual * rng.random_range(0.9..1.1) };
        }
        lines
    }
}

/// Directions of the global move: within one component, times `mu`, or from one to another if `may_jump`.
pub(super) fn global_lines(
    mixture: &[Component],
    mu: f64,
    may_jump: bool,
    count: usize,
    rng: &mut Rng,
) -> DMatrix<f64> {
    let mut lines = DMatrix::zeros(mixture[0].mean.len(), count);
    for mut line in lines.column_iter_mut() {
        let [from, to] = [(); 2].map(|()| mixture.choose_weighted(rng, |one| one.weight).unwrap_or(&mixture[0]));
        line.copy_from(&if may_jump && !std::ptr::eq(from, to) {
            &to.mean - &from.mean + (to.deviation(rng) - from.deviation(rng)) * JUMP_VARIANCE.sqrt()
        } else {
            from.deviation(rng) * mu
        });
    }
    lines
}
