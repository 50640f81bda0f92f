//! The host's side of shaders/machine/nuts.wgsl.

use super::{Common, Dynamics, Stage};
use crate::backend::machine::generated;

generated!(nuts);

/// The twin of `MAX_DEPTH` in the shader.
pub(in crate::sampler) const MAX_DEPTH: u32 = 10;
/// Until the metric has begun to settle, deep trees are wasted.
const EARLY_DEPTH: (f64, u32) = (0.2, 6);

pub(in crate::sampler) struct Nuts {
    pub max_depth: u32,
}

impl Dynamics for Nuts {
    type Machine = nuts::Generated;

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
        nuts::Settings { seed_low, seed_high, dimension, rank, slowdowns_start, step_size, max_depth }
    }
}

#[cfg(test)]
#[path = "nuts_tests.rs"]
mod tests;
