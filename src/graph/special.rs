//! Functions made from the primitives, so that each is written once for both backends.

use super::Expr;
use std::f64::consts::{FRAC_1_SQRT_2, LN_10, PI};

pub const LN_SQRT_2PI: f64 = 0.918_938_533_204_672_8;

/// Terms of the series and continued fractions below: full precision for shapes up to about 3,000.
const FRACTION_TERMS: usize = 500;

/// Applies `exact` to constants, where a composed form would round `10^3` or `log10(1000)`.
fn exactly<'g>(a: Expr<'g>, b: Expr<'g>, exact: fn(f64, f64) -> f64) -> Option<Expr<'g>> {
    let (x, y) = (a.values()?, b.values()?);
    let len = if x.len() == 1 { y.len() } else { x.len() };
    Some(
        a.builder
            .constant((0..len).map(|i| exact(super::broadcast(&x, i), super::broadcast(&y, i))).collect::<Vec<_>>()),
    )
}

pub fn pow<'g>(base: Expr<'g>, exponent: Expr<'g>) -> Expr<'g> {
    if let Some(folded) = exactly(base, exponent, f64::powf) {
        return folded;
    }
    let len = if base.len() == 1 { exponent.len() } else { base.len() };
    match exponent.number() {
        Some(0.5) => base.sqrt().repeat_to(len),
        Some(-0.5) => base.sqrt().reciprocal().repeat_to(len),
        Some(power) if power.fract() == 0.0 && power.abs() <= 64.0 => {
            let magnitude = whole_power(base, power.abs() as u32).repeat_to(len);
            if power < 0.0 { magnitude.reciprocal() } else { magnitude }
        }
        Some(power) if power.fract() != 0.0 => (exponent * base.log()).exp(),
        _ if base.values().is_some_and(|values| values.iter().all(|&x| x > 0.0)) => (exponent * base.log()).exp(),
        _ => {
            let whole = exponent.floor().equals(exponent);
            let odd = (exponent * 0.5).floor().below(exponent * 0.5);
            let magnitude = (exponent * whole.select(base.abs(), base).log()).exp();
            exponent.equals(0.0).select(1.0, base.below(0.0).and(odd).select(-magnitude, magnitude))
        }
    }
}

fn whole_power(base: Expr, power: u32) -> Expr {
    match power {
        0 => base.builder.number(1.0),
        1 => base,
        _ if power.is_multiple_of(2) => whole_power(base, power / 2).square(),
        _ => whole_power(base, power - 1) * base,
    }
}

pub fn log10(x: Expr) -> Expr {
    exactly(x, x, |x, _| x.log10()).unwrap_or_else(|| x.log() / LN_10)
}

pub fn tanh(x: Expr) -> Expr {
    let decay = (x.abs() * -2.0).expm1();
    x.below(0.0).select(decay, -decay) / (decay + 2.0)
}

pub fn sinh(x: Expr) -> Expr {
    (x.expm1() - (-x).expm1()) * 0.5
}

pub fn asinh(x: Expr) -> Expr {
    let side = hypot(x, x.builder.number(1.0));
    let magnitude = x.abs().below(1.0).select((x.abs() + x.square() / (side + 1.0)).log1p(), (x.abs() + side).log());
    x.below(0.0).select(-magnitude, magnitude)
}

/// In this form `log(sigmoid(x))` simplifies, and so stays finite far out.
pub fn sigmoid(x: Expr) -> Expr {
    (-(-x).softplus()).exp()
}

/// Scaled, so that squares neither overflow nor vanish in f32.
pub fn hypot<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    exactly(a, b, f64::hypot).unwrap_or_else(|| {
        let scale = a.abs().max(b.abs()).max(1e-37).held();
        let inverse = scale.reciprocal();
        scale * ((a * inverse).square() + (b * inverse).square()).sqrt()
    })
}

/// Keeps `x - largest` from being `-inf + inf`.
pub const LOWEST: f64 = -1e38;

pub fn logaddexp<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    let a_leads = a.above(b);
    let (larger, smaller) = (a_leads.select(a, b), a_leads.select(b, a));
    larger + (smaller - larger.max(LOWEST)).softplus()
}

