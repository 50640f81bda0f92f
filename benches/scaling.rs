//! The GPU against the CPU, across numbers of chains and of live points.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use manychain::{Device, Interval, Mcmc, Model, Nested, Precision, Precondition, Sampler, Summary};
use std::time::Duration;

/// Both in f32. A software driver is left out, since its times say nothing of a GPU.
fn devices() -> Vec<(&'static str, Device)> {
    let gpu = Device::gpu().ok().filter(|gpu| !gpu.info().software);
    if gpu.is_none() {
        eprintln!("No GPU was found, so only the CPU is timed.");
    }
    let all = [("cpu", Device::cpu())].into_iter().chain(gpu.map(|gpu| ("gpu", gpu)));
    all.map(|(name, device)| (name, device.precision(Precision::F32).expect("every device has f32"))).collect()
}

/// Times the sampling alone, on each device at each size. Throughput counts `each` elements for one of the size.
fn compare(
    criterion: &mut Criterion,
    name: &str,
    sizes: &[usize],
    each: u64,
    run: impl Fn(usize, &Device) -> manychain::Result<Summary>,
) {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_millis(500));
    for (device_name, device) in devices() {
        for &size in sizes {
            let once = |_| Duration::from_secs_f64(run(size, &device).expect("the run succeeds").seconds.sampling);
            group.throughput(Throughput::Elements(each * size as u64));
            group.bench_function(BenchmarkId::new(device_name, size), |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(once).sum())
            });
        }
    }
}

fn scaling(criterion: &mut Criterion) {
    let [funnel, line, gaussian] =
        ["funnel", "line", "gaussian"].map(|name| Model::load(name).expect("it is built in"));
    let sweeps =
        Mcmc::new(&funnel).sampler(Sampler::Coordinate).interval(Interval::Doubling).precondition(Precondition::None);
    // Ten sweeps to a draw, so that copying draws from the device does not dominate.
    let sweeps = sweeps.steps(110).warmup(1).draws(4).seed(1);
    compare(criterion, "funnel sweeps by chains", &[64, 1024, 4096, 65_536], 40, |chains, device| {
        Ok(sweeps.clone().chains(chains).run(device)?.summary().clone())
    });
    for (name, model, sizes) in [
        ("line by live points", &line, [1000, 10_000, 100_000]),
        ("gaussian by live points", &gaussian, [256, 2048, 16_384]),
    ] {
        compare(criterion, name, &sizes, 1, |live, device| {
            Ok(Nested::new(model).live(live).seed(1).run(device)?.summary().clone())
        });
    }
}

criterion_group!(benches, scaling);
criterion_main!(benches);
