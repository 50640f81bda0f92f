//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry).

use crate::numeric::log_sum_exp;

/// Above this, importance weights have too heavy a tail to trust.
pub(crate) const MAX_PARETO_K: f64 = 0.7;

/// Importance weights whose largest have been replaced by the quantiles of a fitted tail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SmoothedWeights {
    /// The weights, which sum to 1.
    pub weights: Vec<f64>,
    /// The tail's shape. Above 0.7 the weights cannot be trusted; it is infinite if there are too few to fit.
    pub pareto_k: f64,
}

impl SmoothedWeights {
    /// Smooths the logarithms of importance ratios, of which at least one is finite.
    pub fn new(log_ratios: &[f64]) -> Self {
        let largest = log_ratios.iter().copied().fold(f64::MIN, f64::max);
        let mut weights: Vec<f64> = log_ratios.iter().map(|ratio| (ratio - largest).exp()).collect();
        let mut order: Vec<usize> = (0..weights.len()).collect();

        let body = order.len() - tail_length(order.len());
        let by_weight = |a: &usize, b: &usize| weights[*a].total_cmp(&weights[*b]).then(a.cmp(b));
        let (_, &mut last, tail) = order.select_nth_unstable_by(body - 1, by_weight);
        tail.sort_unstable_by(by_weight);

        let mut smoothed: Vec<f64> = tail.iter().map(|&i| weights[i]).collect();
        let pareto_k = smooth_tail(&mut smoothed, weights[last]);
        tail.iter().zip(smoothed).for_each(|(&i, weight)| weights[i] = weight);
        let total: f64 = weights.iter().sum();
        Self { weights: weights.iter().map(|weight| weight / total).collect(), pareto_k }
    }
}

/// How many of `count` weights are smoothed.
pub(super) fn tail_length(count: usize) -> usize {
    (count as f64 / 5.0).min(3.0 * (count as f64).sqrt()) as usize
}

/// Smooths the weights that rise from `cutoff` to 1, and gives their Pareto k.
pub(super) fn smooth_tail(tail: &mut [f64], cutoff: f64) -> f64 {
    if tail.len() < 5 {
        return f64::INFINITY;
    }
    // The ratios may be equal but for rounding.
    if cutoff > 1.0 - 1e-6 {
        return 0.0;
    }
    let (count, excesses) = (tail.len() as f64, tail.iter().map(|weight| weight - cutoff).collect::<Vec<_>>());
    let Some((shape, scale)) = fit_tail(&excesses) else { return f64::INFINITY };
    for (rank, weight) in tail.iter_mut().enumerate() {
        let above = 1.0 - (rank as f64 + 0.5) / count;
        *weight = (cutoff + scale * (-shape * above.ln()).exp_m1() / shape).min(1.0);
    }
    shape
}

/// The shape and the scale of a generalised Pareto law for rising excesses, by Zhang and Stephens's method.
fn fit_tail(excesses: &[f64]) -> Option<(f64, f64)> {
    let count = excesses.len() as f64;
    let (grid, quartile) = (30 + excesses.len().isqrt(), excesses[(count / 4.0 + 0.5) as usize - 1]);
    let shape = |theta: f64| excesses.iter().map(|excess| (-theta * excess).ln_1p()).sum::<f64>() / count;
    let thetas = (0..grid).map(|j| {
        1.0 / excesses[excesses.len() - 1] + (1.0 - (grid as f64 / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile)
    });
    let fits: Vec<(f64, f64)> = thetas
        .map(|theta| (theta, shape(theta)))
        .map(|(theta, k)| (theta, count * ((-theta / k).ln() - k - 1.0)))
        .collect();
    let total = log_sum_exp(fits.iter().map(|fit| fit.1));
    let theta: f64 = fits.iter().map(|(theta, fit)| theta * (fit - total).exp()).sum();
    let k = shape(theta);
    // A weak prior pulls the shape toward 1/2.
    k.is_finite().then(|| ((count * k + 5.0) / (count + 10.0), -k / theta))
}
