//! The live and the dead points of a nested run, as the host holds them.

use crate::analysis::ranks;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Fewer rows than this are not worth sharing between threads.
const PARALLEL_ROWS: usize = 1 << 13;

/// Rows of coordinates, each with its log likelihood (as the device gave it) and its history.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Points {
    pub dimension: usize,
    pub coordinates: Vec<f64>,
    pub likelihoods: Vec<f64>,
    /// The contour that the point was drawn above: -inf for a prior draw.
    pub births: Vec<f64>,
    /// The prior draw that the point descends from.
    pub ancestors: Vec<u32>,
}

impl Points {
    pub fn len(&self) -> usize {
        self.likelihoods.len()
    }

    pub fn point(&self, row: u32) -> &[f64] {
        &self.coordinates[row as usize * self.dimension..][..self.dimension]
    }

    /// These rows' coordinates, end to end.
    pub fn gather(&self, rows: impl Iterator<Item = u32>) -> Vec<f64> {
        rows.flat_map(|row| self.point(row)).copied().collect()
    }

    pub fn likelihood(&self, row: u32) -> f64 {
        self.likelihoods[row as usize]
    }

    /// Overwrites a row's point and log likelihood with a device's record.
    pub fn set(&mut self, row: u32, record: &[f64]) {
        self.coordinates[row as usize * self.dimension..][..self.dimension].copy_from_slice(&record[..self.dimension]);
        self.likelihoods[row as usize] = record[self.dimension];
    }
}

/// Points in the order that they died, each with the number that were live just before.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Dead {
    pub points: Points,
    pub live_counts: Vec<u32>,
}

impl Dead {
    /// Takes in some of the live points, which die one by one in rising order of likelihood.
    pub fn bury(&mut self, live: &Points, rows: &[u32]) {
        let mut order = ranks::sort(&rows.iter().map(|&row| live.likelihood(row)).collect::<Vec<_>>());
        order.iter_mut().for_each(|(_, place)| *place = rows[*place as usize]);
        let (dead, rows) = (&mut self.points, || order.par_iter().with_min_len(PARALLEL_ROWS).map(|dying| dying.1));
        let start = dead.coordinates.len();
        dead.dimension = live.dimension;
        dead.coordinates.resize(start + order.len() * live.dimension, 0.0);
        dead.coordinates[start..]
            .par_chunks_mut(live.dimension)
            .zip(rows())
            .for_each(|(point, row)| point.copy_from_slice(live.point(row)));
        dead.likelihoods.extend(order.iter().map(|dying| dying.0));
        dead.births.par_extend(rows().map(|row| live.births[row as usize]));
        dead.ancestors.par_extend(rows().map(|row| live.ancestors[row as usize]));
        self.live_counts.extend((0..order.len()).map(|earlier| (live.len() - earlier) as u32));
    }
}