pub fn logsumexp(x: Expr) -> Expr {
    let largest = x.largest().max(LOWEST).held();
    largest + (x - largest).exp().sum().log()
}

/// `log(e^a - e^b)`, for `a >= b`.
pub fn logsubexp<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    a + (-(b - a.max(LOWEST)).expm1()).log()
}

/// `x * log(y)`, which is 0 where x is.
pub fn xlogy<'g>(x: Expr<'g>, log_y: Expr<'g>) -> Expr<'g> {
    x.equals(0.0).select(0.0, x * log_y)
}

/// The logarithm of the standard normal distribution function.
pub fn log_ndtr(x: Expr) -> Expr {
    let tail = (x.abs() * FRAC_1_SQRT_2).erfc() * 0.5;
    // Below -10 the tail nears the end of f32, and twelve terms of the asymptotic series suffice for f64.
    let inverse_square = x.square().reciprocal();
    let series =
        (1..=12).rev().fold(x.builder.number(1.0), |rest, k| 1.0 - rest * inverse_square * f64::from(2 * k - 1));
    let far = x.square() * -0.5 + (series / -x).log() - LN_SQRT_2PI;
    x.above(0.0).select((-tail).log1p(), x.below(-10.0).select(far, tail.log()))
}

pub fn log_beta<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    a.lgamma() + b.lgamma() - (a + b).lgamma()
}

/// `lgamma(a + n) - lgamma(a)`, which keeps its digits for any a. Counts in the data that repeat are worked on once.
pub fn log_rising<'g>(a: Expr<'g>, n: Expr<'g>) -> Expr<'g> {
    let of = |n: Expr<'g>| {
        let series = |x: Expr<'g>| x.reciprocal() * (1.0 / 12.0 - x.reciprocal().square() / 360.0);
        let stirling = (a - 0.5) * (n / a).log1p() + n * (a + n).log() - n + (series(a + n) - series(a));
        a.above(100.0).select(stirling, (a + n).lgamma() - a.lgamma())
    };
    let Some(counts) = n.values().filter(|_| a.len() == 1) else { return of(n) };
    let mut distinct = indexmap::IndexSet::new();
    let places: Vec<usize> = counts.iter().map(|count| distinct.insert_full(count.to_bits()).0).collect();
    of(n.builder.constant(distinct.into_iter().map(f64::from_bits).collect::<Vec<_>>())).pick(&places)
}

/// Folds `term(k, rest)` from k = `terms` down to 1, starting with a rest of 1.
fn fold_terms<'g>(terms: usize, like: Expr<'g>, term: impl Fn(Expr<'g>, Expr<'g>) -> Expr<'g>) -> Expr<'g> {
    let scan = like.builder.scan(terms);
    let next = term(scan.step(|step| (terms - step) as f64), scan.carry(like.len()));
    scan.last(like.builder.number(1.0), next)
}

/// Both tails' logarithms, from the one that `direct` holds: the lower where `is_lower`.
pub fn both_tails<'g>(is_lower: Expr<'g>, direct: Expr<'g>) -> [Expr<'g>; 2] {
    let other = (-direct.exp()).log1p();
    [is_lower.select(direct, other), is_lower.select(other, direct)]
}

/// The logarithms of the regularised incomplete gamma functions P(a, x) and Q(a, x) (DLMF 8.7.1, 8.9.2).
pub fn log_gamma_tails<'g>(a: Expr<'g>, x: Expr<'g>) -> [Expr<'g>; 2] {
    let front = a * x.log() - x - a.lgamma();
    let largest = a.values().map_or(f64::INFINITY, |shapes| shapes.iter().copied().fold(0.0, f64::max));
    let terms = FRACTION_TERMS.min((90.0 + 9.0 * largest.sqrt()) as usize);
    let series = fold_terms(terms, front, |k, rest| 1.0 + rest * x / (a + k)) / a;
    let fraction = fold_terms(terms, front, |k, rest| x + (k * 2.0 - 1.0) - a - k * (k - a) / rest);
    let is_lower = x.below(a + 1.0);
    both_tails(is_lower, front + is_lower.select(series, fraction.reciprocal()).log())
}

