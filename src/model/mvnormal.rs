//! The multivariate normal distribution, by way of its covariance's Cholesky factor.

use crate::graph::Expr;
use crate::graph::factor::{packed, side, triangle};
use crate::graph::special::LN_SQRT_2PI;
use crate::numeric::invert_lower;
use nalgebra::DMatrix;
use std::sync::{Arc, Mutex, PoisonError};

/// On the diagonal of the rows that a matrix is extended by. It keeps the whole positive definite.
const CORNER: f64 = 1e30;

pub fn check_symmetry(covariance: &[f64], size: usize) -> Result<(), String> {
    let entry = |i: usize, j: usize| covariance[i * size + j];
    // The tolerance admits a matrix that was saved in single precision.
    let differs =
        |&(i, j): &(usize, usize)| (entry(i, j) - entry(j, i)).abs() > 1e-6 * (entry(i, i) * entry(j, j)).abs().sqrt();
    let found = triangle(size).find(differs);
    found.map_or(Ok(()), |(i, j)| Err(format!("is not symmetric: [{i}, {j}] and [{j}, {i}] differ")))
}

/// The lower Cholesky factor of a row-major covariance, or what is wrong with the matrix.
pub fn factor(covariance: &[f64], size: usize) -> Result<DMatrix<f64>, String> {
    check_symmetry(covariance, size)?;
    factor_lower(DMatrix::from_row_slice(size, size, covariance))
}

/// Reads only the lower triangle.
fn factor_lower(matrix: DMatrix<f64>) -> Result<DMatrix<f64>, String> {
    let lower = matrix.cholesky().map(|cholesky| cholesky.unpack());
    lower.filter(|lower| lower.iter().all(|x| x.is_finite())).ok_or_else(|| "is not positive definite".into())
}

/// A packed matrix as a lower triangular one.
pub fn unpack(entries: &[f64]) -> DMatrix<f64> {
    let size = side(entries.len());
    DMatrix::from_fn(size, size, |i, j| if j <= i { entries[packed(i, j)] } else { 0.0 })
}

/// A constant covariance and its factor, both packed, and the factor's inverse.
#[derive(Clone)]
struct Factored {
    covariance: Arc<[f64]>,
    lower: Arc<[f64]>,
    whitening: Arc<[f64]>,
}

/// The constant covariances that a model has factored, so that its other forms need not.
#[derive(Clone, Default)]
pub struct Factors(Arc<Mutex<Vec<Factored>>>);

impl Factors {
    fn of(&self, covariance: Arc<[f64]>) -> Result<Factored, String> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = known().iter().find(|factored| factored.covariance == covariance) {
            return Ok(found.clone());
        }
        let lower = factor_lower(unpack(&covariance))?;
        let factored = Factored {
            covariance,
            whitening: invert_lower(&lower).transpose().as_slice().into(),
            lower: triangle(lower.nrows()).map(|entry| lower[entry]).collect(),
        };
        known().push(factored.clone());
        Ok(factored)
    }
}

/// A covariance. Its methods take one vector, or several in a row.
#[derive(Clone, Copy)]
pub struct Covariance<'g> {
    pub size: usize,
    matrix: Expr<'g>,
    /// Packed, as `matrix` is.
    pub lower: Expr<'g>,
    /// The factor's inverse, if it is a constant.
    whitening: Option<Expr<'g>>,
}

impl<'g> Covariance<'g> {
    /// From a packed matrix. A constant one is factored here, in f64.
    pub fn new(matrix: Expr<'g>, factors: &Factors) -> Result<Self, String> {
        let (size, builder) = (side(matrix.len()), matrix.builder);
        let Some(values) = matrix.values() else {
            return Ok(Self { size, matrix, lower: matrix.cholesky(), whitening: None });
        };
        let Factored { lower, whitening, .. } = factors.of(values)?;
        Ok(Self { size, matrix, lower: builder.constant(lower), whitening: Some(builder.constant(whitening)) })
    }

    pub fn variances(self) -> Expr<'g> {
        self.matrix.diagonal(self.size)
    }

    /// The logarithm of the factor's determinant.
    pub fn log_volume(self) -> Expr<'g> {
        self.lower.diagonal(self.size).log().sum()
    }

    /// A square matrix times each vector.
    fn apply(self, matrix: Expr<'g>, vectors: Expr<'g>) -> Expr<'g> {
        match (self.size, vectors.len() / self.size.max(1)) {
            (size, 1) => matrix.product(vectors, [size, size, 1]),
            (size, rows) => vectors.product(matrix.transpose(size, size), [rows, size, size]),
        }
    }

    /// The deviations that have these standard scores.
    pub fn colour(self, scores: Expr<'g>) -> Expr<'g> {
        self.apply(self.lower.unpack(), scores)
    }

    /// The standard scores of deviations from the mean, and [`Self::log_volume`].
    pub fn whiten(self, deviations: Expr<'g>) -> (Expr<'g>, Expr<'g>) {
        if let Some(whitening) = self.whitening {
            return (self.apply(whitening, deviations), self.log_volume());
        }
        let size = self.size;
        if deviations.len() <= size * size {
            return self.solve(deviations);
        }
        let identity: Vec<f64> = (0..size * size).map(|i| f64::from(i / size == i % size)).collect();
        let (inverse, log_volume) = self.solve(deviations.builder.constant(identity));
        (deviations.product(inverse, [deviations.len() / size, size, size]), log_volume)
    }

    /// A vector that is written below a matrix comes out of its factorisation solved for.
    fn solve(self, vectors: Expr<'g>) -> (Expr<'g>, Expr<'g>) {
        let (size, builder) = (self.size, vectors.builder);
        let (rows, mut parts) = (vectors.len() / size, vec![self.matrix]);
        for row in 0..rows {
            let corner: Vec<f64> = (0..=row).map(|k| if k == row { CORNER } else { 0.0 }).collect();
            parts.extend([vectors.slice(row * size, 1, size), builder.constant(corner)]);
        }
        let lower = builder.concat(&parts).cholesky();
        let solved: Vec<usize> = (0..rows * size).map(|i| packed(size + i / size, i % size)).collect();
        (lower.pick(&solved), lower.diagonal(size).log().sum())
    }

    /// The log density of each vector of deviations, and their total. NaN unless the matrix is positive definite.
    pub fn log_density(self, deviations: Expr<'g>) -> [Expr<'g>; 2] {
        let (scores, log_volume) = self.whiten(deviations);
        let constant = log_volume + self.size as f64 * LN_SQRT_2PI;
        let rows = deviations.len() / self.size.max(1);
        [scores.square().row_sums(self.size) * -0.5 - constant, scores.square().sum() * -0.5 - constant * rows as f64]
    }
}
