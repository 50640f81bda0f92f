//! A distribution of one number: an entry of the table, or a mixture of several.

use super::{Continuous, Distribution, Domain, Interval, draw_index};
use crate::graph::{Expr, special};
use crate::random::Rng;
use std::f64::consts::LN_2;

/// With several parts, each one's arguments follow the logarithm of its weight.
#[derive(Clone, Debug)]
pub struct Univariate(pub Vec<&'static Distribution>);

impl Distribution {
    pub fn support<'g>(&self, arguments: &[Expr<'g>]) -> Interval<'g> {
        if self.continuous.as_ref().is_some_and(|continuous| continuous.bounded_by_arguments) {
            return Interval { low: arguments[0], high: arguments[1] };
        }
        let low = if matches!(self.observed, Domain::Real | Domain::Angle) { f64::NEG_INFINITY } else { 0.0 };
        let high = if self.observed == Domain::Probability { 1.0 } else { f64::INFINITY };
        Interval { low: arguments[0].builder.number(low), high: arguments[0].builder.number(high) }
    }

    /// Whether all its mass is at one value.
    pub fn is_atom(&self) -> bool {
        self.continuous.is_none() && self.observed == Domain::Real
    }

    /// The log density of any value.
    pub fn log_density_anywhere<'g>(&self, x: Expr<'g>, arguments: &[Expr<'g>]) -> Expr<'g> {
        let mut outside = self.support(arguments).log_indicator(x).below(0.0);
        if let Some(values) = x.values() {
            let is_foreign = values.iter().map(|&value| f64::from(!self.observed.contains(value)));
            outside = outside.or(x.builder.constant(is_foreign.collect::<Vec<_>>()));
        }
        outside.select(f64::NEG_INFINITY, (self.log_density)(x, arguments))
    }

    /// The logarithms of the mass below and above any value. Mass at the value itself counts as above if `is_start`.
    fn tails<'g>(&self, x: Expr<'g>, arguments: &[Expr<'g>], is_start: bool) -> [Expr<'g>; 2] {
        let (formula, support) = (self.log_tails.expect("only these are truncated"), self.support(arguments));
        if self.is_atom() {
            let [below, above] = formula(x, arguments);
            let moves = x.equals(arguments[0]) * f64::from(is_start);
            return [moves.select(above, below), moves.select(below, above)];
        }
        let (first, [below, above]) = if self.continuous.is_some() {
            (x.at_most(support.low), formula(x, arguments))
        } else {
            let count = if is_start { -(-x).floor() - 1.0 } else { x.floor() };
            // The usual cut leaves out 0 alone, and needs no series.
            let tails = match count.number() == Some(0.0) {
                true => special::both_tails(x.builder.number(1.0), (self.log_density)(count, arguments)),
                false => formula(count, arguments),
            };
            (count.below(0.0), tails)
        };
        let last = x.at_least(support.high);
        [
            first.select(f64::NEG_INFINITY, last.select(0.0, below)),
            first.select(0.0, last.select(f64::NEG_INFINITY, above)),
        ]
    }

    /// NaN if the arguments are not valid.
    pub fn checked_draw(&self, rng: &mut Rng, arguments: &[f64]) -> f64 {
        let is_valid = arguments.iter().zip(self.arguments).all(|(&value, (_, domain))| domain.contains(value));
        if is_valid { (self.draw)(rng, arguments) } else { f64::NAN }
    }
}

