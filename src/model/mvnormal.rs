//! The multivariate normal density.

use crate::graph::Expr;
use crate::graph::special::LN_SQRT_2PI;
use nalgebra::DMatrix;

/// A covariance that depends on parameters is factored inside the density, by code that grows with its size.
const MAX_VARYING_SIZE: usize = 64;

pub fn check_symmetry(covariance: &[f64], size: usize) -> Result<(), String> {
    let entry = |i: usize, j: usize| covariance[i * size + j];
    // The tolerance admits a matrix that was saved in single precision.
    let differs =
        |&(i, j): &(usize, usize)| (entry(i, j) - entry(j, i)).abs() > 1e-6 * (entry(i, i) * entry(j, j)).abs().sqrt();
    let found = (0..size).flat_map(|i| (0..i).map(move |j| (i, j))).find(differs);
    found.map_or(Ok(()), |(i, j)| Err(format!("is not symmetric: [{i}, {j}] and [{j}, {i}] differ")))
}

/// The lower Cholesky factor of a row-major covariance, or what is wrong with the matrix.
pub fn factor(covariance: &[f64], size: usize) -> Result<DMatrix<f64>, String> {
    check_symmetry(covariance, size)?;
    let matrix = DMatrix::from_row_slice(size, size, covariance);
    let lower = matrix.cholesky().map(|cholesky| cholesky.unpack());
    lower.filter(|lower| lower.iter().all(|x| x.is_finite())).ok_or_else(|| "is not positive definite".into())
}

/// Solves for the deviation in terms of a Cholesky factor's columns.
pub fn whiten<'g>(deviation: Expr<'g>, lower: &DMatrix<f64>) -> Expr<'g> {
    let size = lower.nrows();
    let mut whitening = DMatrix::identity(size, size);
    lower.solve_lower_triangular_mut(&mut whitening);
    deviation.builder.constant(whitening.transpose().as_slice()).product(deviation, [size, size, 1])
}

/// The log density of a deviation from the mean.
pub fn log_density<'g>(deviation: Expr<'g>, covariance: Expr<'g>) -> Result<Expr<'g>, String> {
    let size = deviation.len();
    let unnormalised = match covariance.values() {
        Some(values) => {
            let lower = factor(&values, size).map_err(|fault| format!("the covariance {fault}"))?;
            whiten(deviation, &lower).square().sum() * -0.5 - lower.diagonal().map(f64::ln).sum()
        }
        None if size <= MAX_VARYING_SIZE => eliminate(deviation, covariance),
        None => {
            return Err(format!("a covariance that depends on parameters may have at most {MAX_VARYING_SIZE} rows"));
        }
    };
    Ok(unnormalised - size as f64 * LN_SQRT_2PI)
}

/// Conditions on one element after another. A matrix that is not positive definite gives NaN.
fn eliminate<'g>(mut deviation: Expr<'g>, mut covariance: Expr<'g>) -> Expr<'g> {
    let mut total = deviation.builder.number(0.0);
    for size in (1..=deviation.len()).rev() {
        let (first, variance, rest) = (deviation.slice(0, 1, 1), covariance.slice(0, 1, 1), size - 1);
        total = total - (first.square() / variance + variance.log()) * 0.5;
        let column = covariance.slice(size, size, rest);
        let slope = column / variance;
        deviation = deviation.slice(1, 1, rest) - slope * first;
        let corner: Vec<usize> = (0..rest * rest).map(|i| (i / rest + 1) * size + i % rest + 1).collect();
        covariance = covariance.pick(&corner) - slope.product(column, [rest, 1, rest]);
    }
    total
}
