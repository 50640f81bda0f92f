//! Simplexes, correlation matrices, Gaussian processes and labelled tables, against known posteriors.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Nested, Sampler};

#[test]
fn a_simplex_has_its_conjugate_posterior_and_evidence() {
    let source = "data kind\np[kind] ~ dirichlet(0.5)\nkind ~ categorical(p)";
    let model = Model::builder(source).labels("kind", ["oak", "elm", "oak", "ash", "oak", "elm"]).build().unwrap();
    // The urn's probabilities for one label after another.
    let evidence = (0.5 * 0.5 * 1.5 * 0.5 * 2.5 * 1.5 / (1.5 * 2.5 * 3.5 * 4.5 * 5.5 * 6.5f64)).ln();
    for device in devices() {
        let nested = Nested::new(&model).live(1000).seed(1).run(&device).unwrap();
        assert_close(nested.log_evidence().mean, evidence, 4.0 * nested.log_evidence().sd, "ln Z");
        let fit = Mcmc::new(&model).sampler(Sampler::Chees).draws(200).seed(1).run(&device).unwrap();
        for (name, share) in [("p[oak]", 3.5), ("p[elm]", 2.5), ("p[ash]", 1.5)] {
            assert_mean(fit.summary(), name, share / 7.5);
            assert_mean(nested.summary(), name, share / 7.5);
        }
    }
    assert_eq!(model.log_density(&[0.5, 0.3, 0.3]).unwrap().prior, f64::NEG_INFINITY);
}

#[test]
fn structured_priors_are_normalised() {
    let prior = |source: &str, values: &[f64]| model(source).log_density(values).unwrap().prior;
    assert_close(
        prior("p[3] ~ dirichlet([1, 2, 3])", &[0.2, 0.3, 0.5]),
        (60.0 * 0.3 * 0.25f64).ln(),
        1e-12,
        "dirichlet",
    );
    // The 3 × 3 correlation matrices fill a volume of π² / 2, and their determinants integrate to 3π² / 16.
    let (matrix, pi) = ([1.0, 0.5, -0.2, 0.5, 1.0, 0.1, -0.2, 0.1, 1.0], std::f64::consts::PI);
    assert_close(prior("R[3, 3] ~ lkj(1)", &matrix), (2.0 / pi / pi).ln(), 1e-12, "lkj(1)");
    assert_close(prior("R[3, 3] ~ lkj(2)", &matrix), (0.68 * 16.0 / 3.0 / pi / pi).ln(), 1e-12, "lkj(2)");
}

#[test]
fn every_correlation_has_the_lkj_marginal() {
    let model = model("R[4, 4] ~ lkj(1.5)\nderived S = R^2");
    let drawn = Nested::new(&model).live(4000).seed(1).run(&Device::cpu()).unwrap().summary().clone();
    let chains = devices().into_iter().map(|device| Mcmc::new(&model).seed(1).run(&device).unwrap().summary().clone());
    for summary in chains.chain([drawn]) {
        assert_trusted(&summary);
        // (r + 1) / 2 is beta(2.5, 2.5), wherever r stands.
        for entry in ["1,0", "0,3", "2,1", "3,2"] {
            assert_mean(&summary, &format!("R[{entry}]"), 0.0);
            assert_mean(&summary, &format!("S[{entry}]"), 1.0 / 6.0);
        }
    }
}

#[test]
fn a_covariance_that_varies_has_its_conjugate_posterior() {
    // A random walk: its steps are independent, so the variance's posterior is inverse_gamma(3 + 9 / 2, 2 + 9 / 2).
    let model = model(
        "v ~ inverse_gamma(3, 2)\nm ~ normal(0, 1)\nk(a, b) = v * min(a, b)
[1, 0, 1, 2, 3, 2, 1, 2, 1] ~ gp(0, k, [t for t in 1..10])",
    );
    for device in devices() {
        let fit = Mcmc::new(&model).sampler(Sampler::Nuts).chains(32).draws(200).seed(1).run(&device).unwrap();
        assert_mean(fit.summary(), "v", 1.0);
        assert_sd(fit.summary(), "v", 5.5f64.sqrt().recip());
    }
}

#[test]
fn an_ill_conditioned_process_keeps_its_digits() {
    let t: Vec<f64> = (1..=50).map(|i| 0.1 * f64::from(i)).collect();
    let y: Vec<f64> = t.iter().zip(1..).map(|(t, i)| t.sin() + 1e-4 * noise(i)).collect();
    let source = "data t, y\nl ~ uniform(0.5, 5)\nk(a, b) = exp(-(a - b)^2 / (2 * l^2))\ny ~ gp(0, k, t, noise=1e-4)";
    let model = Model::parse(source, [("t", &t), ("y", &y)]).unwrap();
    assert_close(model.log_density(&[2.0]).unwrap().likelihood, 320.9138, 1e-4, "ln L");
    for device in devices() {
        let fit = Mcmc::new(&model).chains(16).warmup(50).draws(100).seed(1).run(&device).unwrap();
        assert_mean(fit.summary(), "l", 2.22625);
        assert_sd(fit.summary(), "l", 0.14464);
    }
}

