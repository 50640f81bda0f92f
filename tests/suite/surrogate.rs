//! Flows and refined evidences.

use crate::support::*;
use manychain::{Device, Flow, FlowTraining, Mcmc, Model, ModelBuilder, Nested, RunFolder};

/// By quadrature over the noise, with the slope and the intercept in closed form.
const LINE_LOG_EVIDENCE: f64 = -19.651768;

fn quick_flow(model: &Model) -> Flow {
    let run = Nested::new(model).live(2048).seed(1).run(&Device::cpu()).unwrap();
    FlowTraining::new(model).steps(600).seed(1).fit(run.columns(), Some(run.weights())).unwrap()
}

#[test]
fn a_flow_integrates_to_one_inside_its_bounds_and_is_zero_outside() {
    let sources = [
        "a ~ uniform(0, 1)\nb ~ beta(3, 2)\n0.7 ~ normal(a * b, 0.3)",
        "a ~ uniform(0, 1) periodic\nb ~ uniform(0, 1)\nloglike += 3 * cos(2 * pi * (a - 0.2 * b))",
        "a[2] ~ beta(2, 2) sorted",
        "a ~ beta(2, 2)\nb ~ uniform(0, 1 - a)",
        "a ~ beta(2, 2)\nb ~ beta(2, 2)\nrequire a + b < 1.1",
    ];
    let grid: Vec<f64> =
        (0..400 * 400).flat_map(|at| [at / 400, at % 400].map(|i| (f64::from(i) + 0.5) / 400.0)).collect();
    for source in sources {
        let model = model(source);
        let flow = quick_flow(&model);
        let mass = flow.log_densities(&grid).unwrap().iter().map(|density| density.exp()).sum::<f64>() / 160_000.0;
        assert_close(mass, 1.0, 0.01, source);
        assert_eq!(flow.log_densities(&[0.5, 1.5, -0.5, 0.5]).unwrap(), [f64::NEG_INFINITY; 2], "{source}");
        let draws = flow.draw(2000, 1).unwrap();
        assert!(
            draws.len() == 2000 && draws.iter().all(|row| model.log_density(row).unwrap().is_possible()),
            "{source}"
        );
    }
}

#[test]
fn a_flow_of_a_saved_line_fit_has_its_moments_and_reads_back() {
    let (folder, model) = (tempfile::tempdir().unwrap(), Model::load("line").unwrap());
    let path = folder.path().join("run");
    let run = saved(Nested::new(&model).seed(1), &model, &path);
    let (stored, read) = (RunFolder::read_model(&path).unwrap(), RunFolder::read_run(&path).unwrap());
    let flow = FlowTraining::new(&stored).seed(1).fit(read.columns(), read.weights()).unwrap();
    assert!(flow.fit().trusted && flow.fit().gain_over_gaussian.unwrap() > 0.1, "{:?}", flow.fit());

    let draws = flow.draw(100_000, 2).unwrap();
    for (k, (name, expected)) in run.summary().parameters.iter().enumerate() {
        let (mean, sd) = mean_and_sd(&draws.iter().map(|row| row[k]).collect::<Vec<_>>());
        assert_close(mean, expected.mean.unwrap(), 0.03 * sd, name);
        assert_close(sd, expected.sd.unwrap(), 0.04 * sd, name);
    }
    // The density and the draws agree only if the ratios of the posterior to the density average to Z.
    let densities = flow.log_densities(&draws.concat()).unwrap();
    let ratio = |(row, density): (&Vec<f64>, f64)| {
        model.log_density(row).map(|own| (own.prior + own.likelihood - density).exp()).unwrap()
    };
    let (evidence, _) = mean_and_sd(&draws.iter().zip(densities).take(4000).map(ratio).collect::<Vec<_>>());
    assert_close(evidence.ln(), LINE_LOG_EVIDENCE, 0.015, "ln Z");

    RunFolder::reopen(&path).unwrap().save_flow(&flow).unwrap();
    assert_eq!(RunFolder::read_flow(&path).unwrap().unwrap().draw(10, 2).unwrap(), draws[..10]);
    let error = Flow::load(path.join("flow.json"), &Model::load("ridge").unwrap()).unwrap_err();
    assert!(error.to_string().contains("other parameters"), "{error}");
}

