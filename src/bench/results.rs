//! What a bench found, as JSON, a table and a page.

use crate::DeviceInfo;
use crate::render::{aligned, printable, rounded};
use crate::report::page;
use indexmap::IndexSet;
use serde::Serialize;

/// The times of one model on this machine. It serialises to the output of `manychain bench --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchResults {
    /// The version of manychain.
    pub version: String,
    /// The model's path or built-in name.
    pub model: String,
    /// The seed of every run.
    pub seed: u64,
    /// The CPU.
    pub cpu: DeviceInfo,
    /// `f32` or `f64`. A GPU computes in f32.
    pub cpu_precision: String,
    /// The GPU, if one was timed.
    pub gpu: Option<DeviceInfo>,
    /// The seconds of sampling after which a run was stopped.
    pub limit: f64,
    /// One for chains, and one for live points.
    pub series: Vec<BenchSeries>,
}

/// One kind of run, at rising sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchSeries {
    /// What the sizes count: `chains` or `live points`.
    pub unit: String,
    /// What each run does.
    pub work: String,
    /// One for each size.
    pub cases: Vec<BenchCase>,
    /// The least size at which the GPU is faster, as it is at every greater one that both devices ran.
    pub crossover: Option<usize>,
}

/// One size on both devices.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchCase {
    /// Chains or live points.
    pub size: usize,
    /// The CPU's time, if it ran.
    pub cpu: Option<Timing>,
    /// The GPU's time, if it ran.
    pub gpu: Option<Timing>,
    /// The CPU's time over the GPU's.
    pub speedup: Option<f64>,
    /// Why a device did not run.
    pub notes: Vec<String>,
}

/// One run's wall-clock time, without its diagnostics.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// Start-up and sampling.
    pub seconds: f64,
    /// The seconds spent on opening the device, compiling for it and making the first points.
    pub startup: f64,
    /// Evaluations of the density, over the time after the start-up.
    pub evaluations_per_second: f64,
    /// Whether the run was stopped at the limit, so that `seconds` is an estimate for the whole.
    pub estimated: bool,
}

impl BenchCase {
    pub(super) fn new(size: usize, cpu: Option<Timing>, gpu: Option<Timing>, notes: Vec<String>) -> Self {
        Self { size, cpu, gpu, speedup: cpu.zip(gpu).map(|(cpu, gpu)| cpu.seconds / gpu.seconds), notes }
    }
}

impl BenchSeries {
    pub(super) fn new(unit: &str, work: String, cases: Vec<BenchCase>) -> Self {
        let compared = cases.iter().rev().filter(|case| case.speedup.is_some());
        let crossover = compared.take_while(|case| case.speedup > Some(1.0)).last().map(|case| case.size);
        Self { unit: unit.into(), work, cases, crossover }
    }

    fn rows(&self, has_gpu: bool) -> Vec<Vec<String>> {
        let figure = |value: f64| rounded(Some(value), value);
        let cells = |timing: Option<Timing>| match timing {
            Some(Timing { seconds, startup, evaluations_per_second: rate, estimated }) => [
                format!("{}{}", if estimated { "~" } else { "" }, figure(seconds)),
                figure(startup),
                format!("{rate:.1e}"),
            ],
            None => ["-"; 3].map(String::from),
        };
        let row = |case: &BenchCase| {
            let mark = if self.crossover == Some(case.size) { "<- crossover" } else { "" };
            let end = [case.speedup.map_or("-".into(), figure), mark.into()];
            [&[case.size.to_string()][..], &cells(case.cpu), &cells(case.gpu), &end].concat()
        };
        let heading =
            [&self.unit, "CPU s", "start-up", "evaluations/s", "GPU s", "start-up", "evaluations/s", "speed-up", ""];
        let all = [heading.map(String::from).to_vec()].into_iter().chain(self.cases.iter().map(row));
        all.map(|cells| cells[..if has_gpu { cells.len() } else { 4 }].to_vec()).collect()
    }

    /// The conclusion, and why any sizes are missing.
    fn findings(&self) -> Vec<String> {
        let mut compared = self.cases.iter().filter(|case| case.speedup.is_some());
        let conclusion = compared.next_back().map(|last| match self.crossover {
            Some(size) => format!("the GPU is faster from {size} {} on", self.unit),
            None => format!("the CPU is faster at {} {}, the most that both ran", last.size, self.unit),
        });
        let notes: IndexSet<&String> = self.cases.iter().flat_map(|case| &case.notes).collect();
        conclusion.into_iter().chain(notes.into_iter().map(|note| format!("not timed: {note}"))).collect()
    }
}

impl BenchResults {
    fn setting(&self) -> Vec<String> {
        let gpu = match &self.gpu {
            None => "no GPU is in use, so only the CPU was timed".into(),
            Some(gpu) if gpu.software => {
                format!("the GPU is a software driver, {}, so its times say nothing of a real one", gpu.name)
            }
            Some(gpu) => format!("GPU ({}) in f32", gpu.name),
        };
        let times = format!(
            "times include the start-up; ~ marks an estimate, from a run that was stopped after {} s",
            self.limit
        );
        vec![format!("{} in {}", self.cpu.name, self.cpu_precision), gpu, times]
    }

    /// The results as one JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is text")
    }

    /// The results as tables for a terminal.
    pub fn text(&self) -> String {
        let lines = |all: Vec<String>| all.into_iter().map(|line| line + "\n").collect::<String>();
        let part = |series: &BenchSeries| {
            format!("\n{}:\n{}{}", series.work, aligned(series.rows(self.gpu.is_some()), 0), lines(series.findings()))
        };
        let parts: String = self.series.iter().map(part).collect();
        printable(&format!("{}, seed {}\n{}{parts}", self.model, self.seed, lines(self.setting())))
    }

    /// The results as one self-contained page, with plots.
    pub fn html(&self) -> String {
        let tables: Vec<_> = self.series.iter().map(|series| series.rows(self.gpu.is_some())).collect();
        let findings: Vec<_> = self.series.iter().map(BenchSeries::findings).collect();
        let data =
            serde_json::json!({ "results": self, "setting": self.setting(), "tables": tables, "findings": findings });
        page::html(&data, &[include_str!("bench.js")])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crossover_is_where_the_gpu_takes_the_lead_for_good() {
        let timing = |seconds| Timing { seconds, startup: 0.1, evaluations_per_second: 1.0, estimated: false };
        let series = |gpu: [Option<f64>; 5]| {
            let case = |(step, gpu): (usize, Option<f64>)| {
                BenchCase::new(16 << step, Some(timing(1.0)), gpu.map(timing), vec![])
            };
            BenchSeries::new("chains", String::new(), gpu.into_iter().enumerate().map(case).collect())
        };
        let wins = series([Some(0.9), Some(2.0), Some(0.5), None, Some(0.25)]);
        assert_eq!((wins.crossover, wins.cases[4].speedup), (Some(64), Some(4.0)));
        assert_eq!(wins.findings(), ["the GPU is faster from 64 chains on"]);
        assert_eq!(wins.rows(true)[3][7..], ["2.0", "<- crossover"]);
        let loses = series([Some(0.5), Some(0.5), Some(0.5), Some(2.0), None]);
        assert_eq!(loses.findings(), ["the CPU is faster at 128 chains, the most that both ran"]);
        assert!(loses.crossover.is_none() && series([None; 5]).findings().is_empty());
    }
}
