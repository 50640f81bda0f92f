//! The table of built-in functions.

mod arrays;
mod interpolate;
mod kepler;

pub use arrays::log_softmax;

use super::array::Array;
use crate::graph::{Expr, special};

type Unary = for<'g> fn(Expr<'g>) -> Expr<'g>;
type Binary = for<'g> fn(Expr<'g>, Expr<'g>) -> Expr<'g>;

#[derive(Clone, Copy)]
pub enum Form {
    /// Of one argument, element by element.
    Each(Unary),
    /// Of two arguments, element by element.
    Pair(Binary),
    /// Of all the elements of one argument.
    Whole(Unary),
    WholeOrPair(Unary, Binary),
    /// Of arrays with their shapes, and what it takes.
    Arrays(for<'g> fn(&[Array<'g>]) -> arrays::Made<'g>, &'static str),
    Special(Special),
}

/// A function that takes a formula, a function or a distribution, and so is the compiler's to expand.
#[derive(Clone, Copy)]
pub enum Special {
    Integrate,
    Root,
    Ode,
    Covariance,
    Density,
    /// 0 for the lower, 1 for the upper.
    Tail(usize),
}

/// Each one's name, its arguments, its entry in docs/reference.md, and its definition.
#[rustfmt::skip]
pub const FUNCTIONS: &[(&str, &str, &str, Form)] = &[
    ("exp", "x", "e to the power x.", Form::Each(|x| x.exp())),
    ("log", "x", "The natural logarithm.", Form::Each(|x| x.log())),
    ("log10", "x", "The logarithm to base 10.", Form::Each(special::log10)),
    ("log1p", "x", "log(1 + x), exact for small x.", Form::Each(|x| x.log1p())),
    ("expm1", "x", "exp(x) − 1, exact for small x.", Form::Each(|x| x.expm1())),
    ("sqrt", "x", "The square root.", Form::Each(|x| x.sqrt())),
    ("abs", "x", "The absolute value.", Form::Each(|x| x.abs())),
    ("floor", "x", "The largest whole number that is not above x.", Form::Each(|x| x.floor())),
    ("sin", "x", "The sine of x radians.", Form::Each(|x| x.sin())),
    ("cos", "x", "The cosine.", Form::Each(|x| x.cos())),
    ("tan", "x", "The tangent.", Form::Each(|x| x.sin() / x.cos())),
    ("asin", "x", "The inverse sine.", Form::Each(|x| x.atan2(other_side(x)))),
    ("acos", "x", "The inverse cosine.", Form::Each(|x| other_side(x).atan2(x))),
    ("atan", "x", "The inverse tangent.", Form::Each(|x| x.atan2(1.0))),
    ("sinh", "x", "The hyperbolic sine.", Form::Each(special::sinh)),
    ("cosh", "x", "The hyperbolic cosine.", Form::Each(|x| (x.exp() + (-x).exp()) * 0.5)),
    ("tanh", "x", "The hyperbolic tangent.", Form::Each(special::tanh)),
    ("asinh", "x", "The inverse hyperbolic sine.", Form::Each(special::asinh)),
    ("erf", "x", "The error function.", Form::Each(|x| x.erf())),
    ("log_ndtr", "x", "log Φ(x), for the standard normal distribution function Φ.", Form::Each(special::log_ndtr)),
    ("lgamma", "x", "The logarithm of the absolute value of the gamma function.", Form::Each(|x| x.lgamma())),
    ("sigmoid", "x", "1 / (1 + exp(−x)).", Form::Each(special::sigmoid)),
    ("logit", "p", "The inverse of `sigmoid`.", Form::Each(|p| p.log() - (-p).log1p())),
    ("softplus", "x", "log(1 + exp(x)).", Form::Each(|x| x.softplus())),
    ("atan2", "y, x", "The angle of the point (x, y), from −π to π.", Form::Pair(|y, x| y.atan2(x))),
    ("hypot", "a, b", "sqrt(a² + b²), without overflow.", Form::Pair(special::hypot)),
    ("logaddexp", "a, b", "log(exp(a) + exp(b)), without overflow.", Form::Pair(special::logaddexp)),
    ("eccentric_anomaly", "M, e", "The E that solves Kepler's equation M = E − e sin E, for 0 ≤ e < 1.",
        Form::Pair(kepler::eccentric_anomaly)),
    ("true_anomaly", "M, e", "The true anomaly at mean anomaly M, from −π to π.", Form::Pair(kepler::true_anomaly)),
    ("sum", "v", "The sum.", Form::Whole(|v| v.sum())),
    ("mean", "v", "The mean.", Form::Whole(mean)),
    ("sd", "v", "The standard deviation, with divisor n.", Form::Whole(|v| mean((v - mean(v)).square()).sqrt())),
    ("logsumexp", "v", "log(sum(exp(v))), without overflow.", Form::Whole(special::logsumexp)),
    ("min", "v", "The least element, or as `min(a, b)` the lesser of each pair. It passes over a NaN.",
        Form::WholeOrPair(|v| -(-v).largest(), |a, b| a.min(b))),
    ("max", "v", "The same for the greatest.", Form::WholeOrPair(|v| v.largest(), |a, b| a.max(b))),
    ("len", "v", "A vector's elements, or a matrix's rows.", Form::Arrays(arrays::len, "one vector or matrix")),
    ("cumsum", "v", "The running sums.", Form::Arrays(arrays::cumsum, "one vector")),
    ("softmax", "z", "exp(z) over its sum, for a vector or for each row of a matrix.",
        Form::Arrays(arrays::softmax, "one vector or matrix")),
    ("concat", "a, b, ...", "One vector from vectors and scalars.",
        Form::Arrays(arrays::concat, "vectors and scalars")),
    ("columns", "a, b, ...", "A matrix with these columns. A scalar fills its column.",
        Form::Arrays(arrays::columns, "vectors of one length, and scalars")),
    ("transpose", "M", "Rows as columns.", Form::Arrays(arrays::transpose, "one matrix")),
    ("outer", "a, b", "The matrix of each a[i] × b[j].", Form::Arrays(arrays::outer, "two vectors")),
    ("diag", "v", "A matrix with this diagonal, or a matrix's diagonal.",
        Form::Arrays(arrays::diag, "one vector or square matrix")),
    ("identity", "n", "The identity matrix with n rows.", Form::Arrays(arrays::identity, "one constant count")),
    ("cholesky", "M", "The lower Cholesky factor. It reads the lower triangle of M.",
        Form::Arrays(arrays::cholesky, "one square matrix")),
    ("poly", "x, c", "c[0] + c[1] x + c[2] x² + ..., at each x.",
        Form::Arrays(arrays::poly, "values and a vector of coefficients")),
    ("interp", "x, xs, ys", "Straight lines through the points (xs, ys), at each x. Beyond the ends it keeps their values.",
        Form::Arrays(arrays::interp, "values and two vectors")),
    ("integrate", "formula, x, lo, hi", "The integral of a formula in a new name `x`, element by element. A limit may be `inf` or `-inf`.",
        Form::Special(Special::Integrate)),
    ("root", "formula, x, lo, hi", "The `x` between `lo` and `hi` at which a formula is 0, element by element. NaN unless it changes sign.",
        Form::Special(Special::Root)),
    ("ode", "f, start, t0, times", "The solution of z′ = f(t, z) with z(t0) = start: an element or a row for each of `times`.",
        Form::Special(Special::Ode)),
    ("covariance", "kernel, x", "The matrix of each kernel(x[i], x[j]).", Form::Special(Special::Covariance)),
    ("logpdf", "x, distribution", "The log density or mass of each element, as in `logpdf(y, normal(m, 1))`.",
        Form::Special(Special::Density)),
    ("logcdf", "x, distribution", "The logarithm of the mass up to and including x.",
        Form::Special(Special::Tail(0))),
    ("logccdf", "x, distribution", "The logarithm of the mass above x.", Form::Special(Special::Tail(1))),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.0)
}

