//! Whether a run would end sooner on a GPU than on the CPU, start-up included.
//!
//! It judges by the run's size and the threads alone. Timings would let one seed give different draws from run to run.

use super::gpu::choose_team;
use crate::Model;

/// Operations in a second, for one CPU thread with SIMD and for one GPU lane.
const THREAD_RATE: f64 = 1e10;
const LANE_RATE: f64 = 1e8;
/// The lanes that even a laptop's GPU keeps at that rate.
const LANES: f64 = 16384.0;
/// Seconds to open a GPU and compile a kernel.
const START_UP: f64 = 1.0;

/// The size of a run, before it starts.
#[derive(Clone, Copy)]
pub struct Load {
    /// Those that move at once on the CPU, and on a GPU, whose default is greater.
    pub chains: [usize; 2],
    /// Of each chain.
    pub evaluations: f64,
}

impl Load {
    pub fn is_quicker_on_a_gpu(self, model: &Model, threads: usize) -> bool {
        let Self { chains: [on_cpu, on_gpu], evaluations } = self;
        let (work, size) = (evaluations * model.turn_work() as f64, model.graph.work(&model.device_outputs()));
        let team = choose_team(model.dimension, on_gpu, size, false) as f64;
        let cpu_seconds = work * on_cpu as f64 / (THREAD_RATE * threads.min(on_cpu) as f64);
        START_UP + work / LANE_RATE * team.recip().max(on_gpu as f64 / LANES) < cpu_seconds
    }
}

#[cfg(test)]
mod tests {
    use super::{Load, Model};

    #[test]
    fn only_long_runs_of_many_chains_take_a_gpu() {
        let model = Model::load("line").unwrap();
        let takes = |chains, evaluations| Load { chains: [chains; 2], evaluations }.is_quicker_on_a_gpu(&model, 8);
        assert!(takes(65_536, 1e5));
        assert!(!takes(65_536, 100.0) && !takes(4, 1e9));
    }
}
