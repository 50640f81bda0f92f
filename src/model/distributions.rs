//! The table of distributions: each one's density, tails and random draws.

use crate::graph::Expr;
use crate::graph::special::{self, LN_SQRT_2PI, log_ndtr, xlogy};
use crate::random::Rng;
use rand::RngExt;
use rand_distr::{Beta, Distribution as _, Exp1, Gamma, Open01, StandardNormal, StudentT};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

pub const FLAT: &str = "flat";
pub const MVNORMAL: &str = "mvnormal";

/// The values that an argument or an observation may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    Real,
    Positive,
    NonNegative,
    Probability,
    Count,
    Binary,
}

impl Domain {
    pub fn contains(self, x: f64) -> bool {
        x.is_finite()
            && match self {
                Self::Real => true,
                Self::Positive => x > 0.0,
                Self::NonNegative => x >= 0.0,
                Self::Probability => (0.0..=1.0).contains(&x),
                Self::Count => x >= 0.0 && x.fract() == 0.0,
                Self::Binary => x == 0.0 || x == 1.0,
            }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Real => "finite",
            Self::Positive => "positive and finite",
            Self::NonNegative => "finite and not negative",
            Self::Probability => "between 0 and 1",
            Self::Count => "a whole number, not negative",
            Self::Binary => "0 or 1",
        }
    }
}

/// The coordinate in which a prior is compact and close to linear, and so quick to sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warp {
    None,
    Log,
    Logit,
    /// For tails so heavy that a sample's covariance means nothing.
    Asinh,
}

/// Formulas of a value and a distribution's arguments.
type Density = for<'g> fn(Expr<'g>, &[Expr<'g>]) -> Expr<'g>;
type Tails = for<'g> fn(Expr<'g>, &[Expr<'g>]) -> [Expr<'g>; 2];

#[derive(Debug)]
pub struct Distribution {
    pub name: &'static str,
    pub arguments: &'static [(&'static str, Domain)],
    pub observed: Domain,
    /// The log density of a value inside the support.
    pub log_density: Density,
    /// None for a discrete distribution, which cannot be a prior.
    pub continuous: Option<Continuous>,
}

#[derive(Debug)]
pub struct Continuous {
    /// Whether the first two arguments bound the support. Otherwise `observed` does.
    pub bounded_by_arguments: bool,
    /// The logarithms of the mass below and above a finite value inside the support.
    pub log_tails: Tails,
    pub draw: fn(&mut Rng, &[f64]) -> f64,
    pub warp: Warp,
    /// Which arguments are the location and the scale.
    pub location_scale: Option<[usize; 2]>,
    /// Whether the mass near 0 is a power law in the first argument, and that near 1 in the second.
    pub power_edges: bool,
}

use Domain::{Binary, Count, NonNegative, Positive, Probability, Real};

const fn continuous(log_tails: Tails, draw: fn(&mut Rng, &[f64]) -> f64, warp: Warp) -> Continuous {
    Continuous { bounded_by_arguments: false, log_tails, draw, warp, location_scale: None, power_edges: false }
}

