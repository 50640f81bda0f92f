//! Folds the data out of a long sum of squares that is linear in a few values, as a regression's is.
//!
//! If the array is X·θ + y, and [X y] = Q·R, then R·[θ 1] has the same length as a vector, and only one more
//! element than θ. Unlike the sums XᵀX, the factor R loses no digits to large means.

use super::{Binary, Expr, Index, Op, broadcast};
use indexmap::IndexSet;
use nalgebra::DMatrix;
use rayon::prelude::*;
use std::sync::Arc;

/// The nodes that are looked at, which bounds the time spent on an array that is not linear after all.
const MAX_NODES: usize = 2048;
/// Factoring may take as long as this many evaluations would have, and at most this many operations.
const MAX_EVALUATIONS: usize = 2000;
const MAX_OPERATIONS: f64 = 1e10;
/// Rows that are factored at a time, in the cache, and by one task. Neither depends on the threads.
const BLOCK: usize = 512;
const TASK: usize = 64 * BLOCK;

/// A constant for each row.
#[derive(Clone)]
struct Weights {
    common: f64,
    each: Arc<[f64]>,
}

impl Weights {
    fn at(&self, row: usize) -> f64 {
        self.common * broadcast(&self.each, row)
    }

    fn times(&self, other: Arc<[f64]>) -> Self {
        match (self.each.len(), other.len()) {
            (_, 1) => Self { common: self.common * other[0], each: self.each.clone() },
            (1, _) => Self { common: self.at(0), each: other },
            _ => Self { common: self.common, each: self.each.iter().zip(&*other).map(|(a, b)| a * b).collect() },
        }
    }
}

/// How each row reads a term's values.
enum Reading {
    /// Their product with its row of this matrix.
    Matrix(Arc<[f64]>),
    /// The one at its place in this list, or at the only place.
    Places(Vec<usize>),
}

struct Term {
    /// The columns of X that it adds to.
    first: usize,
    width: usize,
    reading: Reading,
    weights: Weights,
}

/// An array as X·θ + y.
struct Design<'g> {
    /// The parts of θ.
    values: Vec<Expr<'g>>,
    terms: Vec<Term>,
    y: Vec<f64>,
}

impl<'g> Design<'g> {
    fn of(array: Expr<'g>) -> Option<Self> {
        let (builder, rows) = (array.builder, array.len());
        let (expr, one) = (|id| builder.expr(id), builder.number(1.0));
        let (mut design, mut constants) = (Self { values: vec![], terms: vec![], y: vec![] }, Vec::new());
        // Each node counts times its weights, and times a scalar that may vary.
        let mut pending = vec![(array, Weights { common: 1.0, each: [1.0].into() }, one)];
        for _ in 0..MAX_NODES {
            let Some((node, weights, factor)) = pending.pop() else {
                design.y = (0..rows).map(|row| constants.iter().map(|own: &Weights| own.at(row)).sum()).collect();
                return Some(design);
            };
            match node.op() {
                Op::Constant if node.number() == Some(0.0) => {}
                Op::Constant if factor.id == one.id => constants.push(weights.times(node.values()?)),
                Op::Constant => design.add(factor, Reading::Places(vec![0]), weights.times(node.values()?)),
                Op::Affine { of, scale, shift } => {
                    pending.push((expr(of), weights.times(expr(scale).values()?), factor));
                    pending.push((expr(shift), weights, factor));
                }
                _ if node.len() == 1 => design.add(node * factor, Reading::Places(vec![0]), weights),
                Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) => {
                    let sign = if op == Binary::Add { 1.0 } else { -1.0 };
                    pending.extend([(expr(b), weights.times([sign].into()), factor), (expr(a), weights, factor)]);
                }
                Op::Binary(Binary::Multiply, ..) => {
                    let (array, scalar) = scaled(node)?;
                    pending.push((array, weights, factor * scalar));
                }
                Op::Product { left, right, columns: 1, .. } => {
                    let matrix = expr(left).values()?;
                    design.add(expr(right) * factor, Reading::Matrix(matrix), weights);
                }
                Op::Gather { from, index: Index::Strided { start, stride: 0 } } => {
                    pending.push((expr(from).slice(start, 1, 1), weights, factor));
                }
                Op::Gather { from, index: Index::Table(table) } => {
                    // An element that no row reads must stay out, since it may be NaN.
                    let mut read = IndexSet::new();
                    let places = expr(table).indices().into_iter().map(|index| read.insert_full(index).0).collect();
                    design.add(expr(from).pick(&Vec::from_iter(read)) * factor, Reading::Places(places), weights);
                }
                _ => return None,
            }
        }
        None
    }

    fn add(&mut self, values: Expr<'g>, reading: Reading, weights: Weights) {
        let first = self.values.iter().take_while(|own| own.id != values.id).map(|own| own.len()).sum();
        if first == self.width() {
            self.values.push(values);
        }
        self.terms.push(Term { first, width: values.len(), reading, weights });
    }

    fn width(&self) -> usize {
        self.values.iter().map(|own| own.len()).sum()
    }

    fn is_worth_folding(&self) -> bool {
        let each = |term: &Term| if let Reading::Matrix(_) = term.reading { term.width } else { 1 };
        let (rows, row_work, width) = (self.y.len(), 2 + self.terms.iter().map(each).sum::<usize>(), self.width());
        rows >= 4 * width
            && width.pow(2) <= row_work * MAX_EVALUATIONS.min(rows / 2)
            && rows as f64 * width.pow(2) as f64 <= MAX_OPERATIONS
    }
}

