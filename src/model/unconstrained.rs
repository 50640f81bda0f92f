//! Maps the whole real line onto an interval, or onto ascending points in one, for gradient samplers.

use super::distributions::Interval;
use crate::graph::Expr;
use crate::graph::special::cumsum;

/// What a parameter's coordinates must keep to.
#[derive(Clone, Copy)]
pub struct Constraint<'g> {
    pub ends: Interval<'g>,
    pub sorted: bool,
    pub periodic: bool,
}

/// Each element less the one before it. The first stays as it is.
fn differences(x: Expr) -> Expr {
    let rest = x.len() - 1;
    x.builder.concat(&[x.slice(0, 1, 1), x.slice(1, 1, rest) - x.slice(0, 1, rest)])
}

fn reversed(x: Expr) -> Expr {
    x.pick(&(0..x.len()).rev().collect::<Vec<_>>())
}

/// Applies `function` to all but the first element.
fn after_first<'g>(x: Expr<'g>, function: fn(Expr<'g>) -> Expr<'g>) -> Expr<'g> {
    x.builder.concat(&[x.slice(0, 1, 1), function(x.slice(1, 1, x.len() - 1))])
}

impl<'g> Constraint<'g> {
    /// For each element, the case for the ends that it has: both, the lower, the upper or neither.
    fn by_ends(self, [both, lower, upper, neither]: [Expr<'g>; 4]) -> Expr<'g> {
        // A GPU cannot be relied on to compare with infinity.
        let is_finite = |end: Expr<'g>| end.abs().below(if end.values().is_some() { f64::INFINITY } else { 1e30 });
        let (has_low, has_high) = (is_finite(self.ends.low), is_finite(self.ends.high));
        has_low.select(has_high.select(both, lower), has_high.select(upper, neither))
    }

    /// The constrained coordinates, and the logarithm of the map's Jacobian determinant.
    pub fn apply(self, free: Expr<'g>) -> (Expr<'g>, Expr<'g>) {
        let (Interval { low, high }, zero) = (self.ends, free.builder.number(0.0));
        let (width, log_share) = (high - low, -(-free).softplus());
        if self.periodic {
            return (free - ((free - low) / width).floor() * width, zero);
        }
        let (inside, log_slopes) = if self.sorted && free.len() > 1 {
            // Between two ends, each point takes a share of what the earlier ones left.
            let (used, steps) = (cumsum(free.softplus()), cumsum(free.exp()));
            let inside = [
                low - width * (-used).expm1(),
                low + steps,
                high - reversed(steps),
                cumsum(after_first(free, Expr::exp)),
            ];
            (
                inside,
                [
                    width.log() - used + log_share,
                    free,
                    free,
                    free.builder.concat(&[zero, free.slice(1, 1, free.len() - 1)]),
                ],
            )
        } else {
            (
                [low + width * free.logistic(), low + free.exp(), high - free.exp(), free],
                [width.log() + log_share - free.softplus(), free, free, zero],
            )
        };
        (self.by_ends(inside), self.by_ends(log_slopes).repeat_to(free.len()).sum())
    }

    pub fn invert(self, inside: Expr<'g>) -> Expr<'g> {
        let Interval { low, high } = self.ends;
        let (above, below) = (inside - low, high - inside);
        if self.periodic {
            inside
        } else if self.sorted && inside.len() > 1 {
            let shares = differences(-(below / (high - low)).log()).expm1().log();
            self.by_ends([
                shares,
                differences(above).log(),
                differences(reversed(below)).log(),
                after_first(differences(inside), Expr::log),
            ])
        } else {
            self.by_ends([above.log() - below.log(), above.log(), below.log(), inside])
        }
    }
}
