//! Models that strain f32 must still be right under default settings.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Nested, Precision};

fn series(count: usize, value: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    (1..=count).map(|i| value(i as f64, noise(i))).collect()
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