#[test]
fn a_stored_model_keeps_its_data_and_overrides() {
    let folder = tempfile::tempdir().unwrap();
    let source = "data y, g\nconst w = 1\ns ~ halfnormal(1)\na[g] ~ normal(0, w)\ny ~ normal(a[g], s)";
    let builder = ModelBuilder::new(source).vector("y", &[0.1, 0.7, -1e-300]).labels("g", ["é", "b", "é"]);
    let model = builder.set("w", &[3.0]).fix("s", &[0.5]).build().unwrap();
    let manychain::Run::Chains(run) = saved(Mcmc::new(&model).seed(1), &model, folder.path()) else { unreachable!() };
    let stored = RunFolder::read_model(folder.path()).unwrap();
    assert_eq!(
        (stored.column_names(), stored.log_density(&[0.3, 0.4]).unwrap()),
        (model.column_names(), model.log_density(&[0.3, 0.4]).unwrap())
    );
    assert_eq!(RunFolder::read_run(folder.path()).unwrap().columns(), run.columns());
}

#[test]
fn a_flow_that_cannot_fit_says_so() {
    let flow = quick_flow(&model("x ~ uniform(-5, 5)\nloglike += logaddexp(-8 * (x - 2)^2, -8 * (x + 2)^2)"));
    assert!(!flow.fit().trusted, "{:?}", flow.fit());
}

#[test]
fn refining_finds_known_evidences_within_a_far_smaller_error() {
    let cases = [
        (Model::load("line").unwrap(), LINE_LOG_EVIDENCE),
        (Model::load("two_modes").unwrap(), -2.0 * 20f64.ln()),
        (Model::load("excluded").unwrap(), -0.509789),
        (model("a[3] ~ uniform(0, 1) sorted\nloglike += log(a[2])"), 0.75f64.ln()),
        (model("a[3] ~ uniform(0, 1)\nrequire a[0] < a[1] and a[1] < a[2]\nloglike += log(a[2])"), 0.75f64.ln()),
        (
            model("t ~ uniform(1300000000, 1300000000.2)\n1300000000.1234 ~ normal(t, 0.001)\nloglike += -1e6"),
            5f64.ln() - 1e6,
        ),
    ];
    for device in devices() {
        for (model, truth) in &cases {
            let run = Nested::new(model).live(4096).refine(true).seed(1).run(&device).unwrap();
            let refined = run.summary().refined_log_evidence.unwrap_or_else(|| panic!("{:?}", run.summary().warnings));
            assert_trusted(run.summary());
            assert_close(refined.mean, *truth, 4.0 * refined.sd, model.source());
            assert!(refined.sd < if model.name() == "line" { 0.003 } else { 0.01 }, "{refined:?}");
        }
    }
}

#[test]
fn the_refined_error_covers_a_neck_that_fresh_draws_rarely_reach() {
    // In the likelihood, the funnel is one that no standard scores remove.
    let model = model(
        "v ~ normal(0, 2)\nz[4] ~ uniform(-1000, 1000)\nloglike += -(z / exp(v / 2))^2 / 2 - v / 2 + log(2000 / sqrt(2 * pi))",
    );
    let settings = Mcmc::new(&model).draws(2000).refine(true);
    let answer = |seed| settings.clone().seed(seed).run(&Device::cpu()).unwrap().summary().refined_log_evidence;
    let answers: Vec<_> = (0..6).filter_map(answer).collect();
    assert!(answers.len() >= 2 && answers.iter().all(|refined| refined.mean.abs() < 3.5 * refined.sd), "{answers:?}");
}

#[test]
fn refining_sees_a_spike_that_a_run_passed_by() {
    let model = ModelBuilder::open("spike_slab").unwrap().set("D", &[20.0]).build().unwrap();
    let nested = Nested::new(&model).live(1024).refine(true).seed(1).run(&Device::cpu()).unwrap();
    assert!(!nested.summary().trusted && warns(nested.summary(), "contradicts"), "{:?}", nested.summary().warnings);
    let chains =
        Mcmc::new(&model).init(manychain::Init::Prior).draws(500).refine(true).seed(1).run(&Device::cpu()).unwrap();
    assert!(
        !chains.summary().trusted && warns(chains.summary(), "miss or misweigh"),
        "{:?}",
        chains.summary().warnings
    );
}

#[test]
fn a_refined_evidence_that_cannot_be_trusted_is_withheld() {
    let model = model("x[12] ~ uniform(-10, 10)\nloglike += 30 * cos(x)");
    let run = Nested::new(&model).live(256).steps(12).refine(true).seed(1).run(&Device::cpu()).unwrap();
    assert!(
        run.summary().refined_log_evidence.is_none() && warns(run.summary(), "withheld"),
        "{:?}",
        run.summary().warnings
    );
}
