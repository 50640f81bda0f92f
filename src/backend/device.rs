//! Where a run happens, and in which precision.

use super::Load;
use super::gpu::Gpu;
use crate::error::ensure;
use crate::{Error, Model, Result};
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

/// The floating-point type that samplers and densities use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Precision {
    /// f64 on the CPU. On a GPU f32, moving to f64 on the CPU if that proves too coarse.
    #[default]
    Auto,
    /// f32. A run for which it is too coarse is not trusted.
    F32,
    /// f64, on the CPU only.
    F64,
}

/// Which backend a device belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// SIMD code on all cores.
    Cpu,
    /// A wgpu adapter.
    Gpu,
}

/// A description of a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its backend.
    pub kind: DeviceKind,
    /// Its name, with the graphics API or the instruction set.
    pub name: String,
    /// Whether it is a driver that imitates a GPU on the CPU.
    pub software: bool,
}

/// An open device. Clones share it, and it serves any number of runs.
///
/// The CPU's threads are those of the current rayon pool.
#[derive(Clone)]
pub struct Device {
    pub(super) gpu: Option<Arc<Gpu>>,
    pub(super) team: Option<usize>,
    precision: Precision,
    /// If each run chooses: the best real GPU, once one has asked for it.
    spare: Option<Arc<OnceLock<Option<Arc<Gpu>>>>>,
    /// Why an automatic device became the CPU.
    pub(crate) remark: Option<&'static str>,
}

impl std::fmt::Debug for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.info().fmt(formatter)
    }
}

impl Device {
    /// The CPU. It needs no driver.
    pub fn cpu() -> Self {
        Self { gpu: None, team: None, precision: Precision::Auto, spare: None, remark: None }
    }

    /// For each run, the CPU or the best real GPU: whichever is likely to end it sooner, start-up included.
    /// It never takes a software driver, and opens no GPU until a run needs one.
    pub fn auto() -> Result<Self> {
        Ok(Self { spare: Some(Arc::default()), ..Self::cpu() })
    }

    /// The best GPU, or a software driver if there is nothing better.
    pub fn gpu() -> Result<Self> {
        Self::gpu_at(0)
    }

    /// The GPU at this place in [`Self::list`].
    pub fn gpu_at(index: usize) -> Result<Self> {
        let adapters = Gpu::adapters();
        let missing = || {
            let wanted =
                if adapters.is_empty() { "no GPU was found".into() } else { format!("there is no GPU number {index}") };
            Error::Input(format!("{wanted}; {}", available()))
        };
        Ok(Self { gpu: Some(Arc::new(Gpu::open(adapters.get(index).ok_or_else(missing)?)?)), ..Self::cpu() })
    }

    /// `auto`, `cpu`, `gpu`, or a place in [`Self::list`].
    pub fn named(name: &str) -> Result<Self> {
        match (name, name.parse()) {
            ("auto", _) => Self::auto(),
            ("cpu", _) => Ok(Self::cpu()),
            ("gpu", _) => Self::gpu(),
            (_, Ok(index)) => Self::gpu_at(index),
            _ => Err(Error::Input(format!(
                "the device must be auto, cpu, gpu or a GPU's number, not {name:?}; {}",
                available()
            ))),
        }
    }

    /// The device that an earlier run was on.
    pub(crate) fn reopen(info: &DeviceInfo) -> Result<Self> {
        if info.kind == DeviceKind::Cpu {
            return Ok(Self::cpu());
        }
        let missing = || {
            Error::Input(format!(
                "the run was on {}, which is not here; choose another with `--device`; {}",
                info.name,
                available()
            ))
        };
        Self::gpu_at(Self::list().iter().position(|own| own == info).ok_or_else(missing)?)
    }

    /// The GPUs, best first, and then the CPU.
    pub fn list() -> Vec<DeviceInfo> {
        Gpu::adapters().iter().map(Gpu::describe).chain([Self::cpu().info()]).collect()
    }

    /// Chooses the precision. For f64 an automatic device becomes the CPU, and a chosen GPU is refused.
    pub fn precision(mut self, precision: Precision) -> Result<Self> {
        if precision == Precision::F64 {
            ensure!(self.gpu.is_none(), "GPUs compute in f32 only, and f64 needs the CPU; {}", available());
            self.spare = None;
        }
        Ok(Self { precision, ..self })
    }

    /// Fixes how many GPU lanes share a chain: 1, 32, 64, 128 or 256. Otherwise each run chooses.
    pub fn team(self, lanes: usize) -> Result<Self> {
        ensure!([1, 32, 64, 128, 256].contains(&lanes), "a team has 1, 32, 64, 128 or 256 lanes, not {lanes}");
        Ok(Self { team: Some(lanes), ..self })
    }

    /// What this device is. An automatic one is the CPU until a run has chosen.
    pub fn info(&self) -> DeviceInfo {
        match &self.gpu {
            Some(gpu) => gpu.info.clone(),
            None => {
                let level = format!("{:?}", fearless_simd::Level::new());
                let instructions = level.split('(').next().unwrap_or_default();
                DeviceInfo {
                    kind: DeviceKind::Cpu,
                    name: format!("CPU ({instructions}, {} threads)", rayon::current_num_threads()),
                    software: false,
                }
            }
        }
    }

    pub(crate) fn is_real_gpu(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| !gpu.info.software)
    }

    pub(crate) fn is_single(&self) -> bool {
        self.gpu.is_some() || self.precision == Precision::F32
    }

    pub(crate) fn chosen_precision(&self) -> Precision {
        self.precision
    }

    pub(crate) fn may_change_precision(&self) -> bool {
        self.precision == Precision::Auto
    }

    /// The device that a run takes. Only an automatic one asks for its `load`.
    pub(crate) fn for_run(&self, model: &Model, load: impl FnOnce() -> Result<Load>) -> Result<Self> {
        let chosen = Self { spare: None, ..self.clone() };
        if model.black_box().is_some() {
            ensure!(
                self.gpu.is_none() && self.precision != Precision::F32,
                "a model whose likelihood is a function runs on the CPU in f64, though the function itself may use a GPU; leave out the device and the precision"
            );
            return Ok(chosen);
        }
        let Some(spare) = &self.spare else { return Ok(chosen) };
        if !load()?.is_quicker_on_a_gpu(model, rayon::current_num_threads()) {
            return Ok(Self {
                remark: Some("no GPU would gain on a run of this size, so it runs on the CPU"),
                ..chosen
            });
        }
        let gpu = spare.get_or_init(|| {
            let mut real = Gpu::adapters().into_iter().filter(|adapter| !Gpu::describe(adapter).software);
            real.find_map(|adapter| Gpu::open(&adapter).ok()).map(Arc::new)
        });
        Ok(Self {
            gpu: gpu.clone(),
            remark: gpu.is_none().then_some("no GPU was found, so this runs on the CPU"),
            ..chosen
        })
    }
}

fn available() -> String {
    let name = |(index, info): (usize, DeviceInfo)| match info.kind {
        DeviceKind::Gpu => format!("{index} ({})", info.name),
        DeviceKind::Cpu => "cpu".into(),
    };
    format!("the devices are: {}", Device::list().into_iter().enumerate().map(name).collect::<Vec<_>>().join(", "))
}