/// Which special function has this name, and its arguments.
pub fn special(name: &str) -> Option<(Special, &'static str)> {
    FUNCTIONS.iter().find_map(|function| match *function {
        (own, arguments, _, Form::Special(special)) if own == name => Some((special, arguments)),
        _ => None,
    })
}

/// Whether a function makes one number of a whole array.
pub fn takes_whole(name: &str) -> bool {
    FUNCTIONS.iter().any(|function| function.0 == name && matches!(function.3, Form::Whole(_) | Form::WholeOrPair(..)))
}

fn mean(values: Expr) -> Expr {
    values.sum() / values.len() as f64
}

/// The cosine of the angle that has this sine.
fn other_side(x: Expr) -> Expr {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

/// Calls one of [`names`] that is not [`special`].
pub fn call<'g>(name: &str, arguments: &[Array<'g>]) -> Result<Array<'g>, String> {
    let Some(&(.., form)) = FUNCTIONS.iter().find(|function| function.0 == name) else {
        return Err(format!("unknown function `{name}`"));
    };
    let takes = |what: &str| Err(format!("`{name}` takes {what}"));
    match (form, arguments) {
        (Form::Each(function), [x]) => Ok(x.map(function)),
        (Form::Pair(function) | Form::WholeOrPair(_, function), [a, b]) => {
            Array::zip(&[a, b], |x| function(x[0], x[1]))
        }
        (Form::Whole(function) | Form::WholeOrPair(function, _), [v]) => Ok(v.reduce(function)),
        (Form::Arrays(function, what), _) => function(arguments).unwrap_or_else(|| takes(what)),
        (Form::Each(_) | Form::Whole(_), _) => takes("one argument"),
        (Form::Pair(_), _) => takes("two arguments"),
        (Form::WholeOrPair(..), _) => takes("one vector or two values"),
        (Form::Special(_), _) => unreachable!("the compiler expands these"),
    }
}
