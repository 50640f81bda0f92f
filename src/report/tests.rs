//! The numbers that a page is given, against known answers.

use super::chains::{Mixing, rank_shares};
use super::packed::{Grain, Packed, unpack};
use super::{DATA_BYTES, Report, page};
use crate::analysis::moments::{mean, variance};
use crate::{Device, Mcmc, Model, Nested, Run, Sampler, random};
use serde_json::{Value, json};

fn nested(source: &str) -> (Run, Value) {
    let model = Model::builder(source).build().unwrap();
    let run = Run::Nested(Nested::new(&model).live(4000).seed(1).run(&Device::cpu()).unwrap());
    let data = Report::new(&run).data().unwrap();
    (run, data)
}

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

/// The share of the draws that pass a test, which those outside the plot's range fail.
fn share(packed: &Value, test: impl Fn(f64) -> bool) -> f64 {
    mean(&unpack(packed).into_iter().map(|value| f64::from(test(value))).collect::<Vec<_>>())
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected} ± {tolerance}");
}

#[test]
fn packing_keeps_each_number_within_half_a_cell() {
    let values = [2458500.0, 2458500.3, f64::NAN, 2458501.0, 2458502.0];
    for (grain, cells) in [(Grain::Coarse, 255.0), (Grain::Fine, 65535.0)] {
        let packed = json!(Packed::within(&values, [2458500.0, 2458501.0], grain));
        let back = unpack(&packed);
        [0, 1, 3].into_iter().for_each(|place| assert_close(back[place], values[place], 0.5 / cells + 1e-9));
        assert!(back[2].is_nan() && back[4].is_nan() && packed.to_string().len() <= Packed::size(5, grain));
    }
    assert_eq!(unpack(&json!(Packed::new(&[3.0, 3.0], Grain::Fine))), [3.0, 3.0]);
}

#[test]
fn ranks_are_among_all_draws_and_ties_share_theirs() {
    let from = |first: u8| (first..first + 20).map(f64::from).collect::<Vec<_>>();
    assert_eq!(rank_shares(&[from(20), from(0)]), [[0.0; 10], [0.1; 10], [0.1; 10], [0.0; 10]].concat());
    // The three zeros have the mean rank 1.5 of 4, and the one has 3.5.
    let shares = rank_shares(&[vec![0.0, 0.0], vec![0.0, 1.0]]);
    assert_eq!([shares[7], shares[20 + 7], shares[20 + 17], shares.iter().sum()], [1.0, 0.5, 0.5, 2.0]);
}

#[test]
fn many_chains_look_mixed_only_if_they_are() {
    let (chains, length) = (65_536, 6);
    let mut draws = Vec::from(random::normals(length, chains, &mut random::stream(1, [])).data);
    let mixed = json!(Mixing::new(&draws, chains, 100, Grain::Fine));
    // Each bar counts about 819 draws.
    unpack(&mixed["ranks"]).into_iter().for_each(|share| assert_close(share, 0.05, 4.5 * 0.05 / 819f64.sqrt()));
    for (band, expected) in unpack(&mixed["bands"]).chunks(length).zip([-1.645, -0.674, 0.0, 0.674, 1.645]) {
        band.iter().for_each(|&found| assert_close(found, expected, 0.035));
    }

    // Every eighth chain is in another mode.
    draws.chunks_mut(length).step_by(8).flatten().for_each(|draw| *draw += 20.0);
    let stuck = json!(Mixing::new(&draws, chains, 100, Grain::Fine));
    assert_close(unpack(&stuck["ranks"])[7 * 20 + 17..].iter().sum(), 1.0, 1e-3);
    assert!(unpack(&stuck["lines"])[2 * length..].iter().all(|&draw| draw > 15.0));
}

#[test]
fn a_nested_run_shows_its_posterior_prior_weights_and_live_points() {
    // The contour |x| = r holds X = r / 10, so the weight for a unit of ln X is 2 r φ(r).
    let (_, data) = nested("x ~ uniform(-10, 10)\n 0 ~ normal(x, 1)");
    let (column, descent) = (&data["columns"][0], &data["descent"]);
    assert_close(share(&column["posterior"], |x| x.abs() < 1.0), 0.6827, 0.03);
    assert_close(
        mean(&unpack(&column["posterior"])[..400].iter().map(|x| f64::from(x.abs() < 1.0)).collect::<Vec<_>>()),
        0.6827,
        0.1,
    );
    assert_close(share(&column["prior"], |x| x.abs() < 1.0), 0.1, 0.02);

    let [volumes, weights, levels] = ["log_volumes", "weights", "log_likelihoods"].map(|key| numbers(&descent[key]));
    assert_close(weights.iter().sum::<f64>() * (volumes[0] - volumes[1]), 1.0, 1e-9);
    for ((volume, weight), level) in volumes.iter().zip(weights).zip(levels) {
        let radius = 10.0 * volume.exp();
        let likelihood = (-0.5 * radius * radius).exp();
        // ln X is uncertain by about 0.03 here, and neither curve has a slope above 0.8.
        assert_close(level.exp(), likelihood, 0.1);
        assert_close(weight, 2.0 * radius * likelihood / std::f64::consts::TAU.sqrt(), 0.1);
    }
    for (stage, live) in descent["stages"].as_array().unwrap().iter().zip(column["live"].as_array().unwrap()) {
        let radius = (-2.0 * stage["level"].as_f64().unwrap() - std::f64::consts::TAU.ln()).sqrt();
        assert_close((radius / 10.0).ln(), stage["log_volume"].as_f64().unwrap(), 0.2);
        assert_close(stage["remaining"].as_f64().unwrap(), libm::erf(radius / 2f64.sqrt()), 0.04);
        assert_eq!(share(live, |x| x.abs() <= radius * 1.0001), 1.0);
        assert_close(share(live, |x| x.abs() < radius / 2.0), 0.5, 0.09);
    }
}

