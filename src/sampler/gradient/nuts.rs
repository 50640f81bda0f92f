//! The host's side of shaders/machine/nuts.wgsl.

use super::{Common, Dynamics, Stage};
use crate::backend::machine::generated;
use crate::summary::GradientDetails;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

generated!(nuts);

/// The twin of `MAX_DEPTH` in the shader.
pub(in crate::sampler) const MAX_DEPTH: u32 = 10;
/// Until the metric has begun to settle, deep trees are wasted.
const EARLY_DEPTH: (f64, u32) = (0.2, 6);

#[derive(Serialize, Deserialize)]
pub(in crate::sampler) struct Nuts {
    max_depth: u32,
    /// A free angle never turns back, so with one a tree ends after a whole orbit of the widest direction.
    longest_time: Option<f64>,
    is_cut_short: bool,
}

impl Nuts {
    pub fn new(max_depth: u32, has_angle: bool) -> Self {
        Self { max_depth, longest_time: has_angle.then_some(TAU), is_cut_short: false }
    }
}

impl Dynamics for Nuts {
    type Machine = nuts::Generated;
    const ADAPTS_ITS_LENGTH: bool = true;

    fn name(&self) -> &'static str {
        "nuts"
    }

    /// Within a batch no chain waits for another's tree.
    fn batch(&self, stage: Stage) -> usize {
        (stage.made / 48).clamp(1, 8)
    }

    fn tune(&mut self, common: Common, stage: Stage, _: &mut Vec<f64>) -> nuts::Settings {
        let Common { seed_low, seed_high, dimension, rank, slowdowns_start, step_size } = common;
        let max_depth = if stage.progress < EARLY_DEPTH.0 { self.max_depth.min(EARLY_DEPTH.1) } else { self.max_depth };
        let enough = self.longest_time.map_or(u32::MAX, |time| (time / step_size).log2().ceil().max(2.0) as u32);
        self.is_cut_short = enough <= max_depth;
        nuts::Settings {
            seed_low,
            seed_high,
            dimension,
            rank,
            slowdowns_start,
            step_size,
            max_depth: max_depth.min(enough),
        }
    }

    fn rescale(&mut self, widest: f64) {
        self.longest_time = self.longest_time.map(|_| TAU * widest);
    }

    fn describe(&self, details: &mut GradientDetails) {
        if self.is_cut_short {
            details.saturated_trees = 0;
        }
    }
}

#[cfg(test)]
#[path = "nuts_tests.rs"]
mod tests;