#[test]
fn a_prior_follows_its_labels_through_several_tables() {
    let source = "data town, height, home, school, region, y
t[town] ~ normal(height, 1)\nr[region] ~ normal(0, 1)\ns[school] ~ normal(r[region], 1)
both[home, region] ~ normal(0, 1)\ny ~ normal(t[home] + s[school] + both[home, region], 1)";
    let model = Model::builder(source)
        .vector("town", &[20.0, 3.0])
        .vector("height", &[200.0, 30.0])
        .vector("home", &[20.0, 3.0, 3.0])
        .labels("school", ["a", "b", "a"])
        .labels("region", ["север", "юг", "север"])
        .vector("y", &[213.0, 52.0, 41.0])
        .build()
        .unwrap();
    let names = model.column_names();
    assert_eq!([&names[0], &names[3], &names[7]], ["t[3]", "r[юг]", "both[3,юг]"]);
    // Every residual is 0, so only `r` and `both` add to the constants.
    let density = model.log_density(&[30.0, 200.0, 10.0, 20.0, 10.0, 20.0, 1.0, 2.0, 3.0, 4.0]).unwrap();
    let constant = -0.5 * std::f64::consts::TAU.ln();
    assert_close(density.prior, 10.0 * constant - 265.0, 1e-9, "prior");
    assert_close(density.likelihood, 3.0 * constant, 1e-9, "likelihood");
}

#[test]
fn censored_and_mixed_observations_have_their_conjugate_posteriors() {
    let model = model(
        "rate ~ gamma(2, 1)\n[1, 2, 3, 4] ~ exponential(rate) censored above if [0, 1, 0, 1]
share ~ beta(1, 1)\n[0, 0, 2.5, 0, 1] ~ mixture(share, exactly(0), 1 - share, lognormal(0, 1))",
    );
    for device in devices() {
        let fit = Mcmc::new(&model).draws(200).seed(1).run(&device).unwrap();
        assert_mean(fit.summary(), "rate", 4.0 / 11.0);
        assert_mean(fit.summary(), "share", 4.0 / 7.0);
    }
}

#[test]
fn rows_of_another_table_are_not_matched_to_text_labels_by_chance() {
    let source = "data town, height\nb ~ flat()\nt[town] ~ normal(b * height, 1)";
    let builder = Model::builder(source).vector("height", &[200.0, 30.0]);
    let error = builder.clone().labels("town", ["Oslo", "Bern", "Oslo"]).build().unwrap_err();
    assert!(error.to_string().contains("their own table"), "{error}");
    assert_eq!(builder.vector("town", &[2.0, 1.0, 2.0]).build().unwrap().column_names(), ["b", "t[1]", "t[2]"]);
}

#[test]
fn censoring_splits_any_argument_by_its_rows() {
    let start = "w[3] ~ flat()\nx = [sin(k) for k in 0..7]\ng = [2, 0, 1, 1, 0, 2, 2]\ny = 2 + x";
    let scales = [
        "exp(w[g] + x * w[0])",
        "columns(1, x^2, y) @ w",
        "if x > 0 then y / w[1] else cumsum(y * w[2])",
        "w[0] + 0 * x",
    ];
    for scale in scales {
        for flags in ["x < 0", "x == 0", "x != 0"] {
            let law = format!("weibull(1 + w[0], {scale})");
            let [split, whole] = [
                format!("y ~ {law} censored above if {flags}"),
                format!("loglike += if {flags} then logccdf(y, {law}) else logpdf(y, {law})"),
            ]
            .map(|line| model(&format!("{start}\n{line}")).log_density(&[0.7, 1.1, 0.4]).unwrap().likelihood);
            assert_close(split, whole, 1e-10, (scale, flags));
        }
    }
}

#[test]
fn a_hidden_state_that_falls_far_behind_comes_back() {
    let model = model(
        "y = concat([0 for k in 0..10], [25, 25, 25], [0 for k in 0..10], [25 for k in 0..10])
m ~ uniform(15, 35)\ny ~ hmm([1, 0], [[0.95, 0.05], [0, 1]], normal(0, 1), normal(m, 1))",
    );
    assert!(model.pointwise_log_likelihoods(&[25.0]).unwrap()[0].iter().all(|own| own.is_finite()));
    for device in devices() {
        // By an exact sum over the change points.
        let run = manychain::Nested::new(&model).live(1000).seed(1).run(&device).unwrap();
        assert_close(run.log_evidence().mean, -975.18, 4.0 * run.log_evidence().sd, "ln Z");
        let fit = manychain::Mcmc::new(&model)
            .sampler(manychain::Sampler::Nuts)
            .chains(16)
            .draws(200)
            .seed(1)
            .run(&device)
            .unwrap();
        assert_mean(fit.summary(), "m", 25.0);
    }
}

#[test]
fn a_kernel_that_sums_over_its_pairs_is_refused() {
    let source = |distance: &str| {
        format!(
            "l ~ uniform(0.1, 10)\nk(a, b) = exp(-{distance} / l^2)\n[0.1, 0.5, 0.4] ~ gp(0, k, [[0, 0], [0, 1], [1, 0]], noise=0.1)"
        )
    };
    let error = manychain::Model::builder(&source("sum((a - b)^2)")).build().unwrap_err();
    assert!(error.to_string().contains("(a - b)^2 @ [1, 1]"), "{error}");
    assert_eq!(model(&source("((a - b)^2 @ [1, 1])")).dimension(), 1);
}
