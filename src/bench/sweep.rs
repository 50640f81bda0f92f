//! Times one kind of run at each size on each device, in bounded time.

use super::{BenchCase, BenchSeries, Timing};
use crate::sampler::State;
use crate::{Device, Error, Result, Settings};
use std::time::{Duration, Instant};

/// A step cannot be stopped, so a size is left out if one would last this many limits, or this many seconds.
const LONGEST_STEP: [f64; 2] = [3.0, 1.0];

pub(super) struct Side<'a> {
    pub name: &'static str,
    pub open: &'a dyn Fn() -> Result<Device>,
    /// What a new process spends on opening the device.
    pub opening: Duration,
}

/// One kind of run.
pub(super) struct Sweep<'a> {
    pub unit: &'static str,
    pub work: String,
    pub sizes: Vec<usize>,
    pub settings: &'a dyn Fn(usize) -> Settings<'a>,
    /// Each chain's draws with its warm-up. None for nested sampling.
    pub draws: Option<usize>,
}

/// A run as far as it was taken. Times are in seconds.
struct Trial {
    size: usize,
    startup: f64,
    sampling: f64,
    /// One batch of a nested run, or one draw of every chain. Chains take fewer draws to a step as they grow.
    least_step: f64,
    evaluations: u64,
    /// The share of the run that was done: 1 if it ended, and otherwise a guess.
    fraction: f64,
    /// How far a nested run got, in -ln X.
    depth: Option<f64>,
}

fn trial(sweep: &Sweep, size: usize, side: &Side, limit: Duration) -> Result<Trial> {
    let (device, started) = ((side.open)()?, Instant::now());
    let mut state = (sweep.settings)(size).start(&device, None)?;
    let (startup, started) = (side.opening + started.elapsed(), Instant::now());
    // The step after the last draw makes the diagnostics, which are the same work for either device.
    let has_ended = |state: &State| match state {
        State::Nested(_) => state.is_at_depth(),
        State::Chains(_) => state.progress().fraction >= 1.0,
    };
    let (sampling, last_step) = loop {
        let step = Instant::now();
        state.step()?;
        if state.device().info().kind != device.info().kind {
            return Err(Error::Input("f32 is too coarse for this model, so the run moved to the CPU".into()));
        }
        if has_ended(&state) || started.elapsed() >= limit {
            break (started.elapsed(), step.elapsed());
        }
    };
    let ([startup, sampling, last_step], progress) =
        ([startup, sampling, last_step].map(|time| time.as_secs_f64()), state.progress());
    let fraction = if has_ended(&state) { 1.0 } else { progress.fraction.min(1f64.next_down()) };
    let depth = if let State::Nested(own) = &state { Some(-own.log_volume()) } else { None };
    let least_step = sweep.draws.map_or(last_step, |draws| sampling / (fraction * draws as f64).max(1.0));
    Ok(Trial { size, startup, sampling, least_step, evaluations: progress.evaluations, fraction, depth })
}

/// Whether the next size would hold up the bench, if what grew with the earlier ones goes on growing.
fn is_too_slow(earlier: &[&Trial], size: usize, limit: Duration) -> bool {
    let Some((first, last)) = earlier.first().zip(earlier.last()) else { return false };
    let growing = last.least_step + (last.startup - first.startup).max(0.0);
    growing * size as f64 / last.size as f64 > (LONGEST_STEP[0] * limit.as_secs_f64()).max(LONGEST_STEP[1])
}

impl Trial {
    /// A nested run's own guess changes as it descends, which would favour one device. So all share `whole_depth`.
    fn timing(&self, whole_depth: Option<f64>) -> Option<Timing> {
        let estimated = self.fraction < 1.0;
        let shared = self.depth.zip(whole_depth).filter(|_| estimated).map(|(own, whole)| (own / whole).min(1.0));
        let seconds = self.startup + self.sampling / shared.unwrap_or(self.fraction);
        let evaluations_per_second = self.evaluations as f64 / self.sampling;
        seconds.is_finite().then_some(Timing { seconds, startup: self.startup, evaluations_per_second, estimated })
    }
}

/// `sides` are the CPU, and perhaps a GPU. A case that cannot run gets a note, unless the device itself fails.
pub(super) fn time(
    sweep: Sweep,
    sides: &[Side],
    limit: Duration,
    before_each: &mut dyn FnMut(&str),
) -> Result<BenchSeries> {
    let Sweep { unit, sizes, .. } = &sweep;
    let mut columns: Vec<Vec<std::result::Result<Trial, String>>> = sides.iter().map(|_| vec![]).collect();
    for &size in sizes {
        for (side, column) in sides.iter().zip(&mut columns) {
            if is_too_slow(&column.iter().flatten().collect::<Vec<_>>(), size, limit) {
                column.push(Err(format!("one step on the {} would outlast the time limit", side.name)));
                continue;
            }
            before_each(&format!("{size} {unit} on the {}", side.name));
            column.push(match trial(&sweep, size, side, limit) {
                Err(error) if !error.is_bad_input() => return Err(error),
                outcome => outcome.map_err(|error| error.to_string()),
            });
        }
    }
    let furthest = columns.iter().flatten().flatten().max_by(|a, b| a.fraction.total_cmp(&b.fraction));
    let whole_depth = furthest.and_then(|trial| Some(trial.depth? / trial.fraction));
    let case = |(row, &size): (usize, &usize)| {
        let timing = |side: usize| columns.get(side)?[row].as_ref().ok()?.timing(whole_depth);
        let mut notes: Vec<String> = columns.iter().filter_map(|column| column[row].as_ref().err().cloned()).collect();
        notes.dedup();
        BenchCase::new(size, timing(0), timing(1), notes)
    };
    Ok(BenchSeries::new(unit, sweep.work.clone(), sizes.iter().enumerate().map(case).collect()))
}
