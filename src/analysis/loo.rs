//! Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

use super::moments::variance;
use super::psis::{self, MAX_PARETO_K};
use crate::Result;
use crate::error::ensure;
use crate::numeric::{log_add_exp, log_sum_exp};
use rayon::prelude::*;
use serde::Serialize;

/// How well a model predicts each data point from all the others.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loo {
    /// The sum of each point's log predictive density, given the others. Higher is better.
    pub elpd: f64,
    /// Its standard error over data sets.
    pub se: f64,
    /// The effective number of parameters: how much better the points fit when none is left out.
    pub p_loo: f64,
    /// The data points.
    pub points: usize,
    /// The posterior draws used.
    pub draws: usize,
    /// The largest of `pareto_k`.
    pub largest_pareto_k: f64,
    /// Above this Pareto k a point's figure is unreliable: 0.7, or less with few draws.
    pub pareto_k_limit: f64,
    /// The points above that limit.
    pub unreliable_points: usize,
    /// Each point's share of `elpd`.
    #[serde(skip)]
    pub pointwise: Vec<f64>,
    /// The shape of the tail of each point's importance weights.
    #[serde(skip)]
    pub pareto_k: Vec<f64>,
}

impl Loo {
    /// From the log likelihoods of `points` data points at equally weighted posterior draws, draw after draw.
    pub fn new(log_likelihoods: &[f64], points: usize) -> Result<Self> {
        let count = log_likelihoods.len();
        ensure!(count > 0 && count.is_multiple_of(points), "{count} numbers do not make rows of {points} points");
        let mut sums = vec![PointSums::new(count / points); points];
        PointSums::add_rows(&mut sums, log_likelihoods);
        Self::from_sums(sums)
    }

    pub(crate) fn from_sums(sums: Vec<PointSums>) -> Result<Self> {
        let (points, draws) = (sums.len(), sums.first().map_or(0, |first| first.draws));
        let figures: Vec<[f64; 3]> = sums.into_par_iter().map(PointSums::finish).collect();
        let [pointwise, fitted, pareto_k] = [0, 1, 2].map(|k| figures.iter().map(|own| own[k]).collect::<Vec<_>>());
        let first_bad = pointwise.iter().zip(&fitted).position(|(left_out, fitted)| !(left_out + fitted).is_finite());
        ensure!(
            first_bad.is_none(),
            "the log likelihood of point {} is not finite at some draws",
            first_bad.unwrap_or(0)
        );
        let (elpd, pareto_k_limit) = (pointwise.iter().sum(), MAX_PARETO_K.min(1.0 - 1.0 / (draws as f64).log10()));
        Ok(Self {
            elpd,
            se: error_of_sum(&pointwise),
            p_loo: fitted.iter().sum::<f64>() - elpd,
            points,
            draws,
            largest_pareto_k: pareto_k.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            pareto_k_limit,
            unreliable_points: pareto_k.iter().filter(|&&k| k > pareto_k_limit).count(),
            pointwise,
            pareto_k,
        })
    }
}

/// The standard error of a sum of independent terms, with divisor n for their variance, as in ArviZ's `compare`.
pub(crate) fn error_of_sum(terms: &[f64]) -> f64 {
    (variance(terms) * terms.len().saturating_sub(1) as f64).sqrt()
}

/// What one point needs of its draws. Only the tail is kept, so that memory does not hold points times draws.
#[derive(Clone)]
pub(crate) struct PointSums {
    draws: usize,
    /// The largest log ratios, -ln L, with the one just below the tail.
    largest: Vec<f64>,
    /// The logarithms of the sum of the other ratios, and of the sum of all the likelihoods.
    rest: f64,
    likelihood: f64,
}

impl PointSums {
    /// For this many draws in all.
    pub fn new(draws: usize) -> Self {
        Self { draws, largest: vec![], rest: f64::NEG_INFINITY, likelihood: f64::NEG_INFINITY }
    }

    /// Takes some draws' log likelihoods, draw after draw.
    pub fn add_rows(sums: &mut [Self], rows: &[f64]) {
        let points = sums.len();
        sums.par_iter_mut().enumerate().for_each_init(Vec::new, |ratios, (point, own)| {
            ratios.clear();
            ratios.extend(rows[point..].iter().step_by(points).map(|value| -value));
            own.likelihood = log_add_exp(own.likelihood, log_sum_exp(ratios.iter().map(|ratio| -ratio)));
            ratios.append(&mut own.largest);
            let surplus = ratios.len().saturating_sub(psis::tail_length(own.draws) + 1);
            if surplus > 0 {
                ratios.select_nth_unstable_by(surplus, f64::total_cmp);
                own.rest = log_add_exp(own.rest, log_sum_exp(ratios[..surplus].iter().copied()));
            }
            own.largest.reserve_exact(ratios.len() - surplus);
            own.largest.extend_from_slice(&ratios[surplus..]);
        });
    }

    /// The point's log predictive density when it is left out and when it is not, and its Pareto k.
    fn finish(mut self) -> [f64; 3] {
        self.largest.sort_unstable_by(f64::total_cmp);
        let top = self.largest[self.largest.len() - 1];
        let mut weights: Vec<f64> = self.largest.iter().map(|ratio| (ratio - top).exp()).collect();
        let cutoff = weights[0];
        let pareto_k = psis::smooth_tail(&mut weights[1..], cutoff);
        // Where a weight was not smoothed, it times the likelihood is the same for every draw.
        let unsmoothed = ((self.draws - weights.len()) as f64).ln() - top;
        let terms = weights.iter().zip(&self.largest).map(|(weight, ratio)| weight.ln() - ratio).chain([unsmoothed]);
        let total = weights.iter().sum::<f64>() + (self.rest - top).exp();
        [log_sum_exp(terms) - total.ln(), self.likelihood - (self.draws as f64).ln(), pareto_k]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::SmoothedWeights;

    #[test]
    fn sums_taken_in_batches_equal_smoothing_all_the_weights() {
        let values: Vec<f64> =
            crate::random::normals(1000, 1, &mut crate::random::stream(1, [])).map(|z| -z * z / 3.0).data.into();
        let smoothed = SmoothedWeights::new(&values.iter().map(|value| -value).collect::<Vec<_>>());
        let expected = smoothed.weights.iter().zip(&values).map(|(weight, value)| weight * value.exp()).sum::<f64>();
        let mut sums = vec![PointSums::new(1000)];
        values.chunks(37).for_each(|rows| PointSums::add_rows(&mut sums, rows));
        let found = Loo::from_sums(sums).unwrap();
        assert!((found.elpd - expected.ln()).abs() < 1e-12 && (found.pareto_k[0] - smoothed.pareto_k).abs() < 1e-12);
    }
}
