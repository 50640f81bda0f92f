//! The bench: what it times, what it leaves out, and that it ends.

use crate::support::{gpu, model};
use manychain::{Bench, Device, Model};
use std::time::Duration;

#[test]
fn a_gpu_is_opened_for_each_case_and_pays_for_its_start_up() {
    let Some(_) = gpu() else { return };
    let line = Model::load("line").unwrap();
    let (bench, opened) =
        (Bench::new(&line).chains(vec![32, 16]).draws(5).limit(Duration::MAX), std::cell::Cell::new(0));
    let open = || {
        if opened.replace(opened.get() + 1) == 0 {
            std::thread::sleep(Duration::from_millis(300));
        }
        Device::gpu()
    };
    let results = bench.run(&Device::cpu(), open, |_| ()).unwrap();
    assert_eq!((opened.get(), results.series.len(), results.series[0].cases[0].size), (3, 1, 16));
    for case in &results.series[0].cases {
        let (cpu, gpu) = (case.cpu.unwrap(), case.gpu.unwrap());
        assert!(gpu.seconds > gpu.startup && gpu.startup > 0.3 && !gpu.estimated && !cpu.estimated, "{case:?}");
        assert_eq!(case.speedup, Some(cpu.seconds / gpu.seconds));
    }
}

#[test]
fn a_slow_run_is_estimated_and_a_slower_one_is_left_out() {
    let pause = Duration::from_micros(100);
    let slow = model("x ~ normal(0, 1)").with_likelihood(move |p| {
        std::thread::sleep(pause);
        -50.0 * p[0] * p[0]
    });
    let bench = Bench::new(&slow).live(vec![16, 1 << 20]).limit(Duration::ZERO).seed(1);
    let mut begun = vec![];
    let results = bench.run(&Device::cpu(), || Ok(Device::cpu()), |case| begun.push(case.to_owned())).unwrap();
    let [small, large] = &results.series[0].cases[..] else { panic!("{results:?}") };
    assert!(small.cpu.unwrap().estimated && large.cpu.is_none() && large.notes[0].contains("time limit"));
    assert_eq!(begun, ["16 live points on the CPU"]);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_works_without_a_gpu() {
    use crate::command::{json, manychain};
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let outcome = manychain(here, "bench --chains 16,64 --live 100 --limit 60 --plot times.html");
    assert!(outcome.status == 0 && outcome.out.contains("only the CPU was timed"), "{}{}", outcome.out, outcome.err);
    assert!(here.join("times.html").exists() && !outcome.out.contains("speed-up"));

    std::fs::write(here.join("flat.model"), "m ~ flat()\n 1 ~ normal(m, 1)").unwrap();
    let results = json(here, "bench flat.model --chains 16 --live 100");
    let [chains, live] = [0, 1].map(|series| &results["series"][series]["cases"][0]);
    assert!(results["gpu"].is_null() && chains["cpu"]["seconds"].as_f64() > chains["cpu"]["startup"].as_f64());
    assert!(live["cpu"].is_null() && live["notes"][0].as_str().unwrap().contains("improper"), "{live}");

    for (arguments, reason) in [
        ("flat.model --live 100", "improper"),
        ("--chains 0", "at least 1"),
        ("--device gpu", "no GPU was found"),
        ("--sampler pathfinder", "CPU alone"),
    ] {
        let outcome = manychain(here, &format!("bench {arguments}"));
        assert!(outcome.status == 2 && outcome.err.contains(reason), "{arguments}: {}", outcome.err);
    }
}
