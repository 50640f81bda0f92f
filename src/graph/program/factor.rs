//! The Cholesky factorisation and its gradient for a matrix in each lane. Both work in square tiles that stay
//! in registers; src/graph/factor.rs has them in plain form.

use crate::graph::factor::packed;
use crate::simd::{Lanes, Real, Reals};
use fearless_simd::{Simd, prelude::*};

const TILE: usize = 4;

/// One group's vectors in a workspace with `groups` to a row.
pub(super) struct Matrices<'a, R: Real, S: Simd> {
    pub lanes: Lanes<R, S>,
    pub vectors: &'a mut [Reals<R, S>],
    pub groups: usize,
    pub size: usize,
}

impl<R: Real, S: Simd> Matrices<'_, R, S> {
    #[inline(always)]
    fn get(&self, row: usize) -> Reals<R, S> {
        self.vectors[row * self.groups]
    }

    /// A tile's rows or columns. One that overhangs the matrix repeats the last.
    #[inline(always)]
    fn span(&self, first: usize) -> [usize; TILE] {
        std::array::from_fn(|k| (first + k).min(self.size - 1))
    }

    /// Adds the outer product of the rows at `left` and those at `right`.
    #[inline(always)]
    fn add_outer(&self, sums: &mut [[Reals<R, S>; TILE]; TILE], left: [usize; TILE], right: [usize; TILE]) {
        let right = [self.get(right[0]), self.get(right[1]), self.get(right[2]), self.get(right[3])];
        for a in 0..TILE {
            let left = self.get(left[a]);
            for b in 0..TILE {
                sums[a][b] = left.mul_add(right[b], sums[a][b]);
            }
        }
    }

    #[inline(never)]
    pub fn cholesky(self, matrix: usize, lower: usize) {
        self.lanes.simd.vectorize(
            #[inline(always)]
            move || {
                for top in (0..self.size).step_by(TILE) {
                    let rows = self.span(top).map(|i| lower + packed(i, 0));
                    for left in (0..=top).step_by(TILE) {
                        let columns = self.span(left).map(|j| lower + packed(j, 0));
                        let mut running = [[self.lanes.number(0.0); TILE]; TILE];
                        for k in 0..left {
                            self.add_outer(&mut running, rows.map(|row| row + k), columns.map(|column| column + k));
                        }
                        let sums = running;
                        for j in left..self.size.min(left + TILE) {
                            let (column, first) = (columns[j - left], top.max(j));
                            let mut inverse = self.lanes.number(1.0) / self.get(column + j);
                            for i in first..self.size.min(top + TILE) {
                                let row = rows[i - top];
                                let mut rest = self.get(matrix + packed(i, j)) - sums[i - top][j - left];
                                for k in left..j {
                                    rest -= self.get(row + k) * self.get(column + k);
                                }
                                if i == j {
                                    inverse = self.lanes.number(1.0) / rest.sqrt();
                                }
                                self.vectors[(row + j) * self.groups] = rest * inverse;
                            }
                        }
                    }
                }
            },
        );
    }

    #[inline(never)]
    pub fn cholesky_slope(self, lower: usize, slope: usize, found: usize) {
        self.lanes.simd.vectorize(
            #[inline(always)]
            move || {
                let mirrored = |i: usize, k: usize| found + packed(i.max(k), i.min(k));
                for left in (0..self.size).step_by(TILE).rev() {
                    let (columns, right) = (self.span(left), self.size.min(left + TILE));
                    for top in (left..self.size).step_by(TILE).rev() {
                        let (rows, bottom) = (self.span(top), self.size.min(top + TILE));
                        let mut running = [[self.lanes.number(0.0); TILE]; TILE];
                        for k in right..self.size {
                            let start = lower + packed(k, 0);
                            self.add_outer(&mut running, rows.map(|i| mirrored(i, k)), columns.map(|j| start + j));
                        }
                        let sums = running;
                        for j in (left..right).rev() {
                            let inverse = self.lanes.number(1.0) / self.get(lower + packed(j, j));
                            for i in (top.max(j)..bottom).rev() {
                                let mut rest = self.get(slope + packed(i, j)) - sums[i - top][j - left];
                                for k in j + 1..right {
                                    rest -= self.get(mirrored(i, k)) * self.get(lower + packed(k, j));
                                }
                                self.vectors[(found + packed(i, j)) * self.groups] = rest * inverse;
                            }
                        }
                    }
                }
            },
        );
    }
}
