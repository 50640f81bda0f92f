//! Distributions: the table of those of one number, their mixtures, and the list of the others.

mod table;
mod univariate;

pub use table::DISTRIBUTIONS;
pub use univariate::Univariate;

use crate::graph::Expr;
use crate::random::Rng;
use rand::RngExt;
use rand_distr::{Distribution as _, Gamma, Open01, StandardNormal};

/// The values that an argument or an observation may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    Real,
    Positive,
    NonNegative,
    Probability,
    Count,
    Binary,
    Angle,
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
                // With room for a whole turn that was rounded up.
                Self::Angle => x.abs() <= 6.3,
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
            Self::Angle => "in radians, within a turn of 0",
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
    /// Its entry in docs/reference.md.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the test that writes the page reads it"))]
    pub about: &'static str,
    pub observed: Domain,
    /// The log density of a value inside the support.
    pub log_density: Density,
    /// The logarithms of the mass up to and above a finite value inside the support, if it can be truncated.
    pub log_tails: Option<Tails>,
    pub draw: fn(&mut Rng, &[f64]) -> f64,
    /// None for a discrete distribution, which cannot be a prior.
    pub continuous: Option<Continuous>,
}

#[derive(Debug)]
pub struct Continuous {
    /// Whether the first two arguments bound the support. Otherwise `observed` does.
    pub bounded_by_arguments: bool,
    pub warp: Warp,
    /// Which arguments are the location and the scale.
    pub location_scale: Option<[usize; 2]>,
    /// Whether the mass near 0 or infinity is a power law in the first argument, and that near 1 in the second.
    pub power_edges: bool,
}

/// A distribution that is not of one number at a time, or that is made from others.
pub struct Compound {
    pub name: &'static str,
    pub arguments: &'static [&'static str],
    /// Its entry in docs/reference.md.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the test that writes the page reads it"))]
    pub about: &'static str,
}

pub static COMPOUNDS: &[Compound] = &[
    Compound {
        name: "mvnormal",
        arguments: &["mean", "cov"],
        about: "A multivariate normal vector, or a matrix whose rows are independent ones.",
    },
    Compound {
        name: "gp",
        arguments: &["mean", "kernel", "x", "noise"],
        about: "A Gaussian process at `x`. `kernel` names a function of two inputs. `noise` is an sd, and may be left out.",
    },
    Compound {
        name: "dirichlet",
        arguments: &["alpha"],
        about: "A vector of positive numbers that sum to 1, or a matrix of such rows. A scalar `alpha` serves every element.",
    },
    Compound {
        name: "lkj",
        arguments: &["eta"],
        about: "A correlation matrix, with a density in proportion to det(R)^(eta − 1). For parameters only.",
    },
    Compound {
        name: "categorical",
        arguments: &["p"],
        about: "An observed index into `p`, or one of its labels. `p` is a vector, or a matrix with a row for each observation.",
    },
    Compound { name: "categorical_logit", arguments: &["z"], about: "The same, with `p = softmax(z)`." },
    Compound {
        name: "ordered_logistic",
        arguments: &["z", "cuts"],
        about: "An observed rank from 0 to `len(cuts)`, with P(y ≤ k) = sigmoid(cuts[k] − z).",
    },
    Compound {
        name: "mixture",
        arguments: &["w1", "d1", "w2", "d2", "..."],
        about: "Each element comes from distribution `d1` with weight `w1`, and so on. Or give one vector of weights first.",
    },
    Compound {
        name: "hmm",
        arguments: &["start", "transition", "d1", "d2", "..."],
        about: "An observed series from a hidden Markov chain, with a distribution for each state. Row i of `transition` leads from state i.",
    },
    Compound { name: "flat", arguments: &[], about: "The improper prior, which `nested` refuses." },
];

pub fn names() -> impl Iterator<Item = &'static str> {
    DISTRIBUTIONS.iter().map(|distribution| distribution.name).chain(COMPOUNDS.iter().map(|compound| compound.name))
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
    pub fn whole(builder: &'g crate::graph::Builder) -> Self {
        Self { low: builder.number(f64::NEG_INFINITY), high: builder.number(f64::INFINITY) }
    }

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

/// NaN where the arguments make no sense, for formulas that would give a number there.
pub fn valid<'g>(condition: Expr<'g>, value: Expr<'g>) -> Expr<'g> {
    condition.select(value, f64::NAN)
}

pub fn unit(rng: &mut Rng) -> f64 {
    rng.sample(Open01)
}

pub fn standard_normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

/// The logarithm of a gamma draw, which is finite however small the shape.
pub fn log_gamma_draw(rng: &mut Rng, shape: f64) -> f64 {
    let larger = Gamma::new(shape + 1.0, 1.0).ok().filter(|_| shape > 0.0);
    larger.map_or(f64::NAN, |gamma| gamma.sample(rng).ln() + unit(rng).ln() / shape)
}

/// An index, drawn by probabilities that sum to 1. None if one of them is NaN.
pub fn draw_index(rng: &mut Rng, probabilities: impl IntoIterator<Item = f64>) -> Option<usize> {
    let (mut left, mut chosen) = (unit(rng), None);
    for (index, probability) in probabilities.into_iter().enumerate() {
        chosen = if left > 0.0 && probability > 0.0 { Some(index) } else { chosen };
        left -= probability;
    }
    chosen.filter(|_| !left.is_nan())
}
