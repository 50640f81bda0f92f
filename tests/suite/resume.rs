//! Checkpoints: a run that is broken off and taken up again must equal one that is not.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Move, Nested, Precondition, RunFolder, Sampler, Sampling, Settings};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// Every result in a folder, without the timings.
pub fn results(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        entry.map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()))
    };
    let mut files: BTreeMap<_, _> = std::fs::read_dir(folder).unwrap().map(read).map(Result::unwrap).collect();
    files.retain(|name, _| !name.starts_with("checkpoint"));
    let mut summary: serde_json::Value = serde_json::from_slice(&files["summary.json"]).unwrap();
    summary["seconds"].take();
    files.insert("summary.json".into(), summary.to_string().into());
    files
}

/// Breaks the run off after every `stride` steps, each time one step past its checkpoint.
fn assert_resumes<'a>(settings: impl Into<Settings<'a>>, model: &'a Model, device: &Device, stride: usize) {
    let (settings, folders) = (settings.into(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let start = |folder: &Path| {
        Sampling::start(settings.clone(), device, Some(RunFolder::create(folder, model).unwrap())).unwrap()
    };
    start(folders[0].path()).finish(Duration::ZERO).unwrap();
    let (path, mut breaks) = (folders[1].path(), 0);
    let mut sampling = start(path);
    while (0..stride).all(|_| sampling.step().unwrap()) {
        sampling.checkpoint().unwrap();
        sampling.step().unwrap();
        drop(sampling);
        let partial = RunFolder::read_summary(path).unwrap();
        assert!(!partial.trusted && warns(&partial, "has not finished"), "{:?}", partial.warnings);
        sampling = Sampling::resume(RunFolder::reopen(path).unwrap(), model, Some(device), None).unwrap();
        breaks += 1;
    }
    sampling.finish(Duration::ZERO).unwrap();
    let [whole, broken] = folders.each_ref().map(|folder| results(folder.path()));
    let differing: Vec<_> = whole.keys().filter(|name| whole.get(*name) != broken.get(*name)).collect();
    assert!(differing.is_empty() && breaks > 0, "{differing:?} after {breaks} breaks: {settings:?} on {device:?}");
}

#[test]
fn every_sampler_resumes_to_the_same_files() {
    use Sampler::*;
    let model =
        model("x[2] ~ normal(0, 1)\ns ~ exponential(1)\n1 ~ normal(x[0] + x[1], 0.3 + s)\nderived u = exp(x[0])");
    let named = |sampler| Mcmc::new(&model).sampler(sampler).chains(8).warmup(40).draws(30).seed(1);
    for device in devices() {
        // A resumed nested run takes one step to find that it is deep enough, and another to end.
        assert_resumes(Nested::new(&model).live(200).refine(true).seed(1), &model, &device, 2);
        let plain = [
            Coordinate, HitAndRun, Block, Ensemble, Stretch, Elliptical, Metropolis, Tempering, Hmc, Nuts, Chees, Laps,
        ]
        .map(named);
        let others = [
            named(Ensemble).moves(vec![(Move::Global, 1.0)]),
            named(Chees).empirical(true),
            named(HitAndRun).precondition(Precondition::Pathfinder),
        ];
        for settings in plain.into_iter().chain(others) {
            assert_resumes(settings, &model, &device, if device.info().software { 3 } else { 1 });
        }
    }
}

#[test]
fn a_run_resumes_across_its_own_changes_of_plan() {
    let cases = [
        // More warm-up and more draws, a change of centring, and on a GPU a move to f64.
        "x ~ uniform(-9, 9)\nloglike += logaddexp(-(x - 6)^2 * 50, -(x + 6)^2 * 50)",
        "m ~ normal(0, 1)\nt ~ halfnormal(1)\na[6] ~ normal(m, t)\n[1, -1, 2, 0, -2, 1] ~ normal(a, 0.05)",
        "x ~ uniform(0, 2)\n1 ~ normal(x, 1e-8)",
    ];
    for model in cases.map(model) {
        assert_resumes(Mcmc::new(&model).chains(8).seed(1), &model, &Device::cpu(), 1);
    }
    let (Some(gpu), model, folder) = (gpu(), model(cases[2]), tempfile::tempdir().unwrap()) else { return };
    let settings = Nested::new(&model).live(100).seed(1);
    let mut sampling =
        Sampling::start(settings.clone(), &gpu, Some(RunFolder::create(folder.path(), &model).unwrap())).unwrap();
    while sampling.step().unwrap() {
        sampling.checkpoint().unwrap();
        if RunFolder::read_summary(folder.path()).unwrap().precision == "f64" {
            break;
        }
    }
    drop(sampling);
    let (run, _) = Sampling::resume(RunFolder::reopen(folder.path()).unwrap(), &model, None, None)
        .unwrap()
        .finish(Duration::ZERO)
        .unwrap();
    assert_eq!(
        (&*run.summary().precision, run.summary().log_evidence),
        ("f64", settings.run(&gpu).unwrap().summary().log_evidence)
    );
}

#[test]
fn a_finished_nested_run_goes_deeper_as_if_it_had_never_stopped() {
    let (model, folders) = (Model::load("spike_slab").unwrap(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let settings = Nested::new(&model).live(300).seed(1);
    assert!(saved(settings.clone(), &model, folders[0].path()).summary().log_evidence.unwrap().mean < 1.0);
    let deeper = Sampling::resume(RunFolder::reopen(folders[0].path()).unwrap(), &model, None, Some(45.0)).unwrap();
    let found = deeper.finish(Duration::ZERO).unwrap().0.summary().log_evidence.unwrap();
    assert_close(found.mean, 4.615120, 4.0 * found.sd, "ln Z");
    saved(settings.depth(45.0), &model, folders[1].path());
    assert!(results(folders[0].path()) == results(folders[1].path()));
}

#[test]
fn a_failed_write_keeps_the_last_checkpoint_and_damage_is_refused() {
    let (model, folder) = (Model::load("line").unwrap(), tempfile::tempdir().unwrap());
    let (path, checkpoint) = (folder.path(), folder.path().join("checkpoint.bin"));
    let resume = |model| RunFolder::reopen(path).and_then(|folder| Sampling::resume(folder, model, None, None));
    let refusal = |model| resume(model).err().filter(manychain::Error::is_bad_input).unwrap().to_string();
    let mut sampling =
        Sampling::start(Nested::new(&model).live(20), &Device::cpu(), Some(RunFolder::create(path, &model).unwrap()))
            .unwrap();
    sampling.step().and_then(|_| sampling.checkpoint()).unwrap();
    assert!(refusal(&model).contains("another process"));
    let good = std::fs::read(&checkpoint).unwrap();
    std::fs::create_dir(path.join("checkpoint.bin.partial")).unwrap();
    assert!(!sampling.step().and_then(|_| sampling.checkpoint()).unwrap_err().is_bad_input());
    assert_eq!(std::fs::read(&checkpoint).unwrap(), good);
    std::fs::remove_dir(path.join("checkpoint.bin.partial")).unwrap();
    drop(sampling);

    for at in (0..good.len()).step_by(17) {
        let mut flipped = good.clone();
        flipped[at] ^= 4;
        for damaged in [&good[..at], &flipped] {
            std::fs::write(&checkpoint, damaged).unwrap();
            assert!(refusal(&model).contains("cut short or damaged") && RunFolder::read_summary(path).is_err());
        }
    }
    std::fs::write(&checkpoint, good).unwrap();
    let other = manychain::ModelBuilder::open("line").unwrap().fix("m", &[2.0]).build().unwrap();
    assert!(refusal(&other).contains("not the one"));
    resume(&model).unwrap().finish(Duration::ZERO).unwrap();
}

#[test]
fn no_damage_to_a_finished_folder_makes_a_reader_panic() {
    let (model, folder) = (Model::load("line").unwrap(), tempfile::tempdir().unwrap());
    let manychain::Run::Nested(run) = saved(Nested::new(&model).live(200).seed(1), &model, folder.path()) else {
        unreachable!()
    };
    let flow = manychain::FlowTraining::new(&model)
        .hidden(2)
        .steps(1)
        .seed(1)
        .fit(run.columns(), Some(run.weights()))
        .unwrap();
    RunFolder::reopen(folder.path()).unwrap().save_flow(&flow).unwrap();
    let (path, mut refusals) = (folder.path(), 0);
    for name in ["summary.json", "inputs.cbor", "flow.json", "run.bin"] {
        let good = std::fs::read(path.join(name)).unwrap();
        for trial in 0..150usize {
            let (mut bytes, at) = (good.clone(), trial.wrapping_mul(2_654_435_761) % good.len());
            match trial % 3 {
                0 => bytes.truncate(at),
                1 => bytes[at] = b"0919-e[ ,"[trial % 9],
                _ => bytes[at] ^= 1 << (trial % 8),
            }
            std::fs::write(path.join(name), bytes).unwrap();
            let used = RunFolder::read_run(path)
                .and_then(|_| RunFolder::read_flow(path))
                .and_then(|flow| flow.unwrap().draw(1, 1));
            refusals += used.err().map_or(0, |error| usize::from(error.is_bad_input()));
        }
        std::fs::write(path.join(name), good).unwrap();
    }
    assert!(refusals > 200, "{refusals}");
}
