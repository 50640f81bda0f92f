//! Standard scores as a parameter's coordinates: `value = location + scale * score`.

use super::law::Law;
use crate::graph::Expr;
use crate::graph::special::LN_SQRT_2PI;
use crate::model::Family;
use crate::model::distributions::{Distribution, Interval};
use crate::model::forms::Score;
use crate::model::mvnormal::Covariance;

pub(super) enum Standard<'g> {
    /// The arguments, and the places among them of the location and the scale.
    Each(&'static Distribution, Vec<Expr<'g>>, [usize; 2]),
    /// The mean and the covariance, of a vector or of each row of a matrix.
    Joint(Expr<'g>, Covariance<'g>),
}

impl<'g> Standard<'g> {
    pub fn of(law: &Law<'g>, interval: Interval<'g>) -> Option<Self> {
        let is_unbounded =
            interval.low.number() == Some(f64::NEG_INFINITY) && interval.high.number() == Some(f64::INFINITY);
        match &law.family {
            Family::Each(each) if is_unbounded => {
                Some(Self::Each(each.only()?, law.exprs(), each.continuous()?.location_scale?))
            }
            _ => Some(Self::Joint(law.arguments.first()?.expr, law.covariance?)),
        }
    }

    pub fn score(&self, value: Expr<'g>) -> Score {
        let (score, is_gaussian) = match self {
            Self::Each(distribution, arguments, [location, scale]) => {
                ((value - arguments[*location]) / arguments[*scale], distribution.name == "normal")
            }
            Self::Joint(mean, covariance) => (covariance.whiten(value - *mean).0, true),
        };
        Score { node: score.repeat_to(value.len()).id, is_gaussian }
    }

    /// The value, the coordinates' log density and the log Jacobian. An element that is not `scored`
    /// has its value as its coordinate; a joint prior has all its elements scored.
    pub fn place(&self, own: Expr<'g>, scored: &[bool]) -> (Expr<'g>, Expr<'g>, Expr<'g>) {
        let len = own.len();
        match self {
            Self::Each(distribution, arguments, [location, scale]) => {
                let is_scored = own.builder.constant(scored.iter().map(|&is| f64::from(is)).collect::<Vec<_>>());
                let (shift, factor) =
                    (is_scored.select(arguments[*location], 0.0), is_scored.select(arguments[*scale], 1.0));
                let mut rest = arguments.clone();
                rest[*location] = is_scored.select(0.0, rest[*location]);
                rest[*scale] = is_scored.select(1.0, rest[*scale]);
                // A scale that is not positive must exclude the point, as it does in the density.
                let excluded = factor.above(0.0).select(0.0, f64::NEG_INFINITY).sum();
                let density = (distribution.log_density)(own, &rest).repeat_to(len).sum() + excluded;
                (shift + factor * own, density, factor.log().repeat_to(len).sum())
            }
            Self::Joint(mean, covariance) => {
                let log_jacobian = covariance.log_volume() * (len / covariance.size) as f64;
                // So must a covariance that is not positive definite.
                let excluded = log_jacobian.above(-1e30).select(0.0, f64::NEG_INFINITY);
                let density = own.square().sum() * -0.5 - len as f64 * LN_SQRT_2PI + excluded;
                (*mean + covariance.colour(own), density, log_jacobian)
            }
        }
    }
}