/// The factor R of [X y]. It is not finite if f64's range is too small to find it.
fn triangle(terms: &[Term], y: &[f64], width: usize) -> DMatrix<f64> {
    let stacked = |upper: DMatrix<f64>, lower: DMatrix<f64>| {
        let mut both = lower.insert_rows(0, upper.nrows(), 0.0);
        both.rows_mut(0, upper.nrows()).copy_from(&upper);
        both.qr().unpack_r()
    };
    let block = |first_row: usize| {
        let mut block = DMatrix::zeros(BLOCK.min(y.len() - first_row), width + 1);
        for (i, row) in (first_row..first_row + block.nrows()).enumerate() {
            block[(i, width)] = y[row];
            for Term { first, width, reading, weights } in terms {
                match reading {
                    Reading::Places(places) => block[(i, first + broadcast(places, row))] += weights.at(row),
                    Reading::Matrix(matrix) => {
                        (0..*width).for_each(|k| block[(i, first + k)] += weights.at(row) * matrix[row * width + k])
                    }
                }
            }
        }
        // Factoring squares the entries, and would take a column this small for 0.
        if block.column_iter().any(|column| column.amax() > 0.0 && column.amax() < 1e-140) {
            block.fill(f64::NAN);
        }
        block
    };
    let none = || DMatrix::zeros(0, width + 1);
    let task = |first: usize| (first..y.len().min(first + TASK)).step_by(BLOCK).map(block).fold(none(), stacked);
    let parts: Vec<_> = (0..y.len()).into_par_iter().step_by(TASK).map(task).collect();
    parts.into_iter().reduce(stacked).unwrap_or_else(none)
}

/// The two factors, if the node is an array times a scalar.
fn scaled(node: Expr) -> Option<(Expr, Expr)> {
    let Op::Binary(Binary::Multiply, a, b) = node.op() else { return None };
    let [a, b] = [a, b].map(|id| node.builder.expr(id));
    [(a, b), (b, a)].into_iter().find(|(_, scalar)| scalar.len() == 1)
}

/// The sum of the squares of `array`, if that can be had without a pass over it.
pub(super) fn folded(array: Expr) -> Option<Expr> {
    let builder = array.builder;
    let (array, scale) = scaled(array).unwrap_or((array, builder.number(1.0)));
    let design = Design::of(array).filter(Design::is_worth_folding)?;
    let width = design.width();
    let triangle = Some(triangle(&design.terms, &design.y, width))
        .filter(|triangle| width > 0 && triangle.iter().all(|entry| entry.is_finite()))?;
    let matrix = builder.constant(triangle.view((0, 0), (width, width)).transpose().as_slice());
    let shift = builder.constant(&triangle.column(width).as_slice()[..width]);
    let short = matrix.product(builder.concat(&design.values), [width, width, 1]) + shift;
    Some((short * scale).square().sum() + (scale * triangle[(width, width)]).square())
}