/// The logarithms of the regularised incomplete beta function and of its complement (DLMF 8.17.22).
pub fn log_beta_tails<'g>(a: Expr<'g>, b: Expr<'g>, x: Expr<'g>) -> [Expr<'g>; 2] {
    let front = a * x.log() + b * (-x).log1p() - log_beta(a, b);
    let is_lower = x.below((a + 1.0) / (a + b + 2.0));
    let fraction = beta_fraction(FRACTION_TERMS, is_lower, a, b, is_lower.select(x, 1.0 - x));
    both_tails(is_lower, front - (is_lower.select(a, b) * fraction).log())
}

/// The continued fraction of the incomplete beta function, with `a` and `b` swapped unless `is_lower`.
fn beta_fraction<'g>(terms: usize, is_lower: Expr<'g>, a: Expr<'g>, b: Expr<'g>, x: Expr<'g>) -> Expr<'g> {
    fold_terms(terms, x, |k, rest| {
        // Chosen last, so that shapes which all elements share are worked on once.
        let [[even, odd], [other_even, other_odd]] = [(a, b), (b, a)].map(|(a, b)| {
            let last = a + k * 2.0 - 1.0;
            [k * (b - k) / (last * (last + 1.0)), (a + k - 1.0) * (a + b + k - 1.0) / (last * (last - 1.0))]
        });
        1.0 - is_lower.select(odd, other_odd) * x * rest / (rest + is_lower.select(even, other_even) * x)
    })
}

pub fn log_student_density<'g>(df: Expr<'g>, z: Expr<'g>) -> Expr<'g> {
    log_rising(df * 0.5, z.builder.number(0.5)) - (df * PI).log() * 0.5 - (df + 1.0) * 0.5 * (z.square() / df).log1p()
}

/// The logarithms of the mass of Student's t below and above z. Split where it is here, the fraction
/// needs few terms for any degrees of freedom.
pub fn log_student_tails<'g>(df: Expr<'g>, z: Expr<'g>) -> [Expr<'g>; 2] {
    const TERMS: usize = 24;
    let (square, log_density) = (z.square(), log_student_density(df, z));
    let is_far = square.above((df * 6.0 + 12.0) / (df + 12.0));
    let x = is_far.select(df, square) / (df + square);
    let ratio = z.abs() / beta_fraction(TERMS, is_far, df * 0.5, z.builder.number(0.5), x);
    both_tails(z.below(0.0), is_far.select(log_density + (ratio / df).log(), (0.5 - ratio * log_density.exp()).log()))
}

/// The logarithm of the Bessel function I₀(x), less x, for x that is not negative (DLMF 10.25.2, 10.40.1).
pub fn log_scaled_bessel_i0(x: Expr) -> Expr {
    const FAR: f64 = 20.0;
    let (quarter, inverse) = (x.min(FAR).square() * 0.25, x.max(FAR).reciprocal());
    let series = fold_terms(40, x, |k, rest| 1.0 + rest * quarter / k.square());
    let asymptote = fold_terms(16, x, |k, rest| 1.0 + rest * inverse * ((k * 2.0 - 1.0).square() / (k * 8.0)));
    x.below(FAR).select(series.log() - x, (asymptote * inverse.sqrt()).log() - LN_SQRT_2PI)
}

/// The slope of `lgamma`: Stirling's series after ten steps of recurrence, and reflection below 0.
pub fn digamma(x: Expr) -> Expr {
    let positive = x.below(0.0).select(1.0 - x, x);
    let inverse = (positive + 10.0).reciprocal();
    let terms = [1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    let series = terms.into_iter().fold(x.builder.number(0.0), |rest, term| (rest + term) * inverse.square());
    let shifted = (positive + 10.0).log() - inverse * 0.5 - series;
    let value = (0..10).fold(shifted, |value, k| value - (positive + f64::from(k)).reciprocal());
    x.below(0.0).select(value - (x * PI).cos() / (x * PI).sin() * PI, value)
}

pub fn cumsum(values: Expr) -> Expr {
    if values.len() < 2 {
        return values;
    }
    let scan = values.builder.scan(values.len());
    let element = values.stepped_slice(scan.step(|step| step as f64), 1, 1);
    scan.all(values.builder.number(0.0), scan.carry(1) + element)
}
