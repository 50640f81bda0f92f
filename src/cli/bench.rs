//! The `bench` command.

use super::arguments::{BenchArguments, apply};
use super::text::tell;
use crate::{Bench, Device, Error, Model, Precision, Result};
use indicatif::ProgressBar;

pub fn run(arguments: &BenchArguments, model: &Model) -> Result<(String, Option<Error>)> {
    let BenchArguments { common, chains, live, plot, .. } = arguments;
    let mut bench = Bench::new(model).sampler(arguments.sampler);
    apply!(bench: arguments.draws, arguments.limit, common.seed);
    if !chains.is_empty() {
        bench = bench.chains(chains.clone());
    }
    if !live.is_empty() {
        bench = bench.live(live.clone());
    }
    // Listing the devices would load the driver before the opening is timed.
    let open_gpu = || match &common.device[..] {
        "auto" if common.precision == Precision::F64 => Ok(Device::cpu()),
        "auto" => match Device::gpu() {
            Ok(gpu) if !gpu.info().software => gpu.precision(common.precision),
            Err(error) if !error.is_bad_input() => Err(error),
            _ => Ok(Device::cpu()),
        },
        name => Device::named(name)?.precision(common.precision),
    };
    let (cpu, spinner) = (Device::cpu().precision(common.precision)?, ProgressBar::new_spinner());
    let results = bench.run(&cpu, open_gpu, |case| spinner.set_message(format!("timing {case}")));
    spinner.finish_and_clear();
    let results = results?;
    let unwritten = plot.as_ref().and_then(|path| {
        std::fs::write(path, results.html()).err().map(|source| Error::Write { path: path.clone(), source })
    });
    if plot.is_none() && !common.json {
        tell("note", "`--plot bench.html` also draws these times");
    }
    Ok((if common.json { results.to_json() + "\n" } else { results.text() }, unwritten))
}
