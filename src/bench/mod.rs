//! The GPU against the CPU on this machine, across numbers of chains and of live points.

mod results;
mod sweep;

pub use results::{BenchCase, BenchResults, BenchSeries, Timing};

use crate::error::ensure;
use crate::{Device, DeviceKind, Error, Mcmc, Model, Nested, Result, Sampler, Settings, random};
use std::time::{Duration, Instant};
use sweep::{Side, Sweep};

/// The same runs of one model, timed on the CPU and on a GPU with their start-up.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bench<'a> {
    model: &'a Model,
    sampler: Sampler,
    chains: Option<Vec<usize>>,
    live: Option<Vec<usize>>,
    draws: usize,
    limit: Duration,
    seed: Option<u64>,
}

/// Some sizes in rising order, each once.
fn rising(mut sizes: Vec<usize>) -> Option<Vec<usize>> {
    sizes.sort_unstable();
    sizes.dedup();
    Some(sizes)
}

impl<'a> Bench<'a> {
    /// Of 16 to 65,536 chains and 256 to 262,144 live points. If only one list of sizes is given, only it is timed.
    pub fn new(model: &'a Model) -> Self {
        let limit = Duration::from_secs(1);
        Self { model, sampler: Sampler::Auto, chains: None, live: None, draws: 200, limit, seed: None }
    }

    /// The numbers of chains to time.
    pub fn chains(self, sizes: Vec<usize>) -> Self {
        Self { chains: rising(sizes), ..self }
    }

    /// The numbers of live points to time.
    pub fn live(self, sizes: Vec<usize>) -> Self {
        Self { live: rising(sizes), ..self }
    }

    /// How chains move.
    pub fn sampler(self, sampler: Sampler) -> Self {
        Self { sampler, ..self }
    }

    /// Each chain's draws, after as many of warm-up. The default is 200.
    pub fn draws(self, draws: usize) -> Self {
        Self { draws, ..self }
    }

    /// How long a run samples before it is stopped and its time is estimated. The default is a second.
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// The seed of every run.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The numbers of chains and of live points.
    fn sizes(&self) -> [Vec<usize>; 2] {
        if self.chains.is_some() || self.live.is_some() {
            return [&self.chains, &self.live].map(|sizes| sizes.clone().unwrap_or_default());
        }
        // With fewer live points a run is not trusted, so nobody would choose them.
        let fewest_live = (4 * self.model.dimension()).next_power_of_two().max(256);
        [(16, 7), (fewest_live, 6)].map(|(first, count)| (0..count).map(|step| first * 4usize.pow(step)).collect())
    }

    /// Times every case, and tells `before_each` what it is about to time.
    ///
    /// `open_gpu` is called for each case, so that each compiles its own kernels. If it gives the CPU, only `cpu` is
    /// timed. The time of its first call counts in every case, since only that call loads the driver.
    pub fn run(
        &self,
        cpu: &Device,
        open_gpu: impl Fn() -> Result<Device>,
        mut before_each: impl FnMut(&str),
    ) -> Result<BenchResults> {
        ensure!(self.sampler != Sampler::Pathfinder, "Pathfinder runs on the CPU alone; time another sampler");
        let (seed, started) = (self.seed.unwrap_or_else(random::fresh_seed), Instant::now());
        let (gpu, opening) = (open_gpu()?.info(), started.elapsed());
        let gpu = (gpu.kind == DeviceKind::Gpu).then_some(gpu);
        let open_cpu = || Ok(cpu.clone());
        let mut sides = vec![Side { name: "CPU", open: &open_cpu, opening: Duration::ZERO }];
        sides.extend(gpu.as_ref().map(|_| Side { name: "GPU", open: &open_gpu, opening }));

        let of_chains = |size| {
            let settings = Mcmc::new(self.model).sampler(self.sampler).chains(size).seed(seed);
            Settings::from(settings.warmup(self.draws).draws(self.draws))
        };
        let of_live = |size| Settings::from(Nested::new(self.model).live(size).seed(seed));
        let [chains, live] = self.sizes();
        let work = format!("{} draws after as many of warm-up, by the sampler `{}`", self.draws, self.sampler);
        let sweeps = [
            Sweep {
                unit: "chains",
                work,
                sizes: chains,
                settings: &of_chains,
                draws: Some(self.draws.saturating_mul(2)),
            },
            Sweep {
                unit: "live points",
                work: "a whole nested run".into(),
                sizes: live,
                settings: &of_live,
                draws: None,
            },
        ];
        let wanted = sweeps.into_iter().filter(|own| !own.sizes.is_empty());
        let series =
            wanted.map(|own| sweep::time(own, &sides, self.limit, &mut before_each)).collect::<Result<Vec<_>>>()?;
        let cases = || series.iter().flat_map(|series| &series.cases);
        if cases().all(|case| case.cpu.is_none() && case.gpu.is_none()) {
            return Err(Error::Input(
                cases().find_map(|case| case.notes.first().cloned()).unwrap_or("there are no sizes to time".into()),
            ));
        }
        Ok(BenchResults {
            version: env!("CARGO_PKG_VERSION").into(),
            model: self.model.name().into(),
            seed,
            cpu: cpu.info(),
            cpu_precision: if cpu.is_single() { "f32" } else { "f64" }.into(),
            gpu,
            limit: self.limit.as_secs_f64(),
            series,
        })
    }
}
