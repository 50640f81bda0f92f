//! Merged runs against known answers.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Nested, Precision, Run, Sampler};

fn nested(model: &Model, live: usize, seed: u64) -> Run {
    Run::Nested(Nested::new(model).live(live).seed(seed).run(&Device::cpu()).unwrap())
}

fn chains(settings: Mcmc, seed: u64) -> Run {
    Run::Chains(settings.seed(seed).run(&Device::cpu()).unwrap())
}

#[track_caller]
fn assert_evidence(merged: &Run, runs: &[Run], expected: f64) {
    let found = merged.summary().log_evidence.unwrap();
    assert_close(found.mean, expected, 4.0 * found.sd, &merged.summary().model);
    assert!(runs.iter().all(|run| found.sd < run.summary().log_evidence.unwrap().sd));
    assert_trusted(merged.summary());
}

/// The posterior of each element is normal(0.8, 0.2 of variance).
fn conjugate() -> (Model, f64) {
    let log_evidence = -(std::f64::consts::TAU * 1.25).ln() - 1.0 / 1.25;
    (model("x[2] ~ normal(0, 1)\n1 ~ normal(x, 0.5)"), log_evidence)
}

#[test]
fn nested_runs_of_any_size_merge_to_the_known_evidence() {
    let disc =
        model("x[2] ~ uniform(-10, 10)\nr2 = sum(x^2)\nloglike += if r2 < 4 then -r2 / 2 - log(2 * pi) else -inf");
    let cases = [conjugate(), (Model::load("wedding_cake").unwrap(), -4.531366), (disc, -6.136878)];
    for (model, expected) in cases {
        let runs: Vec<Run> = (1..=6).map(|seed| nested(&model, 300 * seed as usize, seed)).collect();
        let merged = Run::merge(&runs).unwrap();
        assert_evidence(&merged, &runs, expected);
        assert_eq!(merged.summary().nested.as_ref().unwrap().live, 6300);
        let in_stages = Run::merge(&[Run::merge(&runs[..2]).unwrap(), Run::merge(&runs[2..]).unwrap()]).unwrap();
        assert_eq!(in_stages.summary().log_evidence, merged.summary().log_evidence);
        assert_eq!(Run::from_bytes(&in_stages.to_bytes()).unwrap().summary().merged.as_ref().unwrap().runs.len(), 6);
    }
}

#[test]
fn a_plateau_that_two_precisions_round_apart_is_still_one_plateau() {
    let model = model("x ~ uniform(0, 1)\nloglike += if x < 0.9 then -4.1 else 0.3");
    let single = Device::cpu().precision(Precision::F32).unwrap();
    let runs = [nested(&model, 2000, 1), Run::Nested(Nested::new(&model).live(2000).seed(2).run(&single).unwrap())];
    let [Run::Nested(a), Run::Nested(b)] = &runs else { unreachable!() };
    assert_ne!(a.log_likelihoods()[0], b.log_likelihoods()[0]);
    assert_evidence(&Run::merge(&runs).unwrap(), &runs, (0.9 * (-4.1f64).exp() + 0.1 * 0.3f64.exp()).ln());
}

#[test]
fn merged_errors_match_the_scatter_over_seeds() {
    let model = Model::load("two_modes").unwrap();
    let scores = (0..60).map(|trial| {
        let merged = Run::merge(&[0, 1, 2].map(|k| nested(&model, 200 << k, 3 * trial + k))).unwrap();
        let (evidence, x) = (merged.summary().log_evidence.unwrap(), &merged.summary().parameters["x[0]"]);
        ((evidence.mean + 2.0 * 20f64.ln()) / evidence.sd, (x.mean.unwrap() + 2.4) / x.mcse.unwrap())
    });
    let (evidences, means): (Vec<f64>, Vec<f64>) = scores.unzip();
    for (what, scores) in [("ln Z", evidences), ("mean", means)] {
        // Of 60 standard scores, the mean is good to 0.13 and the sd to 0.09.
        let (mean, sd) = mean_and_sd(&scores);
        assert_close(mean, 0.0, 0.45, what);
        assert_close(sd, 1.0, 0.32, what);
    }
}

#[test]
fn runs_that_disagree_or_are_not_trusted_make_a_run_that_is_not() {
    let with = |centre: f64| model("a ~ uniform(-9, 9)").with_likelihood(move |p| -0.5 * (p[0] - centre).powi(2));
    let merged = Run::merge(&[nested(&with(0.0), 500, 1), nested(&with(0.5), 500, 2)]).unwrap();
    let summary = merged.summary();
    assert!(!summary.trusted && !summary.merged.as_ref().unwrap().agree && warns(summary, "the mean of `a`"));
    assert!(summary.parameters["a"].mcse.unwrap() > 0.15);
    let again = Run::merge(&[merged, nested(&with(0.25), 500, 3)]).unwrap();
    assert!(!again.summary().trusted && !again.summary().merged.as_ref().unwrap().agree);

    let step = |low: f64| model("a ~ uniform(0, 1)").with_likelihood(move |p| if p[0] < 0.9 { low } else { 0.0 });
    let merged = Run::merge(&[nested(&step(-4.0), 2000, 1), nested(&step(-4.001), 2000, 2)]).unwrap();
    assert!(!merged.summary().trusted && warns(merged.summary(), "not quite one function"));

    let (model, _) = conjugate();
    let merged = Run::merge(&[nested(&model, 500, 1), nested(&model, 6, 2)]).unwrap();
    assert!(!merged.summary().trusted && warns(merged.summary(), "run 2: 6 live points are too few"));
}

