//! Simplexes and correlation matrices, which have fewer coordinates than elements.
//!
//! Each coordinate is the logit of the share that one element takes of what the earlier ones left. Under the
//! Dirichlet and the LKJ distributions these shares are independent and beta distributed (Lewandowski, Kurowicka
//! and Joe 2009), and the coordinates have no bounds.

use crate::graph::factor::{packed, triangle};
use crate::graph::{Expr, special};
use std::f64::consts::LN_2;

/// One row with more elements is summed by a loop rather than by a matrix.
const LONG_ROW: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sticks {
    Simplexes { rows: usize, size: usize },
    Correlations { size: usize },
}

/// For each of a row's elements, the sum of those before it.
fn sums_before(values: Expr, width: usize) -> Expr {
    let (builder, rows) = (values.builder, values.len() / width);
    if rows == 1 && width > LONG_ROW {
        return builder.concat(&[builder.number(0.0), special::cumsum(values.slice(0, 1, width - 1))]);
    }
    let earlier: Vec<f64> = (0..width * width).map(|i| f64::from(i / width < i % width)).collect();
    values.product(builder.constant(earlier), [rows, width, width])
}

fn reversed(values: Expr) -> Expr {
    values.pick(&(0..values.len()).rev().collect::<Vec<_>>())
}

fn sums_after(values: Expr, width: usize) -> Expr {
    reversed(sums_before(reversed(values), width))
}

impl Sticks {
    pub fn coordinates(self) -> usize {
        match self {
            Self::Simplexes { rows, size } => rows * (size - 1),
            Self::Correlations { size } => size * (size - 1) / 2,
        }
    }

    /// The element that each coordinate settles.
    pub fn elements(self) -> Vec<usize> {
        match self {
            Self::Simplexes { rows, size } => (0..rows * size).filter(|i| i % size < size - 1).collect(),
            Self::Correlations { size } => triangle(size - 1).map(|(i, j)| (i + 1) * size + j).collect(),
        }
    }

    /// Whether an element is the same in every draw.
    pub fn is_pinned(self, element: usize) -> bool {
        matches!(self, Self::Correlations { size } if element / size == element % size)
    }

    /// Puts each coordinate's value at its element, and `other` at the rest.
    fn spread(self, values: Expr, other: f64) -> Expr {
        let (Self::Simplexes { rows, size } | Self::Correlations { size: rows @ size }) = self;
        let mut places = vec![values.len(); rows * size];
        self.elements().into_iter().enumerate().for_each(|(coordinate, element)| places[element] = coordinate);
        values.builder.concat(&[values, values.builder.number(other)]).pick(&places)
    }

    /// For each coordinate of a correlation matrix, half the number of columns that can follow its own.
    fn spare(self, like: Expr, size: usize) -> Expr {
        like.builder.constant(self.elements().iter().map(|at| (size - 2 - at % size) as f64 / 2.0).collect::<Vec<_>>())
    }

    /// The arguments of each share's beta distribution, from `alpha` for every element or from `eta`.
    pub fn shapes(self, argument: Expr) -> [Expr; 2] {
        match self {
            Self::Simplexes { rows, size } => {
                let alpha = argument.repeat_to(rows * size);
                [alpha, sums_after(alpha, size)].map(|shape| shape.pick(&self.elements()))
            }
            Self::Correlations { size } => [argument + self.spare(argument, size); 2],
        }
    }

    /// The coordinates' log density.
    pub fn log_density<'g>(u: Expr<'g>, [a, b]: [Expr<'g>; 2]) -> Expr<'g> {
        let normaliser = a.above(0.0).and(b.above(0.0)).select(special::log_beta(a, b), f64::NAN);
        -(a * (-u).softplus() + b * u.softplus() + normaliser).sum()
    }

    /// The elements, and the logarithm of the Jacobian determinant of those that the coordinates settle.
    pub fn place(self, u: Expr) -> (Expr, Expr) {
        let (log_share, log_rest) = (-(-u).softplus(), -u.softplus());
        match self {
            Self::Simplexes { size, .. } => {
                let logarithms = self.spread(log_share, 0.0) + sums_before(self.spread(log_rest, 0.0), size);
                (logarithms.exp(), logarithms.sum())
            }
            Self::Correlations { size } => {
                // A share is (1 + z) / 2 for a partial correlation z, which leaves 1 - z² of its row's variance.
                let log_left = log_share + log_rest + 2.0 * LN_2;
                let constant = |entry: fn(usize, usize) -> bool| {
                    u.builder
                        .constant((0..size * size).map(|i| f64::from(entry(i / size, i % size))).collect::<Vec<_>>())
                };
                let (identity, lengths) = (constant(|i, j| i == j), sums_before(self.spread(log_left, 0.0), size));
                let lower = (self.spread(special::tanh(u * 0.5), 0.0) + identity) * (lengths * 0.5).exp();
                let matrix = identity.select(1.0, lower.product(lower.transpose(size, size), [size; 3]));
                (matrix, ((self.spare(u, size) + 1.0) * log_left - LN_2).sum())
            }
        }
    }

    /// The coordinates of some elements.
    pub fn invert(self, values: Expr) -> Expr {
        match self {
            Self::Simplexes { size, .. } => {
                let values = values.max(f64::MIN_POSITIVE);
                values.pick(&self.elements()).log() - sums_after(values, size).pick(&self.elements()).log()
            }
            Self::Correlations { size } => {
                let lower = values.pack().cholesky();
                let own =
                    lower.pick(&self.elements().iter().map(|at| packed(at / size, at % size)).collect::<Vec<_>>());
                special::asinh(own / sums_after(lower.unpack().square(), size).pick(&self.elements()).sqrt()) * 2.0
            }
        }
    }
}
