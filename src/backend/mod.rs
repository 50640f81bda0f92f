//! Runs any machine on any model, on a GPU or on the CPU. Nothing here knows a sampler by name.

mod cpu;
mod device;
mod gpu;
pub mod machine;

pub use device::{Device, DeviceInfo, DeviceKind, Precision};

use crate::{Model, Result};
use machine::Machine;

/// The row of the device's points where a chain starts, and the row that it leaves its last draw in.
/// Within one job, no chain may end in a row that another starts from.
pub type Route = [u32; 2];

/// Draws for many chains to make. Chain i follows `routes[i]`.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub routes: &'a [Route],
    /// The number of the first draw, which keys its random stream.
    pub first_draw: u32,
    pub draws: u32,
}

/// Sums over chains.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub evaluations: u64,
    /// Evaluations inside the prior at which the log likelihood was NaN or +inf, and one such point.
    pub nans: u64,
    pub nan_point: Option<Vec<f64>>,
    /// In the order of the machine's `COUNTS`.
    pub counts: Vec<u64>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.evaluations += other.evaluations;
        self.nans += other.nans;
        self.nan_point = self.nan_point.take().or(other.nan_point);
        self.counts.resize(self.counts.len().max(other.counts.len()), 0);
        self.counts.iter_mut().zip(other.counts).for_each(|(total, count)| *total += count);
    }
}

/// Points that stay on a device, and a machine that moves them.
pub trait Chains<M: Machine>: Send {
    /// Replaces the points, which are rows of coordinates.
    fn set_points(&mut self, points: &[f64]) -> Result<()>;

    /// Takes effect at the next job. With these settings, a turn loops over a vector at most `passes` times.
    fn tune(&mut self, settings: M::Settings, table: &[f64], passes: usize) -> Result<()>;

    /// Fills `records`, by chain and then by draw, with the coordinates, the log likelihood and the statistics.
    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally>;
}

/// Compiles a model and a machine for a device. Jobs will have about `chains` chains.
pub fn prepare<M: Machine>(device: &Device, model: &Model, chains: usize) -> Result<Box<dyn Chains<M>>> {
    Ok(match &device.gpu {
        Some(gpu) => Box::new(gpu::GpuChains::<M>::new(gpu.clone(), model, chains, device.team)?),
        None if device.is_single() => Box::new(cpu::CpuChains::<M, f32>::new(model, chains)),
        None => Box::new(cpu::CpuChains::<M, f64>::new(model, chains)),
    })
}
