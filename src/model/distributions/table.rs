//! The table of distributions of one number: each one's density, tails and random draws.

use super::Domain::{Angle, Binary, Count, NonNegative, Positive, Probability, Real};
use super::{Continuous, Distribution, Warp, log_gamma_draw, standard_normal, unit, valid};
use crate::graph::Expr;
use crate::graph::special::{self, LN_SQRT_2PI, log_ndtr, log_rising, xlogy};
use crate::random::Rng;
use rand::RngExt;
use rand_distr::{Beta, Binomial, Distribution as _, Exp1, Gamma, Poisson, StudentT};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI, TAU};

const fn warped(warp: Warp) -> Continuous {
    Continuous { bounded_by_arguments: false, warp, location_scale: None, power_edges: false }
}

pub static DISTRIBUTIONS: &[Distribution] = &[
    Distribution {
        name: "normal",
        arguments: &[("mean", Real), ("sd", Positive)],
        about: "The Gaussian.",
        observed: Real,
        log_density: |x, a| normal(x - a[0], a[1]),
        log_tails: Some(|x, a| normal_tails((x - a[0]) / a[1])),
        draw: |rng, a| a[0] + a[1] * standard_normal(rng),
        continuous: Some(Continuous { location_scale: Some([0, 1]), ..warped(Warp::None) }),
    },
    Distribution {
        name: "lognormal",
        arguments: &[("mu", Real), ("sd", Positive)],
        about: "log(x) is `normal(mu, sd)`.",
        observed: Positive,
        log_density: |x, a| normal(x.log() - a[0], a[1]) - x.log(),
        log_tails: Some(|x, a| normal_tails((x.log() - a[0]) / a[1])),
        draw: |rng, a| (a[0] + a[1] * standard_normal(rng)).exp(),
        continuous: Some(warped(Warp::Log)),
    },
    Distribution {
        name: "halfnormal",
        arguments: &[("sd", Positive)],
        about: "The positive half of `normal(0, sd)`.",
        observed: NonNegative,
        log_density: |x, a| normal(x, a[0]) + LN_2,
        log_tails: Some(|x, a| [(x / a[0] * FRAC_1_SQRT_2).erf().log(), log_ndtr(-x / a[0]) + LN_2]),
        draw: |rng, a| a[0] * standard_normal(rng).abs(),
        continuous: Some(warped(Warp::Log)),
    },
    Distribution {
        name: "uniform",
        arguments: &[("lo", Real), ("hi", Real)],
        about: "Even between its ends.",
        observed: Real,
        log_density: |_, a| -(a[1] - a[0]).log(),
        log_tails: Some(|x, a| uniform_tails(x, a[0], a[1])),
        draw: |rng, a| a[0] + (a[1] - a[0]) * unit(rng),
        continuous: Some(Continuous { bounded_by_arguments: true, ..warped(Warp::None) }),
    },
    Distribution {
        name: "loguniform",
        arguments: &[("lo", Positive), ("hi", Positive)],
        about: "Even in log(x) between its ends.",
        observed: Positive,
        log_density: |x, a| -x.log() - (a[1].log() - a[0].log()).log(),
        log_tails: Some(|x, a| uniform_tails(x.log(), a[0].log(), a[1].log())),
        draw: |rng, a| (a[0].ln() + (a[1].ln() - a[0].ln()) * unit(rng)).exp(),
        continuous: Some(Continuous { bounded_by_arguments: true, ..warped(Warp::Log) }),
    },
    Distribution {
        name: "exponential",
        arguments: &[("rate", Positive)],
        about: "Its mean is 1 / rate.",
        observed: NonNegative,
        log_density: |x, a| a[0].log() - a[0] * x,
        log_tails: Some(|x, a| hazard_tails(a[0] * x)),
        draw: |rng, a| rng.sample::<f64, _>(Exp1) / a[0],
        continuous: Some(warped(Warp::Log)),
    },
    Distribution {
        name: "gamma",
        arguments: &[("shape", Positive), ("rate", Positive)],
        about: "Its mean is shape / rate.",
        observed: NonNegative,
        log_density: |x, a| gamma_constant(a[0], a[1]) + xlogy(a[0] - 1.0, x.log()) - a[1] * x,
        log_tails: Some(|x, a| special::log_gamma_tails(a[0], a[1] * x)),
        draw: |rng, a| gamma_draw(rng, a[0]) / a[1],
        continuous: Some(Continuous { power_edges: true, ..warped(Warp::Log) }),
    },
    Distribution {
        name: "inverse_gamma",
        arguments: &[("shape", Positive), ("scale", Positive)],
        about: "1 / x is `gamma(shape, scale)`.",
        observed: Positive,
        log_density: |x, a| gamma_constant(a[0], a[1]) - (a[0] + 1.0) * x.log() - a[1] * x.reciprocal(),
        log_tails: Some(|x, a| swapped(special::log_gamma_tails(a[0], a[1] / x))),
        draw: |rng, a| a[1] / gamma_draw(rng, a[0]),
        continuous: Some(Continuous { power_edges: true, ..warped(Warp::Log) }),
    },
    Distribution {
        name: "weibull",
        arguments: &[("shape", Positive), ("scale", Positive)],
        about: "The mass above x is exp(−(x / scale)^shape).",
        observed: Positive,
        log_density: |x, a| {
            let power = a[0] * (x.log() - a[1].log());
            a[0].log() + power - power.exp() - x.log()
        },
        log_tails: Some(|x, a| hazard_tails((a[0] * (x.log() - a[1].log())).exp())),
        draw: |rng, a| a[1] * rng.sample::<f64, _>(Exp1).powf(a[0].recip()),
        continuous: Some(warped(Warp::Log)),
    },
    Distribution {
        name: "beta",
        arguments: &[("a", Positive), ("b", Positive)],
        about: "Its mean is a / (a + b).",
        observed: Probability,
        log_density: |x, a| {
            let normaliser = valid(a[0].above(0.0).and(a[1].above(0.0)), special::log_beta(a[0], a[1]));
            xlogy(a[0] - 1.0, x.log()) + xlogy(a[1] - 1.0, (-x).log1p()) - normaliser
        },
        log_tails: Some(|x, a| special::log_beta_tails(a[0], a[1], x)),
        draw: |rng, a| Beta::new(a[0], a[1]).map_or(f64::NAN, |beta| beta.sample(rng)),
        continuous: Some(Continuous { power_edges: true, ..warped(Warp::Logit) }),
    },
    Distribution {
        name: "cauchy",
        arguments: &[("loc", Real), ("scale", Positive)],
        about: "The Lorentzian, with `scale` its half width at half height.",
        observed: Real,
        log_density: |x, a| cauchy(x - a[0], a[1]),
        log_tails: Some(|x, a| [a[0] - x, x - a[0]].map(|distance| (a[1].atan2(distance) / PI).log())),
        draw: |rng, a| a[0] + a[1] * (PI * (unit(rng) - 0.5)).tan(),
        continuous: Some(Continuous { location_scale: Some([0, 1]), ..warped(Warp::Asinh) }),
    },
    Distribution {
        name: "halfcauchy",
        arguments: &[("scale", Positive)],
        about: "The positive half of `cauchy(0, scale)`.",
        observed: NonNegative,
        log_density: |x, a| cauchy(x, a[0]) + LN_2,
        log_tails: Some(|x, a| [x.atan2(a[0]), a[0].atan2(x)].map(|angle| (angle * (2.0 / PI)).log())),
        draw: |rng, a| a[0] * (0.5 * PI * unit(rng)).tan(),
        continuous: Some(warped(Warp::Log)),
    },
    Distribution {
        name: "student_t",
        arguments: &[("df", Positive), ("loc", Real), ("scale", Positive)],
        about: "Student's t with `df` degrees of freedom.",
        observed: Real,
        log_density: |x, a| special::log_student_density(a[0], (x - a[1]) / a[2]) - a[2].log(),
        log_tails: Some(|x, a| special::log_student_tails(a[0], (x - a[1]) / a[2])),
        draw: |rng, a| StudentT::new(a[0]).map_or(f64::NAN, |t| a[1] + a[2] * t.sample(rng)),
        continuous: Some(Continuous { location_scale: Some([1, 2]), ..warped(Warp::Asinh) }),
    },
    Distribution {
        name: "laplace",
        arguments: &[("loc", Real), ("scale", Positive)],
        about: "The double exponential.",
        observed: Real,
        log_density: |x, a| -((x - a[0]) / a[1]).abs() - a[1].log() - LN_2,
        log_tails: Some(|x, a| special::both_tails(x.below(a[0]), -((x - a[0]) / a[1]).abs() - LN_2)),
        draw: |rng, a| a[0] + a[1] * (unit(rng) / unit(rng)).ln(),
        continuous: Some(Continuous { location_scale: Some([0, 1]), ..warped(Warp::None) }),
    },
    Distribution {
        name: "logistic",
        arguments: &[("loc", Real), ("scale", Positive)],
        about: "The mass below x is sigmoid((x − loc) / scale).",
        observed: Real,
        log_density: |x, a| {
            let z = (x - a[0]) / a[1];
            -z.softplus() - (-z).softplus() - a[1].log()
        },
        log_tails: Some(|x, a| [a[0] - x, x - a[0]].map(|distance| -(distance / a[1]).softplus())),
        draw: |rng, a| a[0] - a[1] * (unit(rng).recip() - 1.0).ln(),
        continuous: Some(Continuous { location_scale: Some([0, 1]), ..warped(Warp::None) }),
    },
    Distribution {
        name: "gumbel",
        arguments: &[("loc", Real), ("scale", Positive)],
        about: "For maxima: the mass below x is exp(−exp((loc − x) / scale)).",
        observed: Real,
        log_density: |x, a| {
            let z = (a[0] - x) / a[1];
            z - z.exp() - a[1].log()
        },
        log_tails: Some(|x, a| swapped(hazard_tails(((a[0] - x) / a[1]).exp()))),
        draw: |rng, a| a[0] - a[1] * rng.sample::<f64, _>(Exp1).ln(),
        continuous: Some(Continuous { location_scale: Some([0, 1]), ..warped(Warp::None) }),
    },
    Distribution {
        name: "von_mises",
        arguments: &[("mean", Real), ("kappa", NonNegative)],
        about: "An angle. A parameter is periodic on (−π, π), or on the turn that `in` gives.",
        observed: Angle,
        log_density: |x, a| {
            let constant = valid(a[1].at_least(0.0), special::log_scaled_bessel_i0(a[1])) + TAU.ln();
            a[1] * -2.0 * ((x - a[0]) * 0.5).sin().square() - constant
        },
        log_tails: None,
        draw: |rng, a| (a[0] + von_mises_draw(rng, a[1]) + PI).rem_euclid(TAU) - PI,
        continuous: Some(warped(Warp::None)),
    },
    Distribution {
        name: "bernoulli",
        arguments: &[("p", Probability)],
        about: "1 with probability p.",
        observed: Binary,
        log_density: |y, a| valid(is_probability(a[0]), y.select(a[0].log(), (-a[0]).log1p())),
        log_tails: None,
        draw: |rng, a| f64::from(unit(rng) < a[0]),
        continuous: None,
    },
    Distribution {
        name: "bernoulli_logit",
        arguments: &[("z", Real)],
        about: "1 with probability sigmoid(z).",
        observed: Binary,
        log_density: |y, a| -(a[0] * (1.0 - y * 2.0)).softplus(),
        log_tails: None,
        draw: |rng, a| f64::from(unit(rng) < sigmoid(a[0])),
        continuous: None,
    },
    Distribution {
        name: "bernoulli_probit",
        arguments: &[("z", Real)],
        about: "1 with probability Φ(z).",
        observed: Binary,
        log_density: |y, a| log_ndtr(a[0] * (y * 2.0 - 1.0)),
        log_tails: None,
        draw: |rng, a| f64::from(standard_normal(rng) < a[0]),
        continuous: None,
    },
    Distribution {
        name: "binomial",
        arguments: &[("n", Count), ("p", Probability)],
        about: "Successes in n trials.",
        observed: Count,
        log_density: |y, a| {
            log_ways(a[0], y) + valid(is_probability(a[1]), xlogy(y, a[1].log()) + xlogy(a[0] - y, (-a[1]).log1p()))
        },
        log_tails: Some(|y, a| binomial_tails(y, a[0], 1.0 - a[1])),
        draw: |rng, a| binomial_draw(rng, a[0], a[1]),
        continuous: None,
    },
    Distribution {
        name: "binomial_logit",
        arguments: &[("n", Count), ("z", Real)],
        about: "The same, with p = sigmoid(z).",
        observed: Count,
        log_density: |y, a| log_ways(a[0], y) + y * a[1] - a[0] * a[1].softplus(),
        log_tails: Some(|y, a| binomial_tails(y, a[0], special::sigmoid(-a[1]))),
        draw: |rng, a| binomial_draw(rng, a[0], sigmoid(a[1])),
        continuous: None,
    },
    Distribution {
        name: "beta_binomial",
        arguments: &[("n", Count), ("a", Positive), ("b", Positive)],
        about: "The same, with a p from `beta(a, b)` for each element.",
        observed: Count,
        log_density: |y, a| {
            let share = log_rising(a[1], y) + log_rising(a[2], a[0] - y) - log_rising(a[1] + a[2], a[0]);
            log_ways(a[0], y) + valid(a[1].above(0.0).and(a[2].above(0.0)), share)
        },
        log_tails: None,
        draw: |rng, a| {
            let p = sigmoid(log_gamma_draw(rng, a[1]) - log_gamma_draw(rng, a[2]));
            binomial_draw(rng, a[0], p)
        },
        continuous: None,
    },
    Distribution {
        name: "poisson",
        arguments: &[("rate", NonNegative)],
        about: "Its mean is `rate`.",
        observed: Count,
        log_density: |y, a| valid(a[0].at_least(0.0), xlogy(y, a[0].log()) - a[0]) - (y + 1.0).lgamma(),
        log_tails: Some(|y, a| swapped(special::log_gamma_tails(y + 1.0, a[0]))),
        draw: |rng, a| poisson_draw(rng, a[0]),
        continuous: None,
    },
    Distribution {
        name: "poisson_log",
        arguments: &[("z", Real)],
        about: "Its mean is exp(z).",
        observed: Count,
        log_density: |y, a| xlogy(y, a[0]) - a[0].exp() - (y + 1.0).lgamma(),
        log_tails: Some(|y, a| swapped(special::log_gamma_tails(y + 1.0, a[0].exp()))),
        draw: |rng, a| poisson_draw(rng, a[0].exp()),
        continuous: None,
    },
    Distribution {
        name: "negative_binomial",
        arguments: &[("mean", NonNegative), ("phi", Positive)],
        about: "Its variance is mean + mean² / phi.",
        observed: Count,
        log_density: |y, a| negative_binomial(y, a[0].log(), a[1]),
        log_tails: Some(|y, a| special::log_beta_tails(a[1], y + 1.0, a[1] / (a[1] + a[0]))),
        draw: |rng, a| negative_binomial_draw(rng, a[0], a[1]),
        continuous: None,
    },
    Distribution {
        name: "negative_binomial_log",
        arguments: &[("z", Real), ("phi", Positive)],
        about: "The same, with a mean of exp(z).",
        observed: Count,
        log_density: |y, a| negative_binomial(y, a[0], a[1]),
        log_tails: Some(|y, a| special::log_beta_tails(a[1], y + 1.0, a[1] / (a[1] + a[0].exp()))),
        draw: |rng, a| negative_binomial_draw(rng, a[0].exp(), a[1]),
        continuous: None,
    },
    Distribution {
        name: "exactly",
        arguments: &[("value", Real)],
        about: "Always `value`: the part of a `mixture` that inflates zeros.",
        observed: Real,
        log_density: |y, a| y.equals(a[0]).select(0.0, f64::NEG_INFINITY),
        log_tails: Some(|y, a| [y.at_least(a[0]), y.below(a[0])].map(|holds| holds.select(0.0, f64::NEG_INFINITY))),
        draw: |_, a| a[0],
        continuous: None,
    },
];

