//! Bayes factors and leave-one-out cross-validation, against exact answers.

use crate::support::*;
use manychain::{Comparison, Device, Mcmc, Model, Nested, Run};
use std::f64::consts::TAU;

fn data() -> Vec<f64> {
    (0..30).map(|i| 0.4 + noise(i)).collect()
}

fn fit(source: &str, y: &[f64], refine: bool) -> Run {
    let model = Model::parse(&format!("data y\n{source}"), [("y", y)]).unwrap();
    Run::Nested(Nested::new(&model).live(2000).refine(refine).seed(1).run(&Device::cpu()).unwrap())
}

fn mean_model(prior_sd: f64) -> String {
    format!("mu ~ normal(0, {prior_sd})\ny ~ normal(mu, 1)")
}

/// The log density of a new point, given some others, under `mean_model`.
fn predict(point: f64, given: &[f64], prior_sd: f64) -> f64 {
    let variance = 1.0 / (given.len() as f64 + prior_sd.powi(-2));
    let gap = point - variance * given.iter().sum::<f64>();
    -0.5 * (gap * gap / (1.0 + variance) + (TAU * (1.0 + variance)).ln())
}

fn exact_loo(y: &[f64], prior_sd: f64) -> Vec<f64> {
    (0..y.len()).map(|i| predict(y[i], &[&y[..i], &y[i + 1..]].concat(), prior_sd)).collect()
}

#[test]
fn two_priors_have_their_exact_bayes_factor_and_elpds() {
    let (y, priors) = (data(), [0.1, 1.0]);
    let runs = [fit(&mean_model(priors[0]), &y, false), fit(&mean_model(priors[1]), &y, true)];
    let found = Comparison::new(&[("tight", &runs[0]), ("wide", &runs[1])]).unwrap();
    assert!(found.trusted && found.warnings.is_empty() && found.runs[1].refined && !found.runs[0].refined);

    let [tight, wide] = priors.map(|sd| (0..y.len()).map(|i| predict(y[i], &y[..i], sd)).sum::<f64>());
    let factors = [0, 1].map(|k| found.runs[k].log_bayes_factor.unwrap());
    let sd = factors[0].sd + factors[1].sd;
    assert!(factors[0].mean.max(factors[1].mean) == 0.0 && sd < 0.03);
    assert_close(factors[0].mean - factors[1].mean, tight - wide, 4.0 * sd, "ln B");
    let probability = found.runs[0].probability.unwrap();
    assert_close(probability.mean, 1.0 / (1.0 + (wide - tight).exp()), 4.0 * probability.sd, "probability");
    assert_close(probability.sd, probability.mean * (1.0 - probability.mean) * sd, 1e-12, "its error");

    // An elpd's Monte Carlo error is about 2 sqrt(p_loo / draws), which is 0.03.
    let exact = priors.map(|sd| exact_loo(&y, sd));
    for (run, exact) in found.runs.iter().zip(&exact) {
        assert_close(run.loo.as_ref().unwrap().elpd, exact.iter().sum(), 0.1, &run.name);
    }
    let (gap, spread) = mean_and_sd(&exact[0].iter().zip(&exact[1]).map(|(a, b)| a - b).collect::<Vec<_>>());
    let difference = found.runs[usize::from(gap > 0.0)].elpd_difference.unwrap();
    assert_close(difference.mean, -30.0 * gap.abs(), 0.15, "difference");
    assert_close(difference.sd, spread * 29f64.sqrt(), 0.05 * difference.sd, "its error");
}

#[test]
fn chains_cross_validate_several_statements_in_any_order() {
    let y = data();
    let by_chains = |first: &str, second: &str| {
        let source = format!("data y\nmu ~ normal(0, 1)\n{first} ~ normal(mu, 1)\n{second} ~ normal(mu, 1)");
        let model = Model::parse(&source, [("y", &y)]).unwrap();
        Run::Chains(Mcmc::new(&model).chains(16).draws(1000).seed(1).run(&Device::cpu()).unwrap())
    };
    let runs = [by_chains("y[:10]", "y[10:]"), by_chains("y[10:]", "y[:10]")];
    let loo = runs[0].loo().unwrap();
    loo.pointwise.iter().zip(exact_loo(&y, 1.0)).for_each(|(&found, exact)| assert_close(found, exact, 0.01, "point"));
    assert_close(loo.p_loo, 1.0, 0.3, "p_loo");
    let found = Comparison::new(&[("a", &runs[0]), ("b", &runs[1])]).unwrap();
    assert!(found.trusted && found.runs[0].probability.is_none() && found.notes[0].contains("a has no evidence"));
    assert!(found.runs.iter().all(|run| run.elpd_difference.unwrap().sd < 0.05));
}

#[test]
fn what_does_not_compare_is_said() {
    let y: Vec<f64> = data().iter().map(|y| y.exp()).collect();
    let own = fit(&mean_model(1.0), &y, false);
    let few = Model::parse(&format!("data y\n{}", mean_model(2.0)), [("y", &y)]).unwrap();
    let cases = [
        (fit("mu ~ normal(0, 1)\nlog(y) ~ normal(mu, 1)", &y, false), "left sides differ", false),
        (fit(&mean_model(1.0), &data(), false), "the data in the left sides", false),
        (fit("mu ~ normal(0, 1)\nloglike += -(y - mu)^2 / 2", &y, false), "left sides differ", false),
        (Run::Nested(Nested::new(&few).live(4).seed(1).run(&Device::cpu()).unwrap()), "other is not trusted", true),
        (
            fit("mu ~ normal(0, 5)\nb ~ normal(0, 5)\ny ~ normal(mu + b * (y == max(y)), 1)", &y, false),
            "Pareto k",
            true,
        ),
    ];
    for (other, words, is_subtracted) in cases {
        let found = Comparison::new(&[("own", &own), ("other", &other)]).unwrap();
        assert!(!found.trusted && found.warnings.iter().any(|warning| warning.contains(words)), "{:?}", found.warnings);
        assert_eq!(found.runs[1].elpd_difference.is_some(), is_subtracted, "{words}");
    }
}
