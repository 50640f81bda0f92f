//! The built command, in a scratch folder.
#![cfg(feature = "cli")]

use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// With no Vulkan driver in sight, as on a machine without one.
pub fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_manychain"));
    command.args(arguments.split(' ')).current_dir(folder).env("WGPU_BACKEND", "noop");
    command
}

pub fn manychain(folder: &Path, arguments: &str) -> Outcome {
    let output = command(folder, arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn json(folder: &Path, arguments: &str) -> Value {
    let outcome = manychain(folder, &format!("{arguments} --json"));
    assert_eq!(outcome.status, 0, "{}", outcome.err);
    serde_json::from_str(&outcome.out).unwrap()
}

#[test]
fn the_readmes_model_runs_and_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (here, examples) = (folder.path(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/models"));
    std::fs::create_dir(here.join("sub")).unwrap();
    for file in ["fit.model", "points.csv"] {
        std::fs::copy(examples.join(file), here.join("sub").join(file)).unwrap();
    }
    assert_eq!(json(here, "check sub/fit.model")["dimension"], 3);
    let (nested, chains) =
        (json(here, "nested sub/fit.model --out runs/a"), json(here, "sample sub/fit.model --seed 1 --out runs/b"));
    assert_eq!(nested, json(here, "summary runs/a"));
    assert_eq!(
        nested["parameters"],
        json(here, &format!("nested sub/fit.model --threads 1 --seed {}", nested["seed"]))["parameters"]
    );
    assert!(
        nested["device"]["kind"] == "cpu"
            && nested["precision"] == "f64"
            && nested["parameters"]["m"]["rhat"].is_null()
    );
    assert!(
        chains["log_evidence"].is_null()
            && chains["rhat_kind"] == "rank"
            && chains["trusted"] == true
            && chains["gradients"] == 0
    );
    for file in ["a/run_dead-birth.txt", "a/run.paramnames", "a/run.txt", "a/run.csv", "b/run.nc", "b/draws.npy"] {
        assert!(here.join("runs").join(file).exists(), "{file}");
    }

    let saved = std::fs::read(here.join("runs/a/summary.json")).unwrap();
    let again = manychain(here, "nested line --out runs/a");
    assert!(again.status == 2 && again.err.contains("never overwrites"));
    assert_eq!(saved, std::fs::read(here.join("runs/a/summary.json")).unwrap());
    assert!(manychain(here, "nested line").err.contains("so it runs on the CPU"));
    let text = manychain(here, "summary runs/a").out;
    assert!(["ln Z = ", "root", "Trusted"].iter().all(|words| text.contains(words)), "{text}");
}

#[test]
fn the_printed_summary_keeps_the_digits_that_matter() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("m"), "t ~ normal(1300000000.1234, 1e-4)\nA ~ normal(2e-23, 1e-25)").unwrap();
    let text = manychain(folder.path(), "sample m --seed 1").out;
    assert!(text.contains("1300000000.1234") && text.contains("e-23"), "{text}");
}

#[test]
fn bad_input_exits_with_2_and_says_what_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("slip.model"), "m ~ normal(0, 1)\n1 ~ normal(n, 1)").unwrap();
    let cases = [
        ("nested slip.model", "slip.model:2:12"),
        ("nested missing.model", "neither a file nor a built-in"),
        ("nested line --live 1 --out left", "at least 4"),
        ("nested line --live 100 --delete 100", "from 1 to 98"),
        ("nested line --live 99999999999", "GB"),
        ("nested line --device gpu", "the devices are: cpu"),
        ("nested line --device fast", "auto, cpu, gpu"),
        ("nested line --threads 0", "1..=1024"),
        ("nested line --data slip.model", "not needed"),
        ("nested line --out slip.model", "run folder"),
        ("nested gaussian --set D=0,5", "such as 0.5"),
        ("sample line --sampler magic", "hit-and-run"),
        ("sample line --width -1", "positive"),
        ("sample line --draws 0", "from 1"),
        ("summary .", "not a run folder"),
        ("models lien", "line"),
    ];
    for (arguments, words) in cases {
        let outcome = manychain(folder.path(), arguments);
        assert!(
            outcome.status == 2 && outcome.out.is_empty() && outcome.err.contains(words),
            "{arguments}: {}",
            outcome.err
        );
    }
    assert!(!folder.path().join("left").exists());
}

#[test]
fn every_listed_model_prints_and_checks() {
    let folder = tempfile::tempdir().unwrap();
    for model in manychain::BUILT_IN_MODELS {
        assert!(manychain(folder.path(), "models").out.contains(model.description()));
        assert_eq!(manychain(folder.path(), &format!("models {}", model.name)).out, model.source);
        assert_eq!(json(folder.path(), &format!("check {}", model.name))["warnings"], serde_json::json!([]));
    }
    assert_eq!(json(folder.path(), "devices")["devices"][0]["kind"], "cpu");
}
