//! Models that strain f32 must still be right under default settings.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Nested, Precision};

fn series(count: usize, value: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    (1..=count).map(|i| value(i as f64, noise(i))).collect()
}

#[test]
fn offsets_and_tiny_units_stay_in_f32() {
    let dates = [
        ("n", series(40, |i, _| 10.0 * (i - 1.0))),
        ("t", series(40, |i, e| 2459000.25 + 35.0 * (i - 1.0) + 0.0005 * e)),
    ];
    let strain =
        [("s", series(64, |i, _| (0.3 * i).sin())), ("h", series(64, |i, e| 1e-23 * (2.0 * (0.3 * i).sin() + e)))];
    let cases = [
        (model("x[2] ~ uniform(-10, 10)\n0 ~ normal(x, 1)\nloglike += -1e8"), -1e8 - 5.991465, 0.0, 1.0),
        (
            model("tc ~ uniform(1300000000.0, 1300000000.2)\n1300000000.1234 ~ normal(tc, 0.001)"),
            1.609438,
            1300000000.1234,
            0.001,
        ),
        (model("m ~ normal(40, 1)\nloglike += log_ndtr(-m)"), -404.262491, 19.975062, 0.707545),
        (
            Model::parse(
                "data n, t\nt0 ~ normal(2459000.2, 0.1)\nP ~ normal(3.5, 0.001)\nt ~ normal(t0 + P * n, 0.0005)",
                dates,
            )
            .unwrap(),
            233.434063,
            2459000.2498985,
            1.552e-4,
        ),
        (
            Model::parse("data s, h\nA ~ normal(0, 1e-22)\nh ~ normal(A * s, 1e-23)", strain).unwrap(),
            3295.128618,
            1.825092e-23,
            0.178039e-23,
        ),
    ];
    for device in devices().into_iter().chain([Device::cpu().precision(Precision::F32).unwrap()]) {
        for (model, truth, mean, sd) in &cases {
            let run = Nested::new(model).live(1000).seed(1).run(&device).unwrap();
            assert_close(run.log_evidence().mean, *truth, 4.0 * run.log_evidence().sd, (model.source(), &device));
            assert_mean(run.summary(), &model.column_names()[0], *mean);
            assert_sd(run.summary(), &model.column_names()[0], *sd);
            assert_eq!(run.summary().warnings, [""; 0]);
        }
    }
}

#[test]
fn a_model_too_fine_for_f32_moves_to_f64_or_is_not_trusted() {
    let cases = [
        ("x ~ uniform(0, 2)\n1 ~ normal(x, 1e-8)", 1.0, 1e-8),
        ("x ~ uniform(-1, 1)\n0 ~ normal(sqrt(1e12 + 1e6 * x) - 1e6, 0.05)", 0.0, 0.1),
        ("x ~ uniform(100, 120)\nloglike += -(log(exp(x) + 1) - 110)^2 / 2", 110.0, 1.0),
    ];
    for (source, mean, sd) in cases {
        let model = model(source);
        let both = |device: &Device| {
            let chains = Mcmc::new(&model).warmup(100).draws(200).seed(1).run(device).unwrap().summary().clone();
            [Nested::new(&model).live(500).seed(1).run(device).map(|run| run.summary().clone()).ok(), Some(chains)]
        };
        for summary in gpu().iter().flat_map(both).map(Option::unwrap) {
            assert!(
                summary.precision == "f64" && summary.trusted && warns(&summary, "moved to f64"),
                "{source}: {:?}",
                summary.warnings
            );
            assert_mean(&summary, "x", mean);
            assert_sd(&summary, "x", sd);
        }
        for summary in both(&Device::cpu().precision(Precision::F32).unwrap()).into_iter().flatten() {
            assert!(!summary.trusted && warns(&summary, "--precision f64"), "{source}: {:?}", summary.warnings);
        }
    }
}

#[test]
fn long_sums_keep_their_digits() {
    let y = series(100_000, |_, e| 3.0 + e);
    let model = Model::parse("data y\nmu ~ normal(0, 10)\ny ~ normal(mu, 1)", [("y", &y)]).unwrap();
    for device in devices() {
        let fit = Mcmc::new(&model).chains(8).warmup(30).draws(100).seed(1).run(&device).unwrap();
        assert_eq!(fit.summary().device, device.info());
        assert_mean(fit.summary(), "mu", mean_and_sd(&y).0);
    }
}
