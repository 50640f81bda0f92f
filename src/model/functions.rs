//! The table of built-in functions.

use super::array::Array;
use crate::graph::{Expr, special};

type Unary = for<'g> fn(Expr<'g>) -> Expr<'g>;
type Binary = for<'g> fn(Expr<'g>, Expr<'g>) -> Expr<'g>;

#[derive(Clone, Copy)]
enum Form {
    /// Of one argument, element by element.
    Each(Unary),
    /// Of two arguments, element by element.
    Pair(Binary),
    /// Of all the elements of one argument.
    Whole(Unary),
    WholeOrPair(Unary, Binary),
    Cumsum,
    Len,
    Columns,
}

const FUNCTIONS: &[(&str, Form)] = &[
    ("exp", Form::Each(|x| x.exp())),
    ("log", Form::Each(|x| x.log())),
    ("log10", Form::Each(special::log10)),
    ("log1p", Form::Each(|x| x.log1p())),
    ("expm1", Form::Each(|x| x.expm1())),
    ("sqrt", Form::Each(|x| x.sqrt())),
    ("abs", Form::Each(|x| x.abs())),
    ("floor", Form::Each(|x| x.floor())),
    ("sin", Form::Each(|x| x.sin())),
    ("cos", Form::Each(|x| x.cos())),
    ("tan", Form::Each(|x| x.sin() / x.cos())),
    ("tanh", Form::Each(special::tanh)),
    ("erf", Form::Each(|x| x.erf())),
    ("log_ndtr", Form::Each(special::log_ndtr)),
    ("lgamma", Form::Each(|x| x.lgamma())),
    ("sigmoid", Form::Each(special::sigmoid)),
    ("softplus", Form::Each(|x| x.softplus())),
    ("atan2", Form::Pair(|y, x| y.atan2(x))),
    ("hypot", Form::Pair(special::hypot)),
    ("logaddexp", Form::Pair(special::logaddexp)),
    ("sum", Form::Whole(|v| v.sum())),
    ("mean", Form::Whole(mean)),
    ("sd", Form::Whole(|v| mean((v - mean(v)).square()).sqrt())),
    ("logsumexp", Form::Whole(special::logsumexp)),
    ("min", Form::WholeOrPair(|v| -(-v).largest(), |a, b| a.min(b))),
    ("max", Form::WholeOrPair(|v| v.largest(), |a, b| a.max(b))),
    ("cumsum", Form::Cumsum),
    ("len", Form::Len),
    ("columns", Form::Columns),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.0)
}

fn mean(values: Expr) -> Expr {
    values.sum() / values.len() as f64
}

/// Calls one of [`names`].
pub fn call<'g>(name: &str, arguments: &[Array<'g>]) -> Result<Array<'g>, String> {
    let Some(&(_, form)) = FUNCTIONS.iter().find(|function| function.0 == name) else {
        return Err(format!("unknown function `{name}`"));
    };
    let is_vector = |array: &Array| array.shape.len() == 1;
    match (form, arguments) {
        (Form::Each(function), [x]) => Ok(x.map(function)),
        (Form::Pair(function) | Form::WholeOrPair(_, function), [a, b]) => {
            Array::zip(&[a, b], |x| function(x[0], x[1]))
        }
        (Form::Whole(function) | Form::WholeOrPair(function, _), [v]) => Ok(v.reduce(function)),
        (Form::Cumsum, [v]) if is_vector(v) => Ok(v.map(special::cumsum)),
        (Form::Len, [v]) if !v.shape.is_empty() => Ok(Array::scalar(v.expr.builder.number(v.shape[0] as f64))),
        (Form::Columns, _) if arguments.iter().any(is_vector) => {
            let rows = arguments.iter().filter(|array| is_vector(array)).map(|array| array.shape[0]).max().unwrap_or(0);
            let filled = |array: &Array<'g>| match array.shape[..] {
                [] => Array::new(array.expr.repeat_to(rows), &[rows], array.random),
                _ => array.clone(),
            };
            let stacked = Array::stack(arguments[0].expr.builder, &arguments.iter().map(filled).collect::<Vec<_>>())?;
            Ok(Array::new(stacked.expr.transpose(arguments.len(), rows), &[rows, arguments.len()], stacked.random))
        }
        _ => {
            let takes = match form {
                Form::Each(_) | Form::Whole(_) => "one argument",
                Form::Pair(_) => "two arguments",
                Form::WholeOrPair(..) => "one vector or two values",
                Form::Cumsum => "one vector",
                Form::Len => "one vector or matrix",
                Form::Columns => "vectors of one length, and scalars",
            };
            Err(format!("`{name}` takes {takes}"))
        }
    }
}
