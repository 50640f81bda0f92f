//! The draws that a run of chains holds in memory.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Memory holds at most this many numbers of the draws (128 MB), or [`FEWEST_KEPT`] draws of each chain.
const KEPT_VALUES: usize = 1 << 24;
const FEWEST_KEPT: usize = 4;

/// By column, then chain, then draw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub columns: Vec<Vec<f64>>,
    pub chains: usize,
    pub length: usize,
    pub thin: usize,
}

impl Kept {
    pub fn new(chains: usize, draws: usize, width: usize) -> Self {
        let thin = draws.div_ceil((KEPT_VALUES / (chains * width)).max(FEWEST_KEPT));
        let length = draws / thin;
        Self { columns: (0..width).map(|_| vec![0.0; chains * length]).collect(), chains, length, thin }
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Makes room for as many draws again, dropping every other one if memory is full.
    pub fn double(&mut self) {
        let is_full = 2 * self.chains * self.length * self.width() > KEPT_VALUES && self.length.is_multiple_of(2);
        let (stride, length) = if is_full { (2, self.length) } else { (1, 2 * self.length) };
        for column in &mut self.columns {
            let padded = |chain: &[f64]| {
                chain
                    .iter()
                    .copied()
                    .skip(stride - 1)
                    .step_by(stride)
                    .chain(std::iter::repeat(0.0))
                    .take(length)
                    .collect::<Vec<_>>()
            };
            *column = column.chunks(self.length).flat_map(padded).collect();
        }
        (self.length, self.thin) = (length, self.thin * stride);
    }

    /// Drops the room for draws beyond the first `made`.
    pub fn truncate(&mut self, made: usize) {
        let length = made / self.thin;
        for column in &mut self.columns {
            *column = column.chunks(self.length).flat_map(|chain| &chain[..length]).copied().collect();
        }
        self.length = length;
    }

    /// Takes rows by chain and then by draw.
    pub fn add(&mut self, rows: &[f64], first_draw: usize) {
        let (width, length, thin) = (self.columns.len(), self.length, self.thin);
        let chain_len = rows.len() / self.chains;
        self.columns.par_iter_mut().enumerate().for_each(|(k, column)| {
            for (kept, rows) in column.chunks_mut(length).zip(rows.chunks(chain_len)) {
                let chosen = rows.chunks(width).skip(thin - 1 - first_draw % thin).step_by(thin);
                kept[(first_draw / thin).min(length)..].iter_mut().zip(chosen).for_each(|(value, row)| *value = row[k]);
            }
        });
    }
}