pub static DISTRIBUTIONS: &[Distribution] = &[
    Distribution {
        name: "normal",
        arguments: &[("mean", Real), ("sd", Positive)],
        observed: Real,
        log_density: |x, a| normal(x - a[0], a[1]),
        continuous: Some(Continuous {
            location_scale: Some([0, 1]),
            ..continuous(
                |x, a| normal_tails((x - a[0]) / a[1]),
                |rng, a| a[0] + a[1] * standard_normal(rng),
                Warp::None,
            )
        }),
    },
    Distribution {
        name: "lognormal",
        arguments: &[("mu", Real), ("sd", Positive)],
        observed: Positive,
        log_density: |x, a| normal(x.log() - a[0], a[1]) - x.log(),
        continuous: Some(continuous(
            |x, a| normal_tails((x.log() - a[0]) / a[1]),
            |rng, a| (a[0] + a[1] * standard_normal(rng)).exp(),
            Warp::Log,
        )),
    },
    Distribution {
        name: "halfnormal",
        arguments: &[("sd", Positive)],
        observed: NonNegative,
        log_density: |x, a| normal(x, a[0]) + LN_2,
        continuous: Some(continuous(
            |x, a| [(x / a[0] * FRAC_1_SQRT_2).erf().log(), log_ndtr(-x / a[0]) + LN_2],
            |rng, a| a[0] * standard_normal(rng).abs(),
            Warp::Log,
        )),
    },
    Distribution {
        name: "uniform",
        arguments: &[("lo", Real), ("hi", Real)],
        observed: Real,
        log_density: |_, a| -(a[1] - a[0]).log(),
        continuous: Some(Continuous {
            bounded_by_arguments: true,
            ..continuous(|x, a| uniform_tails(x, a[0], a[1]), |rng, a| a[0] + (a[1] - a[0]) * unit(rng), Warp::None)
        }),
    },
    Distribution {
        name: "loguniform",
        arguments: &[("lo", Positive), ("hi", Positive)],
        observed: Positive,
        log_density: |x, a| -x.log() - (a[1].log() - a[0].log()).log(),
        continuous: Some(Continuous {
            bounded_by_arguments: true,
            ..continuous(
                |x, a| uniform_tails(x.log(), a[0].log(), a[1].log()),
                |rng, a| (a[0].ln() + (a[1].ln() - a[0].ln()) * unit(rng)).exp(),
                Warp::Log,
            )
        }),
    },
    Distribution {
        name: "exponential",
        arguments: &[("rate", Positive)],
        observed: NonNegative,
        log_density: |x, a| a[0].log() - a[0] * x,
        continuous: Some(continuous(
            |x, a| [(-(-a[0] * x).expm1()).log(), -a[0] * x],
            |rng, a| rng.sample::<f64, _>(Exp1) / a[0],
            Warp::Log,
        )),
    },
    Distribution {
        name: "gamma",
        arguments: &[("shape", Positive), ("rate", Positive)],
        observed: NonNegative,
        log_density: |x, a| {
            valid(a[0].above(0.0), a[0] * a[1].log() - a[0].lgamma()) + xlogy(a[0] - 1.0, x.log()) - a[1] * x
        },
        continuous: Some(Continuous {
            power_edges: true,
            ..continuous(
                |x, a| special::log_gamma_tails(a[0], a[1] * x),
                |rng, a| Gamma::new(a[0], 1.0).map_or(f64::NAN, |gamma| gamma.sample(rng) / a[1]),
                Warp::Log,
            )
        }),
    },
    Distribution {
        name: "beta",
        arguments: &[("a", Positive), ("b", Positive)],
        observed: Probability,
        log_density: |x, a| {
            let normaliser = valid(a[0].above(0.0).and(a[1].above(0.0)), special::log_beta(a[0], a[1]));
            xlogy(a[0] - 1.0, x.log()) + xlogy(a[1] - 1.0, (-x).log1p()) - normaliser
        },
        continuous: Some(Continuous {
            power_edges: true,
            ..continuous(
                |x, a| special::log_beta_tails(a[0], a[1], x),
                |rng, a| Beta::new(a[0], a[1]).map_or(f64::NAN, |beta| beta.sample(rng)),
                Warp::Logit,
            )
        }),
    },
    Distribution {
        name: "cauchy",
        arguments: &[("loc", Real), ("scale", Positive)],
        observed: Real,
        log_density: |x, a| cauchy(x - a[0], a[1]),
        continuous: Some(Continuous {
            location_scale: Some([0, 1]),
            ..continuous(
                |x, a| [a[0] - x, x - a[0]].map(|distance| (a[1].atan2(distance) / PI).log()),
                |rng, a| a[0] + a[1] * (PI * (unit(rng) - 0.5)).tan(),
                Warp::Asinh,
            )
        }),
    },
    Distribution {
        name: "halfcauchy",
        arguments: &[("scale", Positive)],
        observed: NonNegative,
        log_density: |x, a| cauchy(x, a[0]) + LN_2,
        continuous: Some(continuous(
            |x, a| [x.atan2(a[0]), a[0].atan2(x)].map(|angle| (angle * (2.0 / PI)).log()),
            |rng, a| a[0] * (0.5 * PI * unit(rng)).tan(),
            Warp::Log,
        )),
    },
    Distribution {
        name: "student_t",
        arguments: &[("df", Positive), ("loc", Real), ("scale", Positive)],
        observed: Real,
        log_density: |x, a| {
            let (df, power) = (a[0], (a[0] + 1.0) * 0.5);
            let normaliser = power.lgamma() - (df * 0.5).lgamma() - (df * PI).log() * 0.5 - a[2].log();
            normaliser - power * (((x - a[1]) / a[2]).square() / df).log1p()
        },
        continuous: Some(Continuous {
            location_scale: Some([1, 2]),
            ..continuous(
                |x, a| {
                    let z = (x - a[1]) / a[2];
                    let [both, _] =
                        special::log_beta_tails(a[0] * 0.5, x.builder.number(0.5), a[0] / (a[0] + z.square()));
                    special::both_tails(z.below(0.0), both - LN_2)
                },
                |rng, a| StudentT::new(a[0]).map_or(f64::NAN, |t| a[1] + a[2] * t.sample(rng)),
                Warp::Asinh,
            )
        }),
    },
    Distribution {
        name: "laplace",
        arguments: &[("loc", Real), ("scale", Positive)],
        observed: Real,
        log_density: |x, a| -((x - a[0]) / a[1]).abs() - a[1].log() - LN_2,
        continuous: Some(Continuous {
            location_scale: Some([0, 1]),
            ..continuous(
                |x, a| special::both_tails(x.below(a[0]), -((x - a[0]) / a[1]).abs() - LN_2),
                |rng, a| a[0] + a[1] * (unit(rng) / unit(rng)).ln(),
                Warp::None,
            )
        }),
    },
    Distribution {
        name: "bernoulli",
        arguments: &[("p", Probability)],
        observed: Binary,
        log_density: |y, a| valid(is_probability(a[0]), y.select(a[0].log(), (-a[0]).log1p())),
        continuous: None,
    },
    Distribution {
        name: "bernoulli_logit",
        arguments: &[("z", Real)],
        observed: Binary,
        log_density: |y, a| -(a[0] * (1.0 - y * 2.0)).softplus(),
        continuous: None,
    },
    Distribution {
        name: "bernoulli_probit",
        arguments: &[("z", Real)],
        observed: Binary,
        log_density: |y, a| log_ndtr(a[0] * (y * 2.0 - 1.0)),
        continuous: None,
    },
    Distribution {
        name: "binomial",
        arguments: &[("n", Count), ("p", Probability)],
        observed: Count,
        log_density: |y, a| {
            let (n, p) = (a[0], a[1]);
            let ways = y
                .at_most(n)
                .select((n + 1.0).lgamma() - (y + 1.0).lgamma() - (n - y + 1.0).lgamma(), f64::NEG_INFINITY);
            ways + valid(is_probability(p), xlogy(y, p.log()) + xlogy(n - y, (-p).log1p()))
        },
        continuous: None,
    },
    Distribution {
        name: "poisson",
        arguments: &[("rate", NonNegative)],
        observed: Count,
        log_density: |y, a| valid(a[0].at_least(0.0), xlogy(y, a[0].log()) - a[0]) - (y + 1.0).lgamma(),
        continuous: None,
    },
    Distribution {
        name: "poisson_log",
        arguments: &[("z", Real)],
        observed: Count,
        log_density: |y, a| xlogy(y, a[0]) - a[0].exp() - (y + 1.0).lgamma(),
        continuous: None,
    },
];

