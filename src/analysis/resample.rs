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
