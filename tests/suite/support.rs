//! Devices and comparisons that the tests share.

use manychain::summary::Summary;
use manychain::{Device, Model};
use std::io::Write;

/// A GPU or a software driver. Without one, CI fails and other machines are told.
pub fn gpu() -> Option<Device> {
    // Tests that shared a device would wait for each other's dispatches.
    thread_local!(static GPU: Option<Device> = Device::gpu().ok());
    let gpu = GPU.with(Clone::clone);
    if gpu.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI needs a GPU adapter; install mesa-vulkan-drivers");
        // Written directly, since the harness hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "SKIPPED on the GPU, as there is no adapter: {test}");
    }
    gpu
}

pub fn devices() -> Vec<Device> {
    [Device::cpu()].into_iter().chain(gpu()).collect()
}

#[track_caller]
pub fn model(source: &str) -> Model {
    Model::builder(source).build().unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64, what: impl std::fmt::Debug) {
    assert!((found - expected).abs() <= tolerance, "{what:?}: found {found}, expected {expected} ± {tolerance}");
}

/// Within four of its own Monte Carlo errors.
#[track_caller]
pub fn assert_mean(summary: &Summary, name: &str, expected: f64) {
    let found = &summary.parameters[name];
    assert_close(
        found.mean.unwrap(),
        expected,
        4.0 * found.mcse.unwrap(),
        (name, &summary.sampler, &summary.device.name),
    );
}

/// Within a tenth.
#[track_caller]
pub fn assert_sd(summary: &Summary, name: &str, expected: f64) {
    assert_close(
        summary.parameters[name].sd.unwrap(),
        expected,
        0.1 * expected,
        (name, &summary.sampler, &summary.device.name),
    );
}

#[track_caller]
pub fn assert_trusted(summary: &Summary) {
    assert!(summary.trusted, "{} on {}: {:?}", summary.model, summary.device.name, summary.warnings);
}

pub fn warns(summary: &Summary, text: &str) -> bool {
    summary.warnings.iter().any(|warning| warning.contains(text))
}

/// Repeatable noise with mean 0 and sd 1.
pub fn noise(i: usize) -> f64 {
    2f64.sqrt() * ((i * i) as f64).sin()
}

pub fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// Runs to the end on the CPU, with a folder.
pub fn saved<'a>(
    settings: impl Into<manychain::Settings<'a>>,
    model: &Model,
    path: &std::path::Path,
) -> manychain::Run {
    let folder = manychain::RunFolder::create(path, model).unwrap();
    let (run, unsaved) =
        manychain::Sampling::start(settings, &Device::cpu(), Some(folder)).unwrap().finish(Default::default()).unwrap();
    assert!(unsaved.is_none(), "{unsaved:?}");
    run
}