fn is_probability(p: Expr) -> Expr {
    p.at_least(0.0).and(p.at_most(1.0))
}

fn normal<'g>(deviation: Expr<'g>, sd: Expr<'g>) -> Expr<'g> {
    (deviation / sd).square() * -0.5 - sd.log() - LN_SQRT_2PI
}

fn cauchy<'g>(deviation: Expr<'g>, scale: Expr<'g>) -> Expr<'g> {
    -(deviation / scale).square().log1p() - scale.log() - PI.ln()
}

fn gamma_constant<'g>(shape: Expr<'g>, rate: Expr<'g>) -> Expr<'g> {
    valid(shape.above(0.0), shape * rate.log() - shape.lgamma())
}

fn log_ways<'g>(n: Expr<'g>, y: Expr<'g>) -> Expr<'g> {
    y.at_most(n).select((n + 1.0).lgamma() - (y + 1.0).lgamma() - (n - y + 1.0).lgamma(), f64::NEG_INFINITY)
}

fn negative_binomial<'g>(y: Expr<'g>, log_mean: Expr<'g>, phi: Expr<'g>) -> Expr<'g> {
    let log_odds = log_mean - phi.log();
    log_rising(phi, y) + xlogy(y, log_odds) - (y + phi) * log_odds.softplus() - (y + 1.0).lgamma()
}

