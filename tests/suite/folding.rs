//! Sums that are computed in a shorter form must keep their values.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Nested, Precision, PriorCheck, Sampler};

const PRIORS: &str =
    "a ~ normal(0, 1)\nb ~ normal(0, 1)\ns ~ lognormal(0, 1)\nw[3] ~ normal(0, 1)\nu[4] ~ normal(0, 1)";

fn with_rows(rows: usize, likelihood: &str) -> Model {
    let column = |offset: usize, len: usize| (offset..offset + len).map(noise).collect::<Vec<_>>();
    let uses = "derived unused = sum(x) + sum(y) + sum(X) + sum(g)";
    Model::builder(&format!("data x, y, X, g\n{PRIORS}\n{uses}\n{likelihood}"))
        .vector("x", &column(0, rows))
        .vector("y", &column(7, rows))
        .matrix("X", rows, 3, &column(11, 3 * rows))
        .vector("g", &(0..rows).map(|row| (row * row % 7 % 3) as f64).collect::<Vec<_>>())
        .build()
        .unwrap()
}

/// Pointwise log likelihoods are never folded.
#[test]
fn folded_squares_equal_the_sum_of_their_points() {
    let likelihoods = [
        "y ~ normal(a * x + b, s)",
        "y ~ normal(a, 0.3)",
        "y ~ normal(X @ w + a - u[g], s)",
        "y ~ normal(exp(a) * (x - b) + a * x^2 + x * a, 1 + x^2)",
        "y ~ normal((X @ w) * x * b + sum(w[k] * x^k for k in 0..3), s)",
        "1e9 + y ~ normal(1e9 + a + b + (1e6 + x) * (a - b) * 1e-6, s)",
        "1e-170 * y ~ normal(1e-170 * a * x, 1e-170 * s)",
        "2 * x ~ normal(a * x, s)",
        // No row reads the last element, which is NaN.
        "v = sqrt([1, 1, 1, -1] * (1 + u^2))\ny ~ normal(v[g], s)",
    ];
    for (likelihood, rows) in likelihoods.iter().flat_map(|own| [(own, 60), (own, 40_000)]) {
        let model = with_rows(rows, likelihood);
        for seed in 1..4 {
            let point: Vec<f64> =
                (0..10).map(|i| if i == 2 { 0.4 * seed as f64 } else { noise(31 * seed + i) }).collect();
            let expected: f64 = model.pointwise_log_likelihoods(&point).unwrap()[0].iter().sum();
            let found = model.log_density(&point).unwrap().likelihood;
            assert_close(found, expected, 1e-9 * expected.abs(), (likelihood, rows));
        }
        // Those two have no finite gradient, folded or not.
        if rows < 100 && !likelihood.contains("sqrt") && !likelihood.contains("1e-170") {
            assert!(
                PriorCheck::new(&model, 1).unwrap().gradient_error.is_some_and(|error| error < 1e-4),
                "{likelihood}"
            );
        }
    }
}

#[test]
fn a_regression_on_a_million_rows_has_its_exact_evidence() {
    let (count, y) = (1e6, (0..1_000_000).map(|row| 0.5 + noise(row)).collect::<Vec<_>>());
    let model = Model::parse("data y\nm ~ normal(0, 1)\ny ~ normal(m, 1)", [("y", &y)]).unwrap();
    let (total, squares) = (y.iter().sum::<f64>(), y.iter().map(|y| y * y).sum::<f64>());
    let truth = -0.5 * (count * std::f64::consts::TAU.ln() + count.ln_1p() + squares - total * total / (count + 1.0));
    for device in devices() {
        let run = Nested::new(&model).live(1000).seed(1).run(&device).unwrap();
        assert_close(run.log_evidence().mean, truth, 4.0 * run.log_evidence().sd, &device);
        assert_mean(run.summary(), "m", total / (count + 1.0));
        assert_trusted(run.summary());
    }
}

/// The terms are tiny, ordinary, huge or negative, so that their product cannot always stand for them.
#[test]
fn sums_of_logarithms_keep_their_digits() {
    let terms = [
        "1e12 * log1p(1e-14 * s * x^2)",
        "-log1p(s * x^2)",
        "-1e-3 * log1p(1e25 * s * x^2)",
        "log1p(-sigmoid(a * x) * 0.9)",
        "-log(s + x^2)",
        "1e-3 * log(1e-25 * s * exp(x))",
        "-1e-3 * log(1e25 * s * exp(x))",
    ];
    for (terms, chains) in terms.iter().flat_map(|terms| [(terms, 1), (terms, 40)]) {
        let model = with_rows(150, &format!("loglike += {terms}"));
        for (precision, digits) in [(Precision::F64, 1e-12), (Precision::F32, 1e-5)] {
            let settings = Mcmc::new(&model).sampler(Sampler::Coordinate).chains(chains).warmup(0).draws(1).seed(1);
            let run = settings.run(&Device::cpu().precision(precision).unwrap()).unwrap();
            let found = model.log_density(&run.columns()[..10].iter().map(|own| own[0]).collect::<Vec<_>>()).unwrap();
            let tolerance = digits * (1.0 + found.likelihood.abs());
            assert_close(run.log_densities()[0], found.prior + found.likelihood, tolerance, (terms, precision));
        }
    }
}

/// With an end that depends on a parameter, or a formula that varies by element, each end takes its own nodes.
#[test]
fn running_integrals_are_exact_at_every_end() {
    let ends: Vec<f64> = (0..100).map(|i| 1.0 + f64::from(i % 50).powi(3) * 1e-4).collect();
    let cases = [
        ("exp(-a * x)", "(exp(-a) - exp(-a * z)) / a"),
        ("a / sqrt(x)", "2 * a * (sqrt(z) - 1)"),
        ("a", "a * (z - 1)"),
        ("a * z * x", "a * z * (z^2 - 1) / 2"),
    ];
    for (formula, exact) in cases {
        let source = format!(
            "data z\na ~ uniform(0.1, 2)\nfound = integrate({formula}, x, 1, z)\nderived error = max(abs(found - ({exact})) / (abs({exact}) + 1e-3))\nloglike += -1e-3 * sum(found)"
        );
        let model = Model::parse(&source, [("z", &ends)]).unwrap();
        assert!(PriorCheck::new(&model, 1).unwrap().gradient_error.unwrap() < 1e-6, "{formula}");
        for device in devices() {
            let run = Mcmc::new(&model).chains(8).warmup(5).draws(5).seed(1).run(&device).unwrap();
            assert!(
                run.column("error").unwrap().iter().all(|&error| error < 1e-9),
                "{formula}: {:?}",
                run.column("error")
            );
        }
    }
}

#[test]
fn a_perfect_fit_with_unknown_noise_has_no_evidence() {
    for fit in
        ["[1, 3, 5, 7, 9, 11, 13, 15] ~ normal(m * [0, 1, 2, 3, 4, 5, 6, 7] + c, s)", "[3, 3, 3, 3, 3] ~ normal(m, s)"]
    {
        let model = model(&format!("m ~ normal(0, 5)\nc ~ normal(0, 5)\ns ~ uniform(0, 1)\n{fit}"));
        let run = Nested::new(&model).live(200).seed(1).run(&Device::cpu()).unwrap();
        assert!(!run.summary().trusted && warns(run.summary(), "may be improper"), "{:?}", run.summary());
    }
}