pub fn names() -> impl Iterator<Item = &'static str> {
    DISTRIBUTIONS.iter().map(|distribution| distribution.name).chain([MVNORMAL, FLAT])
}

pub fn find(name: &str) -> Option<&'static Distribution> {
    DISTRIBUTIONS.iter().find(|distribution| distribution.name == name)
}

/// A distribution's support, cut down by `in (lo, hi)`.
#[derive(Clone, Copy)]
pub struct Interval<'g> {
    pub low: Expr<'g>,
    pub high: Expr<'g>,
}

impl<'g> Interval<'g> {
    /// 0 inside the interval, and -inf outside.
    pub fn log_indicator(self, x: Expr<'g>) -> Expr<'g> {
        let above = (self.low.number() != Some(f64::NEG_INFINITY)).then(|| x.at_least(self.low));
        let below = (self.high.number() != Some(f64::INFINITY)).then(|| x.at_most(self.high));
        let inside = above.into_iter().chain(below).reduce(|a, b| a.and(b));
        inside.map_or(x.builder.number(0.0), |inside| inside.select(0.0, f64::NEG_INFINITY))
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }
}

impl Distribution {
    pub fn support<'g>(&self, arguments: &[Expr<'g>]) -> Interval<'g> {
        if self.continuous.as_ref().is_some_and(|continuous| continuous.bounded_by_arguments) {
            return Interval { low: arguments[0], high: arguments[1] };
        }
        let low = if self.observed == Real { f64::NEG_INFINITY } else { 0.0 };
        let high = if self.observed == Probability { 1.0 } else { f64::INFINITY };
        Interval { low: arguments[0].builder.number(low), high: arguments[0].builder.number(high) }
    }

    /// The logarithms of the mass below and above any value. The distribution must be continuous.
    pub fn log_tails<'g>(&self, x: Expr<'g>, arguments: &[Expr<'g>]) -> [Expr<'g>; 2] {
        let support = self.support(arguments);
        let [below, above] = (self.continuous.as_ref().expect("only these are truncated").log_tails)(x, arguments);
        let (first, last) = (x.at_most(support.low), x.at_least(support.high));
        [
            first.select(f64::NEG_INFINITY, last.select(0.0, below)),
            first.select(0.0, last.select(f64::NEG_INFINITY, above)),
        ]
    }

    /// The logarithm of the mass in an interval, from whichever tail keeps its digits.
    pub fn log_mass<'g>(&self, interval: Interval<'g>, arguments: &[Expr<'g>]) -> Expr<'g> {
        let ([below_low, above_low], [below_high, above_high]) =
            (self.log_tails(interval.low, arguments), self.log_tails(interval.high, arguments));
        if below_low.number() == Some(f64::NEG_INFINITY) {
            below_high
        } else if above_high.number() == Some(f64::NEG_INFINITY) {
            above_low
        } else {
            below_low
                .below(-LN_2)
                .select(special::logsubexp(below_high, below_low), special::logsubexp(above_low, above_high))
        }
    }
}

/// NaN where the arguments make no sense, for formulas that would give a number there.
fn valid<'g>(condition: Expr<'g>, value: Expr<'g>) -> Expr<'g> {
    condition.select(value, f64::NAN)
}

fn is_probability(p: Expr) -> Expr {
    p.at_least(0.0).and(p.at_most(1.0))
}

fn normal<'g>(deviation: Expr<'g>, sd: Expr<'g>) -> Expr<'g> {
    (deviation / sd).square() * -0.5 - sd.log() - LN_SQRT_2PI
}

fn cauchy<'g>(deviation: Expr<'g>, scale: Expr<'g>) -> Expr<'g> {
    -(deviation / scale).square().log1p() - scale.log() - PI.ln()
}

fn normal_tails(z: Expr) -> [Expr; 2] {
    [log_ndtr(z), log_ndtr(-z)]
}

fn uniform_tails<'g>(x: Expr<'g>, low: Expr<'g>, high: Expr<'g>) -> [Expr<'g>; 2] {
    [x - low, high - x].map(|length| (length / (high - low)).log())
}

pub fn unit(rng: &mut Rng) -> f64 {
    rng.sample(Open01)
}

pub fn standard_normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}
