//! A Gaussian whose covariance is a diagonal with a few directions stretched.

use crate::analysis::moments::wrap;
use crate::graph::special::LN_SQRT_2PI;
use crate::random::Rng;
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

/// `mean + sd * (z + axes * stretch * axes' * z)`, for standard normal z.
pub(super) struct Gaussian {
    pub mean: DVector<f64>,
    pub sd: DVector<f64>,
    pub axes: DMatrix<f64>,
    pub stretch: DMatrix<f64>,
    /// In place of `stretch`, it undoes it.
    pub shrink: DMatrix<f64>,
    pub log_volume: f64,
}

impl Gaussian {
    fn log_densities_of_noise(&self, noise: &DMatrix<f64>) -> Vec<f64> {
        let constant = self.log_volume + self.mean.len() as f64 * LN_SQRT_2PI;
        noise.column_iter().map(|z| -0.5 * z.norm_squared() - constant).collect()
    }

    /// The density repeats along a periodic coordinate, so a Gaussian counts only in the one period around its mean.
    pub fn is_within_a_period(&self, point: &[f64], periods: &[[f64; 2]]) -> bool {
        periods
            .iter()
            .enumerate()
            .all(|(i, &[_, period])| period == 0.0 || 2.0 * (point[i] - self.mean[i]).abs() < period)
    }

    /// At each point's copy in that period.
    pub fn log_densities(&self, points: &[f64], periods: &[[f64; 2]]) -> Vec<f64> {
        let dimension = self.mean.len();
        let scaled = DMatrix::from_fn(dimension, points.len() / dimension, |i, j| {
            let (offset, period) = (points[j * dimension + i] - self.mean[i], periods[i][1]);
            (if period > 0.0 { wrap(offset, 0.0, period) } else { offset }) / self.sd[i]
        });
        self.log_densities_of_noise(&(&self.axes * (&self.shrink * (self.axes.transpose() * &scaled)) + scaled))
    }

    /// Draws as columns, and the log density of each.
    pub fn draw(&self, count: usize, rng: &mut Rng) -> (DMatrix<f64>, Vec<f64>) {
        let dimension = self.mean.len();
        let noise: DMatrix<f64> = DMatrix::from_fn(dimension, count, |_, _| rng.sample(StandardNormal));
        let log_density = self.log_densities_of_noise(&noise);
        let stretched = &self.axes * (&self.stretch * (self.axes.transpose() * &noise)) + noise;
        (stretched.map_with_location(|i, _, z| self.mean[i] + self.sd[i] * z), log_density)
    }
}
