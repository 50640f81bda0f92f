//! Reports from the library and the command. tests/browser looks at the page itself.

use crate::support::{model, saved};
use manychain::{Device, FlowTraining, Nested, Report, Run, RunFolder};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn a_closure_is_never_called_and_a_saved_run_gives_the_same_page() {
    let (folder, calls) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let model = model("a ~ normal(0, 1)\n b ~ exponential(1)").with_likelihood(move |p| {
        counter.fetch_add(1, Relaxed);
        -0.5 * (p[0] * p[1] - 1.0).powi(2)
    });
    let run = saved(Nested::new(&model).live(200).seed(1), &model, folder.path());
    let flow = FlowTraining::new(&model).steps(10).seed(1).fit(run.columns(), run.weights()).unwrap();
    let before = calls.load(Relaxed);
    let page = |run: &Run| Report::new(run).flow(&flow).html().unwrap();
    assert!(page(&run) == page(&RunFolder::read_run(folder.path()).unwrap()));
    assert_eq!(calls.load(Relaxed), before);

    let other = Nested::new(&crate::support::model("c ~ normal(0, 1)")).live(100).run(&Device::cpu()).unwrap();
    let error = Report::new(&Run::Nested(other)).flow(&flow).html().unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("other parameters"), "{error}");
}

#[cfg(feature = "cli")]
#[test]
fn the_command_names_what_is_wrong() {
    use crate::command::{json, manychain};
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let refused = |arguments: &str, reason: &str| {
        let outcome = manychain(here, arguments);
        assert!(outcome.status == 2 && outcome.err.contains(reason), "{arguments}: {}", outcome.err);
    };
    json(here, "nested gaussian --live 100 --seed 1 --out run");
    refused("report missing", "is not a folder");
    refused("report .", "it is not a run folder");
    refused("report run --show x[3],y[3]", "no parameter `y[3]` to show; did you mean `x[3]`?");
    refused("report run --show x", "at most 10 elements at once, not 16");
    assert!(!here.join("run/report.html").exists());

    std::fs::write(here.join("run/flow.json"), "{}").unwrap();
    let outcome = manychain(here, "report run");
    assert!(outcome.status == 0 && outcome.err.contains("leaves out the flow"), "{}", outcome.err);
    assert!(std::fs::read_to_string(here.join(outcome.out.trim())).unwrap().starts_with("<!doctype html>"));

    std::fs::write(here.join("run/summary.json"), r#"{"accuracy": 0.9}"#).unwrap();
    refused("report run", "it is not a summary that manychain wrote");
    std::fs::remove_file(here.join("run/summary.json")).unwrap();
    refused("report run", "has not finished");
}
