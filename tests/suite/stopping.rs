//! The command, killed or asked to stop.
#![cfg(all(feature = "cli", unix))]

use crate::command::{command, json, manychain};
use crate::resume::results;
use std::process::{Command, Stdio};
use std::time::Duration;

const GAUSSIAN: &str = "data y from \"y.csv\"\nx[5] ~ uniform(-10, 10)\ny ~ normal(x, 1)";

fn scratch() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("g.model"), GAUSSIAN).unwrap();
    std::fs::write(folder.path().join("y.csv"), "y\n0\n0\n0\n0\n0\n").unwrap();
    folder
}

#[test]
fn a_run_killed_at_twenty_moments_equals_the_unbroken_one() {
    for run in [
        "nested g.model --live 4000 --delete 100",
        "sample g.model --sampler chees --chains 16 --warmup 1500 --draws 4000",
    ] {
        let folder = scratch();
        let here = folder.path();
        json(here, &format!("{run} --seed 1 --out whole"));
        for kill in 0..20u64 {
            // With a checkpoint at every step, most moments are inside a write.
            let has_begun = here.join("broken/checkpoint.bin").exists() || here.join("broken/summary.json").exists();
            let next = if has_begun { "resume broken".into() } else { format!("{run} --seed 1 --out broken") };
            let mut process = command(here, &format!("{next} --checkpoint-every 0"))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(Duration::from_micros(kill * 7919 % 20 * 1000 + kill * 4000));
            process.kill().unwrap();
            assert!(matches!(process.wait().unwrap().code(), None | Some(0)), "{next}");
        }
        json(here, "resume broken");
        assert!(results(&here.join("whole")) == results(&here.join("broken")), "{run}");
    }
}

#[test]
fn a_signal_keeps_what_was_done_and_a_changed_file_is_refused() {
    for signal in ["-INT", "-TERM"] {
        let folder = scratch();
        let here = folder.path();
        let endless = "sample g.model --chains 8 --warmup 100000000 --out run --checkpoint-every 0.01";
        let process = command(here, endless).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while manychain(here, "summary run").status != 0 {
            std::thread::sleep(Duration::from_millis(20));
        }
        assert!(manychain(here, "resume run").err.contains("another process"));
        assert!(
            Command::new("sh").arg("-c").arg(format!("kill {signal} {}", process.id())).status().unwrap().success()
        );
        let output = process.wait_with_output().unwrap();
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("manychain resume run")
        );

        for (file, text) in [("y.csv", "y\n1\n0\n0\n0\n0\n"), ("g.model", "x ~ normal(0, 1)")] {
            std::fs::write(here.join(file), text).unwrap();
            let outcome = manychain(here, "resume run");
            assert!(outcome.status == 2 && outcome.err.contains(&format!("{file} has changed")), "{}", outcome.err);
            std::fs::remove_file(here.join(file)).unwrap();
        }
        let partial = json(here, "summary run");
        assert!(
            partial["trusted"] == false && partial["parameters"]["x[4]"]["sd"].as_f64().unwrap() < 4.0,
            "{partial}"
        );
    }
}

#[test]
fn sizes_are_stated_or_refused_before_sampling() {
    let folder = scratch();
    let outcome = manychain(folder.path(), "sample g.model --chains 100000 --draws 1000000000 --out run");
    assert!(
        outcome.status == 2 && outcome.err.contains("need 4800000.0 GB") && !folder.path().join("run").exists(),
        "{}",
        outcome.err
    );
    let outcome = manychain(folder.path(), "nested g.model --live 1000000000");
    assert!(outcome.status == 2 && outcome.err.contains("GB"), "{}", outcome.err);
}

#[test]
fn a_refused_run_leaves_a_model_that_was_kept_in_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.model");
    std::fs::write(&file, "x ~ normal(0, 1)").unwrap();
    assert_eq!(manychain(folder.path(), "nested run.model --live 1 --out .").status, 2);
    assert_eq!(
        (std::fs::read_dir(folder.path()).unwrap().count(), std::fs::read(file).unwrap()),
        (1, "x ~ normal(0, 1)".into())
    );
}