#[test]
fn curves_and_bands_are_those_of_a_conjugate_line() {
    let (_, data) = nested("x = [1, 2, 3, 4]\n y = exp([2, 4, 6, 8])\n m ~ normal(0, 10)\n log(y) ~ normal(m * x, 1)");
    let (fit, precision) = (&data["fits"][0], 30.01);
    assert_eq!((&fit["covariates"][0][0], fit["covariates"].as_array().unwrap().len()), (&json!("x"), 1));
    let (centre, sd) = (4.0 * 60.0 / precision, f64::sqrt(1.0 + 16.0 / precision));
    for (band, score) in fit["bands"].as_array().unwrap().iter().zip([-1.96, -0.994, 0.994, 1.96]) {
        // The error of a 2.5% quantile of 2,000 draws is 0.06 sd.
        assert_close(unpack(band)[3], centre + score * sd, 0.25 * sd);
    }
    let slopes =
        |key: &str| fit[key].as_array().unwrap().iter().map(|curve| unpack(curve)[3] / 4.0).collect::<Vec<_>>();
    assert_close(mean(&slopes("posterior")), 2.0, 4.0 / (24.0 * precision).sqrt());
    assert_close(variance(&slopes("prior")).sqrt(), 10.0, 6.0);
}

#[test]
fn an_angle_is_cut_opposite_its_mean() {
    let (_, data) = nested("a ~ uniform(0, 2 * pi) periodic\n 0 ~ normal(atan2(sin(a), cos(a)), 0.1)");
    let drawn: Vec<f64> = unpack(&data["columns"][0]["posterior"]).into_iter().filter(|a| !a.is_nan()).collect();
    assert_close(variance(&drawn).sqrt(), 0.1, 0.01);
}

#[test]
fn the_marked_divergences_are_the_runs() {
    let model = Model::builder("v ~ normal(0, 3)\n z ~ normal(0, exp(v))\n loglike += -z^2 / 1e6").build().unwrap();
    let settings = Mcmc::new(&model).sampler(Sampler::Nuts).centring(crate::Centring::Written);
    let fit = settings.step_size(1.0).chains(4).warmup(100).draws(100).seed(1).run(&Device::cpu()).unwrap();
    let flags = fit.stats().find(|(name, _)| *name == "diverging").unwrap().1;
    let mut expected: Vec<f64> =
        fit.columns()[0].iter().zip(flags).filter(|own| *own.1 != 0.0).map(|own| *own.0).collect();
    let mut found = unpack(&Report::new(&Run::Chains(fit)).data().unwrap()["columns"][0]["divergent"]);
    [&mut found, &mut expected].into_iter().for_each(|values| values.sort_by(f64::total_cmp));
    assert!(!expected.is_empty() && found.len() == expected.len());
    found.into_iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected, 1e-3));
}

#[test]
fn a_wide_run_opens_with_a_few_columns_and_keeps_to_its_bytes() {
    for (width, has_traces) in [(500, true), (2500, false)] {
        let model = Model::builder(&format!("b[{width}] ~ normal(0, 1)\n s ~ normal(0, 1)")).build().unwrap();
        let settings = Mcmc::new(&model).sampler(Sampler::Hmc).leapfrogs(2).chains(16).warmup(20).draws(250).seed(1);
        let run = Run::Chains(settings.run(&Device::cpu()).unwrap());
        let data = Report::new(&run).show(["s", "b[7]"]).data().unwrap();
        assert!(page::embedded(&data).len() <= DATA_BYTES && page::html(&data, &super::SCRIPTS).len() < 5_000_000);
        assert_eq!(data["shown"], json!([width, 7]));
        assert_eq!(unpack(&data["columns"][7]["posterior"]).len(), 4000);
        let last = &data["columns"][width - 1];
        assert!(unpack(&last["posterior"]).len() >= 300 && last["mixing"].is_object() == has_traces);
        let opening = Report::new(&run).data().unwrap()["shown"].clone();
        assert!(numbers(&opening).len() == 6 && numbers(&opening).contains(&(width as f64)), "{opening}");
    }
}
