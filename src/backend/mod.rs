//! Runs any machine on any model, on a GPU or on the CPU. Nothing here knows a sampler by name.

mod choice;
mod cpu;
mod device;
mod gpu;
pub mod machine;

pub use choice::Load;
pub use device::{Device, DeviceInfo, DeviceKind, Precision};

use crate::archive::Archive;
use crate::{Model, Result};
use machine::Machine;
use serde::{Deserialize, Serialize};

/// The row of the device's points where a chain starts, and the row that it leaves its last draw in.
/// Within one job, no chain may end in a row that another starts from.
pub type Route = [u32; 2];

/// Routes on which chain i stays in row i.
pub fn in_place(chains: usize) -> Vec<Route> {
    (0..chains as u32).map(|row| [row; 2]).collect()
}

/// Draws for many chains to make. Chain i follows `routes[i]`.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub routes: &'a [Route],
    /// The number of the first draw, which keys its random stream.
    pub first_draw: u32,
    pub draws: u32,
}

/// Sums over chains.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

/// What each backend does for [`Chains`].
trait Backend<M: Machine>: Send {
    fn set_points(&mut self, points: &[f64]) -> Result<()>;
    fn tune(&mut self, settings: M::Settings, table: &[f64], passes: usize) -> Result<()>;
    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally>;
}

/// Points that stay on a device, and a machine that moves them.
pub struct Chains<M: Machine> {
    backend: Box<dyn Backend<M>>,
    tuning: (M::Settings, Vec<f64>, usize),
    /// Whether the backend has that tuning.
    is_tuned: bool,
}

impl<M: Machine> Chains<M> {
    /// Compiles a model and a machine for a device. Jobs will have about `chains` chains.
    pub fn new(device: &Device, model: &Model, chains: usize) -> Result<Self> {
        let backend: Box<dyn Backend<M>> = match &device.gpu {
            Some(gpu) => Box::new(gpu::GpuChains::<M>::new(gpu.clone(), model, chains, device.team)?),
            None if device.is_single() => Box::new(cpu::CpuChains::<M, f32>::new(model, chains)?),
            None => Box::new(cpu::CpuChains::<M, f64>::new(model, chains)?),
        };
        Ok(Self { backend, tuning: Default::default(), is_tuned: false })
    }

    /// Replaces the points, which are rows of coordinates.
    pub fn set_points(&mut self, points: &[f64]) -> Result<()> {
        self.backend.set_points(points)
    }

    /// Takes effect at the next job. With these settings, a turn loops over a vector at most `passes` times.
    pub fn tune(&mut self, settings: M::Settings, table: &[f64], passes: usize) {
        (self.tuning.0, self.tuning.2, self.is_tuned) = (settings, passes, false);
        table.clone_into(&mut self.tuning.1);
    }

    /// Fills `records`, by chain and then by draw, with the coordinates, the log likelihood and the statistics.
    pub fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        if !self.is_tuned {
            self.backend.tune(self.tuning.0, &self.tuning.1, self.tuning.2)?;
            self.is_tuned = true;
        }
        self.backend.run(job, records)
    }

    /// The tuning alone. The host has the points already.
    pub fn exchange(&mut self, archive: &mut Archive) -> std::io::Result<()> {
        self.is_tuned = false;
        archive.item(&mut self.tuning)
    }
}
