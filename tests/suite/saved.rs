//! Finished runs go to folders and bytes, and come back the same.

use crate::support::*;
use manychain::{Device, Extras, Mcmc, Model, Nested, Run, RunFolder, Sampler, Settings};

/// Every number of a run: `Debug` prints each so that it reads back exactly.
fn content(run: &Run) -> String {
    format!("{run:?} {}", run.model().source())
}

#[test]
fn every_kind_of_run_comes_back_from_its_folder_and_its_bytes() {
    let (line, excluded) = (Model::load("line").unwrap(), Model::load("excluded").unwrap());
    let closure = model("a ~ normal(0, 1)").with_likelihood(|p| -p[0] * p[0]);
    let chains = |sampler| Mcmc::new(&line).sampler(sampler).chains(8).draws(51).seed(1).into();
    let cases: [(Settings, &Model); 5] = [
        (Nested::new(&excluded).live(100).seed(1).into(), &excluded),
        (Nested::new(&closure).live(100).seed(1).into(), &closure),
        (chains(Sampler::Nuts), &line),
        (chains(Sampler::Tempering), &line),
        (chains(Sampler::Pathfinder), &line),
    ];
    for (settings, model) in cases {
        let scratch = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| scratch.path().join(name));
        let run = saved(settings, model, &first);
        assert_eq!(content(&RunFolder::read_run(&first).unwrap()), content(&run));
        assert_eq!(content(&Run::from_bytes(&run.to_bytes()).unwrap()), content(&run));
        run.save(&second, Extras::default()).unwrap();
        assert_eq!(crate::resume::results(&first), crate::resume::results(&second));
        assert!(run.save(&second, Extras::default()).unwrap_err().is_bad_input());
    }
}

#[test]
fn a_closure_that_was_not_stored_cannot_be_sampled() {
    let model = model("a ~ normal(0, 1)").with_likelihood(|p| -p[0] * p[0]);
    let run = Run::Nested(Nested::new(&model).live(50).run(&Device::cpu()).unwrap());
    let read = Run::from_bytes(&run.to_bytes()).unwrap();
    assert!(Nested::new(read.model()).live(50).run(&Device::cpu()).is_err());
}

#[test]
fn damaged_bytes_and_files_of_another_run_are_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let [own, other] = ["own", "other"].map(|name| scratch.path().join(name));
    let (line, informed) = (Model::load("line").unwrap(), Model::load("line_informed").unwrap());
    let mut bytes = saved(Nested::new(&line).live(50).seed(1), &line, &own).to_bytes();
    saved(Nested::new(&informed).live(50).seed(2), &informed, &other);
    for name in ["run.bin", "inputs.cbor", "summary.json"] {
        let good = std::fs::read(own.join(name)).unwrap();
        std::fs::copy(other.join(name), own.join(name)).unwrap();
        assert!(RunFolder::read_run(&own).unwrap_err().to_string().contains("is not of the run"), "{name}");
        std::fs::write(own.join(name), good).unwrap();
    }
    bytes[1000] ^= 1;
    for bad in [&bytes[..], &bytes[..100], &[]] {
        assert!(Run::from_bytes(bad).unwrap_err().to_string().contains("damaged"));
    }
}
