//! The Cholesky factorisation and its gradient for a matrix in each lane. Both work in square tiles that stay
//! in registers; src/graph/factor.rs has them in plain form.

use crate::graph::factor::packed;
use crate::simd::{Lanes, Real, Reals};
use fearless_simd::{Simd, prelude::*};

const TILE: usize = 4;

/// One group's matrices in a workspace.
pub(super) struct Matrices<'a, R: Real, S: Simd, const GROUPS: usize> {
    pub lanes: Lanes<R, S>,
    pub rows: &'a mut [[Reals<R, S>; GROUPS]],
    pub group: usize,
    pub size: usize,
}

impl<R: Real, S: Simd, const GROUPS: usize> Matrices<'_, R, S, GROUPS> {
    #[inline(always)]
    fn get(&self, row: usize) -> Reals<R, S> {
        self.rows[row][self.group % GROUPS]
    }

    /// A tile's rows or columns. One that overhangs the matrix repeats the last.
    #[inline(always)]
    fn span(&self, first: usize) -> [usize; TILE] {
        std::array::from_fn(|k| (first + k).min(self.size - 1))
    }

    #[inline(always)]
    fn get_all(&self, [a, b, c, d]: [usize; TILE]) -> [Reals<R, S>; TILE] {
        [self.get(a), self.get(b), self.get(c), self.get(d)]
    }

    /// The first `len` entries of the matrix rows that start at these places.
    #[inline(always)]
    fn starts(&self, [a, b, c, d]: [usize; TILE], len: usize) -> [&[[Reals<R, S>; GROUPS]]; TILE] {
        [&self.rows[a..][..len], &self.rows[b..][..len], &self.rows[c..][..len], &self.rows[d..][..len]]
    }

    #[inline(always)]
    fn add_outer(sums: &mut [[Reals<R, S>; TILE]; TILE], left: [Reals<R, S>; TILE], right: [Reals<R, S>; TILE]) {
        for a in 0..TILE {
            for b in 0..TILE {
                sums[a][b] = left[a].mul_add(right[b], sums[a][b]);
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
                        // Slices of one length leave the inner loop no bounds to check.
                        let ([a, b, c, d], [e, f, g, h]) = (self.starts(rows, left), self.starts(columns, left));
                        let group = self.group % GROUPS;
                        for k in 0..left {
                            let ours = [a[k][group], b[k][group], c[k][group], d[k][group]];
                            Self::add_outer(&mut running, ours, [e[k][group], f[k][group], g[k][group], h[k][group]]);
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
                                self.rows[row + j][self.group] = rest * inverse;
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
                            let (ours, theirs) = (rows.map(|i| mirrored(i, k)), columns.map(|j| start + j));
                            Self::add_outer(&mut running, self.get_all(ours), self.get_all(theirs));
                        }
                        let sums = running;
                        for j in (left..right).rev() {
                            let inverse = self.lanes.number(1.0) / self.get(lower + packed(j, j));
                            for i in (top.max(j)..bottom).rev() {
                                let mut rest = self.get(slope + packed(i, j)) - sums[i - top][j - left];
                                for k in j + 1..right {
                                    rest -= self.get(mirrored(i, k)) * self.get(lower + packed(k, j));
                                }
                                self.rows[found + packed(i, j)][self.group] = rest * inverse;
                            }
                        }
                    }
                }
            },
        );
    }
}
