//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry).

use super::moments::log_sum_exp;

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

        let count = weights.len() as f64;
        let (body, by_weight) =
            (order.len() - (count / 5.0).min(3.0 * count.sqrt()) as usize, |a: &usize, b: &usize| {
                weights[*a].total_cmp(&weights[*b]).then(a.cmp(b))
            });
        let (_, &mut last, tail) = order.select_nth_unstable_by(body - 1, by_weight);
        tail.sort_unstable_by(by_weight);

        let mut pareto_k = f64::INFINITY;
        if tail.len() >= 5 {
            let cutoff = weights[last];
            let excesses: Vec<f64> = tail.iter().map(|&i| weights[i] - cutoff).collect();
            if cutoff > 1.0 - 1e-6 {
                // The ratios are equal but for rounding.
                pareto_k = 0.0;
            } else if let Some((shape, scale)) = fit_tail(&excesses) {
                pareto_k = shape;
                for (rank, &i) in tail.iter().enumerate() {
                    let above = 1.0 - (rank as f64 + 0.5) / tail.len() as f64;
                    weights[i] = (cutoff + scale * (-shape * above.ln()).exp_m1() / shape).min(1.0);
                }
            }
        }
        let total: f64 = weights.iter().sum();
        Self { weights: weights.iter().map(|weight| weight / total).collect(), pareto_k }
    }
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
