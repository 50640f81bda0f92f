//! From weighted points to equally weighted draws.

use crate::random;
use rand::RngExt;

/// Systematic resampling: the points, in order, at evenly spaced places in the cumulative weight.
pub(crate) fn resample(weights: &[f64], count: usize, seed: u64) -> Vec<usize> {
    let offset: f64 = random::stream(seed, [random::RESAMPLING]).random();
    let (mut point, mut reached) = (0, weights[0]);
    let next = |draw: usize| {
        while reached <= (draw as f64 + offset) / count as f64 && point + 1 < weights.len() {
            point += 1;
            reached += weights[point];
        }
        point
    };
    (0..count).map(next).collect()
}

/// The same draws from `rows`, which has one row for each weight.
pub(crate) fn resample_rows(rows: &[f64], weights: &[f64], count: usize, seed: u64) -> Vec<f64> {
    let width = rows.len() / weights.len();
    resample(weights, count, seed).into_iter().flat_map(|row| &rows[row * width..][..width]).copied().collect()
}
