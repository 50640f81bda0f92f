//! The Cholesky factorisation and its gradient, in plain f64. A symmetric or triangular matrix is packed:
//! its lower triangle, row after row.

use super::{Expr, Op};

/// The place of an entry of a packed matrix.
#[inline(always)]
pub fn packed(row: usize, column: usize) -> usize {
    row * (row + 1) / 2 + column
}

/// The row and the column of each entry of a packed matrix.
pub fn triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|row| (0..=row).map(move |column| (row, column)))
}

/// The rows of a packed matrix with this many entries.
pub fn side(len: usize) -> usize {
    (2 * len).isqrt()
}

impl Expr<'_> {
    /// The lower factor of a packed matrix. It has NaN from where the matrix stops being positive definite.
    pub fn cholesky(self) -> Self {
        if self.len() == 1 { self.sqrt() } else { self.builder.add(Op::Cholesky(self.id), self.len()) }
    }

    /// The lower triangle of a square matrix.
    pub fn pack(self) -> Self {
        let size = self.len().isqrt();
        self.pick(&triangle(size).map(|(row, column)| row * size + column).collect::<Vec<_>>())
    }

    /// A packed matrix as a square one, with zeros above the diagonal.
    pub fn unpack(self) -> Self {
        let size = side(self.len());
        let place = |i: usize| if i % size <= i / size { packed(i / size, i % size) } else { self.len() };
        self.builder.concat(&[self, self.builder.number(0.0)]).pick(&(0..size * size).map(place).collect::<Vec<_>>())
    }

    /// The first `count` entries on a packed matrix's diagonal.
    pub fn diagonal(self, count: usize) -> Self {
        self.pick(&(0..count).map(|i| packed(i, i)).collect::<Vec<_>>())
    }
}

pub(super) fn cholesky(matrix: &[f64]) -> Vec<f64> {
    let mut lower: Vec<f64> = Vec::with_capacity(matrix.len());
    for (i, j) in triangle(side(matrix.len())) {
        let rest = matrix[packed(i, j)] - (0..j).map(|k| lower[packed(i, k)] * lower[packed(j, k)]).sum::<f64>();
        lower.push(if i == j { rest.sqrt() } else { rest / lower[packed(j, j)] });
    }
    lower
}

/// Runs the factorisation backward; see [`Op::CholeskySlope`].
pub(super) fn cholesky_slope(lower: &[f64], slope: &[f64]) -> Vec<f64> {
    let (size, mut found) = (side(lower.len()), vec![0.0; lower.len()]);
    for j in (0..size).rev() {
        for i in (j..size).rev() {
            let later: f64 = (j + 1..size).map(|k| found[packed(i.max(k), i.min(k))] * lower[packed(k, j)]).sum();
            found[packed(i, j)] = (slope[packed(i, j)] - later) / lower[packed(j, j)];
        }
    }
    found
}