fn swapped([first, second]: [Expr; 2]) -> [Expr; 2] {
    [second, first]
}

fn normal_tails(z: Expr) -> [Expr; 2] {
    [log_ndtr(z), log_ndtr(-z)]
}

/// The tails where the upper one is exp(-hazard).
fn hazard_tails(hazard: Expr) -> [Expr; 2] {
    [(-(-hazard).expm1()).log(), -hazard]
}

fn uniform_tails<'g>(x: Expr<'g>, low: Expr<'g>, high: Expr<'g>) -> [Expr<'g>; 2] {
    [x - low, high - x].map(|length| (length / (high - low)).log())
}

fn binomial_tails<'g>(y: Expr<'g>, n: Expr<'g>, failure: Expr<'g>) -> [Expr<'g>; 2] {
    let [below, above] = special::log_beta_tails(n - y, y + 1.0, failure);
    [y.below(n).select(below, 0.0), y.below(n).select(above, f64::NEG_INFINITY)]
}

fn sigmoid(z: f64) -> f64 {
    (1.0 + (-z).exp()).recip()
}

fn gamma_draw(rng: &mut Rng, shape: f64) -> f64 {
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.sample(rng))
}

fn binomial_draw(rng: &mut Rng, n: f64, p: f64) -> f64 {
    Binomial::new(n as u64, p).map_or(f64::NAN, |binomial| binomial.sample(rng) as f64)
}

/// `Poisson` refuses a rate of 0, and one so high that a draw would round to it.
fn poisson_draw(rng: &mut Rng, rate: f64) -> f64 {
    Poisson::new(rate).map_or(rate, |poisson| poisson.sample(rng))
}

fn negative_binomial_draw(rng: &mut Rng, mean: f64, phi: f64) -> f64 {
    let rate = mean * gamma_draw(rng, phi) / phi;
    poisson_draw(rng, rate)
}

/// A draw about 0, by rejection from a wrapped Cauchy distribution (Best and Fisher 1979).
fn von_mises_draw(rng: &mut Rng, kappa: f64) -> f64 {
    if kappa > 1e8 {
        return standard_normal(rng) / kappa.sqrt();
    }
    let kappa = kappa.max(1e-100);
    let r = 0.5 / kappa + (0.5 / kappa).hypot(1.0);
    loop {
        let z = (PI * unit(rng)).cos();
        let cosine = (1.0 + r * z) / (r + z);
        let c = kappa * (r - cosine);
        if unit(rng) <= c * (1.0 - c).exp() {
            return cosine.clamp(-1.0, 1.0).acos().copysign(unit(rng) - 0.5);
        }
    }
}