impl Univariate {
    /// The distribution, unless this is a mixture.
    pub fn only(&self) -> Option<&'static Distribution> {
        if let [only] = self.0[..] { Some(only) } else { None }
    }

    /// What a prior needs of it, unless this is a mixture.
    pub fn continuous(&self) -> Option<&'static Continuous> {
        self.only()?.continuous.as_ref()
    }

    pub fn is_circular(&self) -> bool {
        self.0.iter().all(|part| part.observed == Domain::Angle)
    }

    pub fn has_tails(&self) -> bool {
        self.0.iter().all(|part| part.log_tails.is_some())
    }

    /// Each part, with the logarithm of its weight if it has one, and its arguments.
    pub fn parts<'a, T: Copy>(
        &'a self,
        mut arguments: &'a [T],
    ) -> impl Iterator<Item = (&'static Distribution, Option<T>, &'a [T])> {
        self.0.iter().map(move |&part| {
            let weight = if self.0.len() > 1 { arguments.split_off_first().copied() } else { None };
            (part, weight, arguments.split_off(..part.arguments.len()).unwrap_or_default())
        })
    }

    /// The logarithm of the weighted sum of what `logarithm` gives for each part.
    fn blend<'g>(
        &self,
        arguments: &[Expr<'g>],
        logarithm: impl Fn(&Distribution, &[Expr<'g>]) -> Expr<'g>,
    ) -> Expr<'g> {
        let terms = self.parts(arguments).map(|(part, weight, own)| {
            let term = logarithm(part, own);
            weight.map_or(term, |weight| weight + term)
        });
        terms.reduce(special::logaddexp).expect("there is at least one part")
    }

    /// The least interval that holds all the mass.
    pub fn support<'g>(&self, arguments: &[Expr<'g>]) -> Interval<'g> {
        let each = self.parts(arguments).map(|(part, _, own)| part.support(own));
        let hull = |a: Interval<'g>, b: Interval<'g>| {
            let end = |a: Expr<'g>, b: Expr<'g>, far: f64| match [a, b].iter().any(|end| end.number() == Some(far)) {
                true => a.builder.number(far),
                false if far < 0.0 => a.min(b),
                false => a.max(b),
            };
            Interval { low: end(a.low, b.low, f64::NEG_INFINITY), high: end(a.high, b.high, f64::INFINITY) }
        };
        each.reduce(hull).expect("there is at least one part")
    }

    /// Whether some part's support could start or end between two points of the parameters.
    pub fn has_edges<'g>(&self, x: Expr<'g>, arguments: &[Expr<'g>]) -> bool {
        self.parts(arguments).any(|(part, _, own)| part.support(own).log_indicator(x).values().is_none())
    }

    /// The log density of a value inside the support.
    pub fn log_density<'g>(&self, x: Expr<'g>, arguments: &[Expr<'g>]) -> Expr<'g> {
        if let Some(only) = self.only() {
            return (only.log_density)(x, arguments);
        }
        // Beside a value that has mass of its own, a density counts for nothing.
        let atoms = self.parts(arguments).filter(|(part, ..)| part.is_atom()).map(|(.., own)| x.equals(own[0]));
        let at_atom = atoms.fold(x.builder.number(0.0), |any, here| any.or(here));
        self.blend(arguments, |part, own| {
            let density = part.log_density_anywhere(x, own);
            if part.continuous.is_some() { at_atom.select(f64::NEG_INFINITY, density) } else { density }
        })
    }

    /// The logarithms of the mass below and above any value. Mass at the value itself counts as above if `is_start`.
    pub fn log_tails<'g>(&self, x: Expr<'g>, arguments: &[Expr<'g>], is_start: bool) -> [Expr<'g>; 2] {
        if let Some(end) = x.number().filter(|end| end.is_infinite()) {
            return [end, -end].map(|end| x.builder.number(end.min(0.0)));
        }
        [0, 1].map(|tail| self.blend(arguments, |part, own| part.tails(x, own, is_start)[tail]))
    }

    /// The logarithm of the mass in an interval with its ends, from whichever tail keeps its digits.
    pub fn log_mass<'g>(&self, interval: Interval<'g>, arguments: &[Expr<'g>]) -> Expr<'g> {
        let ([below_low, above_low], [below_high, above_high]) =
            (self.log_tails(interval.low, arguments, true), self.log_tails(interval.high, arguments, false));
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

    /// NaN if the arguments are not valid.
    pub fn draw(&self, rng: &mut Rng, arguments: &[f64]) -> f64 {
        let chosen = match self.only() {
            Some(_) => Some(0),
            None => draw_index(rng, self.parts(arguments).filter_map(|(_, weight, _)| weight).map(f64::exp)),
        };
        let part = chosen.and_then(|index| self.parts(arguments).nth(index));
        part.map_or(f64::NAN, |(part, _, own)| part.checked_draw(rng, own))
    }
}
