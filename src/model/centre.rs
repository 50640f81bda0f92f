//! The curve that observed data scatters about.

use super::distributions::Distribution;
use super::{Family, Model};
use crate::graph::broadcast;
use std::f64::consts::SQRT_2;

/// The location of a distribution that has one, a lognormal's median, and otherwise the mean. NaN if there is none.
fn centre(distribution: &Distribution, arguments: &[f64]) -> f64 {
    let sigmoid = |z: f64| 1.0 / (1.0 + (-z).exp());
    match (distribution.name, arguments) {
        ("normal" | "cauchy" | "laplace" | "logistic" | "gumbel" | "von_mises", &[location, _])
        | ("student_t", &[_, location, _]) => location,
        ("bernoulli" | "poisson" | "negative_binomial" | "exactly", &[mean, ..]) => mean,
        ("lognormal" | "poisson_log" | "negative_binomial_log", &[logarithm, ..]) => logarithm.exp(),
        ("halfnormal", &[sd]) => sd * (2.0 / std::f64::consts::PI).sqrt(),
        ("uniform", &[low, high]) => low.midpoint(high),
        ("loguniform", &[low, high]) => (high - low) / (high / low).ln(),
        ("exponential", &[rate]) => rate.recip(),
        ("gamma", &[shape, rate]) => shape / rate,
        ("inverse_gamma", &[shape, scale]) if shape > 1.0 => scale / (shape - 1.0),
        ("weibull", &[shape, scale]) => scale * libm::tgamma(1.0 + shape.recip()),
        ("beta", &[a, b]) => a / (a + b),
        ("bernoulli_logit", &[z]) => sigmoid(z),
        ("bernoulli_probit", &[z]) => 0.5 * libm::erfc(-z / SQRT_2),
        ("binomial", &[trials, p]) => trials * p,
        ("binomial_logit", &[trials, z]) => trials * sigmoid(z),
        ("beta_binomial", &[trials, a, b]) => trials * a / (a + b),
        _ => f64::NAN,
    }
}

impl Model {
    /// The centre of some `elements` of an observed statement, at each row of coordinates. A mixture has the weighted
    /// mean of its parts' centres, and `in` is ignored. None for classes, shares and hidden chains.
    pub(crate) fn centres(&self, index: usize, elements: &[usize], points: &[f64]) -> Option<Vec<f64>> {
        let statement = &self.observed[index];
        match &statement.family {
            Family::Mvnormal => Some(self.by_row(&statement.inputs[..1], points, |inputs| {
                elements.iter().map(|&element| broadcast(inputs[0], element)).collect()
            })),
            Family::Each(each) => Some(self.by_row(&statement.inputs, points, |inputs| {
                let one = |&element: &usize| {
                    let arguments: Vec<f64> = inputs.iter().map(|input| broadcast(input, element)).collect();
                    let parts = each.parts(&arguments);
                    parts.map(|(part, log_weight, own)| log_weight.map_or(1.0, f64::exp) * centre(part, own)).sum()
                };
                elements.iter().map(one).collect::<Vec<f64>>()
            })),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::moments::{mean, variance};
    use crate::model::distributions::{DISTRIBUTIONS, Domain};
    use crate::random;

    #[test]
    fn draws_scatter_about_their_centre() {
        let mut rng = random::stream(1, []);
        for distribution in DISTRIBUTIONS.iter().filter(|distribution| distribution.name != "halfcauchy") {
            let value = |(place, (_, domain)): (usize, &(&str, Domain))| match domain {
                Domain::Probability => 0.3,
                Domain::Count => 7.0,
                Domain::Real => 0.4 + place as f64,
                _ => 4.0 + 2.0 * place as f64,
            };
            let arguments: Vec<f64> = distribution.arguments.iter().enumerate().map(value).collect();
            let expected = centre(distribution, &arguments);
            let draws = (0..40_000).map(|_| (distribution.draw)(&mut rng, &arguments));
            let is_below = |draw: f64| f64::from(draw < expected);
            let excess: Vec<f64> = match distribution.name {
                "cauchy" | "lognormal" => draws.map(|draw| is_below(draw) - 0.5).collect(),
                "gumbel" => draws.map(|draw| is_below(draw) - (-1f64).exp()).collect(),
                "von_mises" => draws.map(|draw| (draw - expected).sin()).collect(),
                _ => draws.map(|draw| draw - expected).collect(),
            };
            let error = (variance(&excess) / excess.len() as f64).sqrt();
            assert!(mean(&excess).abs() <= 4.0 * error, "{}: off by {}", distribution.name, mean(&excess));
        }
    }
}
