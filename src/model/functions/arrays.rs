//! Functions that make or reshape whole arrays. Each gives None for arguments that do not fit it.

use crate::graph::{Expr, special};
use crate::model::array::{Array, check_size};

pub type Made<'g> = Option<Result<Array<'g>, String>>;

fn is_vector(array: &Array) -> bool {
    array.shape.len() == 1
}

fn from_all<'g>(arguments: &[Array<'g>], expr: Expr<'g>, shape: &[usize]) -> Array<'g> {
    Array::new(expr, shape, arguments.iter().any(|argument| argument.random))
}

pub fn len<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [array] = arguments else { return None };
    Some(Ok(Array::scalar(array.expr.builder.number(*array.shape.first()? as f64))))
}

pub fn cumsum<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [vector] = arguments else { return None };
    is_vector(vector).then(|| Ok(vector.map(special::cumsum)))
}

pub fn columns<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let model = arguments.iter().filter(|array| is_vector(array)).max_by_key(|array| array.shape[0])?;
    let filled = |array: &Array<'g>| match array.shape[..] {
        [] => Array::new(array.expr.repeat_to(model.shape[0]), &model.shape, array.random),
        _ => array.clone(),
    };
    if let Err(fault) = check_size(arguments.len() as f64 * model.shape[0] as f64) {
        return Some(Err(fault));
    }
    let stacked = Array::stack(model.expr.builder, &arguments.iter().map(filled).collect::<Vec<_>>());
    Some(stacked.map(|stacked| Array {
        has_rows: arguments.iter().any(|own| own.has_rows),
        ..stacked.transposed().truth(false)
    }))
}

pub fn concat<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let builder = arguments.first().filter(|_| arguments.iter().all(|part| part.shape.len() < 2))?.expr.builder;
    let (parts, len) = (arguments.iter().map(|part| part.expr), arguments.iter().map(|part| part.expr.len()).sum());
    Some(check_size(len as f64).map(|()| from_all(arguments, builder.concat(&parts.collect::<Vec<_>>()), &[len])))
}

pub fn transpose<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [matrix] = arguments else { return None };
    (matrix.shape.len() == 2).then(|| Ok(matrix.transposed()))
}

pub fn outer<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [a, b] = arguments else { return None };
    let column = |vector: &Array<'g>| Array { shape: vec![vector.expr.len(), 1], ..vector.clone() };
    (is_vector(a) && is_vector(b)).then(|| column(a).product(&column(b).transposed()))
}

pub fn diag<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [array] = arguments else { return None };
    match array.shape[..] {
        [size] => Some(check_size((size as f64).powi(2)).map(|()| {
            let places: Vec<usize> =
                (0..size * size).map(|i| if i / size == i % size { i / size } else { size }).collect();
            let entries = array.expr.builder.concat(&[array.expr, array.expr.builder.number(0.0)]);
            from_all(arguments, entries.pick(&places), &[size, size])
        })),
        [rows, size] if rows == size => Some(Ok(from_all(arguments, array.expr.slice(0, size + 1, size), &[size]))),
        _ => None,
    }
}

pub fn identity<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [size] = arguments else { return None };
    let count = size.expr.number().filter(|count| size.shape.is_empty() && *count >= 0.0 && count.fract() == 0.0)?;
    match check_size(count * count) {
        Ok(()) => {
            diag(&[Array::new(size.expr.builder.number(1.0).repeat_to(count as usize), &[count as usize], false)])
        }
        Err(fault) => Some(Err(fault)),
    }
}

pub fn cholesky<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [matrix] = arguments else { return None };
    let [rows, columns] = matrix.shape[..] else { return None };
    let lower = (rows == columns).then(|| matrix.expr.pack().cholesky())?;
    let fails = lower.diagonal(rows).values().is_some_and(|pivots| !pivots.iter().all(|&pivot| pivot > 0.0));
    Some(if fails { Err("the matrix is not positive definite".into()) } else { Ok(matrix.map(|_| lower.unpack())) })
}

/// The logarithms of [`softmax`], for a vector or a matrix that has columns.
pub fn log_softmax<'g>(array: &Array<'g>) -> Expr<'g> {
    let [_, width] = array.shape[..] else { return array.expr - special::logsumexp(array.expr) };
    let largest = (0..width).map(|k| array.column(k).expr).fold(array.expr.builder.number(special::LOWEST), Expr::max);
    let lowered = array.expr - largest.held().stretch(width);
    lowered - lowered.exp().row_sums(width).log().stretch(width)
}

pub fn softmax<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [array] = arguments else { return None };
    (*array.shape.last()? > 0).then(|| Ok(array.map(|_| log_softmax(array).exp())))
}

pub fn poly<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [x, coefficients] = arguments else { return None };
    let [count] = coefficients.shape[..] else { return None };
    let coefficient = |k| coefficients.expr.slice(k, 1, 1);
    let horner = (0..count).rev().map(coefficient).reduce(|rest, own| rest * x.expr + own);
    let value = horner.unwrap_or(x.expr.builder.number(0.0)).repeat_to(x.expr.len());
    Some(Ok(Array { random: x.random || coefficients.random, ..x.map(|_| value) }))
}

pub fn interp<'g>(arguments: &[Array<'g>]) -> Made<'g> {
    let [x, knots, heights] = arguments else { return None };
    Some(super::interpolate::interp(x, knots, heights))
}