#[test]
fn chains_of_every_kind_and_length_pool() {
    let (model, log_evidence) = conjugate();
    // The sampler, each run's chains and draws, and the merged run's.
    let cases = [
        (Sampler::Nuts, [[8, 500], [4, 1000]], [16, 500]),
        (Sampler::Coordinate, [[256, 8], [400, 17]], [656, 8]),
        (Sampler::Ensemble, [[16, 1000], [32, 1000]], [48, 1000]),
        (Sampler::Tempering, [[16, 400], [16, 400]], [32, 400]),
    ];
    for (sampler, sizes, expected) in cases {
        let settings = |[count, draws]: [usize; 2]| Mcmc::new(&model).sampler(sampler).chains(count).draws(draws);
        let runs = [0, 1].map(|k| chains(settings(sizes[k]).refine(true), 1 + k as u64));
        let merged = Run::from_bytes(&Run::merge(&runs).unwrap().to_bytes()).unwrap();
        let (Run::Chains(pooled), summary) = (&merged, merged.summary()) else { unreachable!() };
        assert_eq!([pooled.chains(), pooled.draws()], expected);
        assert_trusted(summary);
        assert_mean(summary, "x[0]", 0.8);
        assert_sd(summary, "x[1]", 0.2f64.sqrt());
        assert!(summary.parameters["x[0]"].mcse < runs[0].summary().parameters["x[0]"].mcse, "{sampler}");
        let refined = summary.refined_log_evidence.unwrap();
        assert_close(refined.mean, log_evidence, 4.0 * refined.sd, sampler);
        assert_eq!(warns(summary, "9 of the 17 draws"), sampler == Sampler::Coordinate);
        assert_eq!(summary.mcmc.as_ref().unwrap().superchains, (sampler == Sampler::Coordinate).then_some(16 + 20));
        if sampler == Sampler::Tempering {
            assert_evidence(&merged, &runs, log_evidence);
        }
    }
}

#[test]
fn what_cannot_merge_is_refused_by_name() {
    let source = "data y\nconst s = 1\nm ~ normal(0, 1)\ny ~ normal(m, s)";
    let with = |source: &str, y: f64| Model::builder(source).vector("y", &[y]);
    let own = with(source, 1.0).build().unwrap();
    let of = |builder: manychain::ModelBuilder| nested(&builder.build().unwrap(), 50, 2);
    let by = |sampler, count, seed| chains(Mcmc::new(&own).sampler(sampler).chains(count).draws(40), seed);
    let first = || nested(&own, 50, 1);
    let commented = Run::merge(&[first(), of(with(&format!("# A mean.\r\n{source}\n"), 1.0))]).unwrap();
    let cases = [
        (vec![first()], "two or more"),
        (vec![first(), nested(&own, 60, 1)], "seed 1"),
        (vec![nested(&own, 60, 2), commented], "seed 2"),
        (vec![first(), of(with(source, 1.5))], "data `y`"),
        (vec![first(), of(with(source, 1.0).set("s", &[2.0]))], "--set s"),
        (vec![first(), of(with(&source.replace("(0, 1)", "(0, 2)"), 1.0))], "`m ~ normal(0, 2)`"),
        (vec![first(), by(Sampler::Nuts, 4, 2)], "run 2 by nuts"),
        (vec![by(Sampler::Pathfinder, 4, 1), by(Sampler::Pathfinder, 4, 2)], "pathfinder"),
        (vec![by(Sampler::Nuts, 4, 1), by(Sampler::Nuts, 64, 2)], "run 2 has many short chains"),
    ];
    for (runs, words) in cases {
        let error = Run::merge(&runs).map(|_| ()).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn chains_merge_whichever_sampler_auto_chose() {
    let model = model("m ~ normal(0, 1)\n2 ~ normal(m, 1)");
    let by = |(sampler, seed)| chains(Mcmc::new(&model).sampler(sampler).chains(8).draws(300), seed);
    let merged = Run::merge(&[(Sampler::Chees, 1), (Sampler::Coordinate, 2), (Sampler::HitAndRun, 3)].map(by)).unwrap();
    assert_mean(Run::from_bytes(&merged.to_bytes()).unwrap().summary(), "m", 1.0);
    assert_trusted(merged.summary());
    assert!(manychain::render::text(merged.summary()).contains("chees and coordinate and hit-and-run"));
    merged.write_netcdf(Vec::new(), Default::default()).unwrap();
}
