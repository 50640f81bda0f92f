//! Checks manychain against published answers that are not kept in this repository.
//!
//! `cargo run --release --example reference -- FOLDER [cpu|gpu] [SEEDS] [NAME...]`
//!
//! docs/performance.md says what the folder holds.

use manychain::analysis::{Convergence, Estimate, Evidence, live_counts};
use manychain::{Device, Model, ModelBuilder, Nested};
use serde_json::Value;
use std::error::Error;
use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A software driver takes too long beyond this dimension, or with more live points.
const SOFTWARE_DIMENSION: usize = 20;
const SOFTWARE_LIVE: usize = 4096;

fn read_json(path: PathBuf) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(&path).map_err(|cause| format!("{}: {cause}", path.display()))?)?)
}

fn read_column(path: PathBuf, column: usize) -> Result<Vec<f64>> {
    csv::Reader::from_path(path)?.records().map(|record| Ok(record?[column].parse()?)).collect()
}

fn check_diagnostics(folder: &Path) -> Result<bool> {
    let expected = read_json(folder.join("expected.json"))?;
    let mut worst = 0.0f64;
    let mut compare = |expected: &Value, found: &[(&str, f64)]| {
        for (name, value) in found {
            worst = worst.max(
                expected[name].as_f64().map_or(f64::INFINITY, |truth| (value / truth - 1.0).abs().min(f64::INFINITY)),
            );
        }
    };
    for (file, expected) in expected["draws"].as_object().ok_or("expected.json has no draws")? {
        let found = Convergence::new(&read_column(folder.join(file), 2)?, 8, Some(4))?;
        let nested = found.nested.ok_or("no nested R-hat")?;
        compare(
            expected,
            &[("mean", found.mean), ("sd", found.sd), ("mcse_mean", found.mcse), ("rhat_rank", found.rhat)],
        );
        compare(expected, &[("ess_bulk", found.ess_bulk), ("ess_tail", found.ess_tail), ("ess_mean", found.ess_mean)]);
        compare(expected, &[("rhat_nested", nested.plain), ("rhat_nested_rank", nested.rank)]);
    }
    let (levels, births) =
        (read_column(folder.join("nested_run.csv"), 0)?, read_column(folder.join("nested_run.csv"), 1)?);
    let (live, expected) = (live_counts(&levels, &births), &expected["nested"]["nested_run.csv"]);
    let found = Evidence::new(&levels, &live, 0)?;
    compare(expected, &[("logZ", found.log_evidence.mean), ("D_KL", found.information), ("d_G", found.dimensionality)]);
    let sd_ratio = found.log_evidence.sd / expected["simulated"]["logZ"]["sd"].as_f64().unwrap_or(0.0);
    println!(
        "Diagnostics differ by at most {worst:.1e}, relatively. The simulated sd of ln Z is {sd_ratio:.2} of the reference's.\n"
    );
    Ok(worst < 1e-7 && (sd_ratio - 1.0).abs() < 0.1 && expected["nlive"] == serde_json::json!(live))
}

/// The model of a problem in evidence.json, and the depth that it needs.
fn problem(name: &str, data: &Path) -> Result<(Model, f64)> {
    let own = |file: &str| {
        ModelBuilder::open(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/models/{file}.model")))
    };
    let (family, dimension) = name.rsplit_once('_').unwrap_or((name, ""));
    let builder = match family {
        "credit" => own(name)?.data_file(data.join("german_credit.csv")),
        "radiata" => own(name)?.data_file(data.join("radiata.csv")),
        "excluded_90" => ModelBuilder::open("excluded")?,
        "eggbox" | "rosenbrock" => ModelBuilder::open(family)?,
        _ => ModelBuilder::open(family)?.set("D", &[dimension.parse()?]),
    };
    let model = builder.build()?;
    let depth = if family == "spike_slab" { 5.0 + 3.5 * model.dimension() as f64 } else { 0.0 };
    Ok((model, depth))
}

/// The table's cells for some estimates, and whether they are right. The truth has an error of its own.
fn judge(estimates: &[Estimate], truth: Estimate) -> (String, bool) {
    let count = estimates.len() as f64;
    let mean = |value: &dyn Fn(&Estimate) -> f64| estimates.iter().map(value).sum::<f64>() / count;
    let (bias, sd) = (mean(&|one| one.mean - truth.mean), mean(&|one| one.sd));
    let ratio = mean(&|one| ((one.mean - truth.mean) / one.sd.hypot(truth.sd)).powi(2)).sqrt();
    let is_wrong = bias.abs() > 3.5 * (sd / count.sqrt()).hypot(truth.sd) || ratio > 1.0 + 3.5 / (2.0 * count).sqrt();
    (if estimates.is_empty() { "| |".into() } else { format!("{bias:+.4} | {sd:.4} | {ratio:.2}") }, !is_wrong)
}

fn check_evidence(name: &str, truth: Estimate, data: &Path, device: &Device, seeds: u64) -> Result<bool> {
    let (model, depth) = problem(name, data)?;
    let mut settings = Nested::new(&model).depth(depth).refine(true);
    if device.info().software {
        if model.dimension() > SOFTWARE_DIMENSION {
            println!("| {name} | left to the CPU |");
            return Ok(true);
        }
        settings = settings.live(SOFTWARE_LIVE);
    }
    let runs = (0..seeds)
        .map(|seed| Ok(settings.clone().seed(seed).run(device)?.summary().clone()))
        .collect::<Result<Vec<_>>>()?;
    let (own, is_own_right) = judge(&runs.iter().filter_map(|run| run.log_evidence).collect::<Vec<_>>(), truth);
    let refined = runs.iter().filter_map(|run| run.refined_log_evidence);
    let refined: Vec<_> = refined.map(|refined| Estimate { mean: refined.mean, sd: refined.sd }).collect();
    let (answers, (refined, is_refined_right)) = (refined.len(), judge(&refined, truth));
    let seconds = runs.iter().map(|run| run.seconds.total).sum::<f64>() / seeds as f64;
    let is_right = runs.iter().all(|run| run.trusted) && is_own_right && is_refined_right;
    let verdict = if is_right { "" } else { " FAILED" };
    println!("| {name} | {:.3} | {own} | {seconds:.2} | {answers} | {refined} |{verdict}", truth.mean);
    Ok(is_right)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let folder = Path::new(arguments.first().ok_or("name the folder of reference data")?);
    let device = if arguments.get(1).is_some_and(|name| name == "gpu") { Device::gpu()? } else { Device::cpu() };
    let seeds = arguments.get(2).map_or(Ok(8), |seeds| seeds.parse())?;
    let only = arguments.get(3..).unwrap_or_default();

    let mut all_right = check_diagnostics(&folder.join("reference/diagnostics"))?;
    let listed = read_json(folder.join("reference/evidence.json"))?;
    let listed = listed
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, problem)| Some((name.as_str(), Estimate { mean: problem["logZ"].as_f64()?, sd: 0.0 })));
    println!(
        "| Problem | True ln Z | Mean error | Reported sd | rms error / sd | Seconds | Refined: runs | Mean error | Reported sd | rms error / sd |\n|---|---|---|---|---|---|---|---|---|---|"
    );
    for (name, truth) in listed
        .chain([("credit", Estimate { mean: -529.176, sd: 0.002 })])
        .filter(|(name, _)| only.is_empty() || only.iter().any(|wanted| wanted == name))
    {
        all_right &= check_evidence(name, truth, &folder.join("data"), &device, seeds)?;
    }
    if all_right { Ok(()) } else { Err("some checks failed".into()) }
}
