//! Posteriors that defeat a naive gradient sampler or a naive start.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Sampler};

/// Two modes of equal mass, of which the upper has the sd `width`.
fn two_modes(width: f64, others: usize) -> Model {
    model(&format!(
        "a ~ normal(0, 10)\nx[{others}] ~ normal(0, 1)\nderived upper = a > 2
loglike += logaddexp(-((a - 5) / {width})^2 / 2 - log({width}), -(a + 5)^2 / 2)"
    ))
}

#[test]
fn pathfinder_weighs_a_mode_by_its_mass_and_not_by_its_paths() {
    for seed in 1..=4 {
        let model = two_modes(0.3, 1);
        let fit = Mcmc::new(&model).sampler(Sampler::Pathfinder).seed(seed).run(&Device::cpu()).unwrap();
        assert_mean(fit.summary(), "upper", 0.5015);
    }
}

#[test]
fn laps_keeps_the_chains_that_found_a_narrow_mode() {
    let model = two_modes(0.1, 15);
    for device in devices() {
        let fit = Mcmc::new(&model).sampler(Sampler::Laps).chains(512).draws(20).seed(1).run(&device).unwrap();
        assert!(mean_and_sd(fit.column("upper").unwrap()).0 > 0.05 && !fit.summary().trusted);
    }
}

#[test]
fn a_hierarchy_is_non_centred_only_where_its_data_are_weak() {
    for (groups, noise) in [(8, 3.0), (30, 0.7), (200, 0.7), (30, 0.02)] {
        let y: Vec<f64> = (0..groups).map(|group| 1.6 * (2.3 * f64::from(group)).sin()).collect();
        let source = format!("data y\ntau ~ halfnormal(1)\na[len(y)] ~ normal(0, tau)\ny ~ normal(a, {noise})");
        let model = Model::parse(&source, [("y", &y)]).unwrap();
        // With the groups integrated out, each y is normal with the variance tau^2 + noise^2.
        let log_weight = |tau: f64| {
            let variance = tau * tau + noise * noise;
            -0.5 * (tau * tau + y.iter().map(|y| y * y / variance + variance.ln()).sum::<f64>())
        };
        let grid = || (0..4000).map(|i| f64::from(i) / 1000.0).map(|tau| (tau, log_weight(tau).exp()));
        let mean = grid().map(|(tau, weight)| tau * weight).sum::<f64>() / grid().map(|point| point.1).sum::<f64>();
        for (device, sampler) in devices().iter().flat_map(|device| [(device, Sampler::Auto), (device, Sampler::Nuts)])
        {
            if (groups > 8 && sampler == Sampler::Nuts || groups > 30) && device.info().software {
                continue;
            }
            let fit = Mcmc::new(&model).sampler(sampler).seed(1).run(device).unwrap();
            assert_trusted(fit.summary());
            assert_mean(fit.summary(), "tau", mean);
            let is_non_centred = fit.summary().notes.iter().any(|note| note.contains("non-centred"));
            assert!(is_non_centred == (noise > 1.0) || noise == 0.7, "{:?}", fit.summary().notes);
        }
    }
}

#[test]
fn a_wall_is_named_and_does_not_collapse_the_step() {
    let model = model("a ~ normal(0, 1)\nb ~ normal(0, 1)\nrequire a < b");
    let fit = Mcmc::new(&model).sampler(Sampler::Chees).seed(1).run(&Device::cpu()).unwrap();
    assert_mean(fit.summary(), "b", std::f64::consts::PI.sqrt().recip());
    assert!(warns(fit.summary(), "`require`") && fit.summary().gradient.as_ref().unwrap().step_size > 0.01);
}

#[test]
fn nuts_copes_with_a_free_angle_a_root_of_zero_and_a_mixed_bound() {
    let model = model(
        "p ~ uniform(0, 2 * pi) periodic\nderived c = cos(p)^2\nrate ~ uniform(0, 1)\nloglike += log(sum(sqrt([0, 4] * rate)))
a ~ normal(0, 1)\nb[2] ~ normal(0, 1) in ([a, -inf], inf)",
    );
    for device in devices() {
        let fit = Mcmc::new(&model).sampler(Sampler::Nuts).chains(32).draws(300).seed(1).run(&device).unwrap();
        assert_eq!(fit.summary().gradient.as_ref().unwrap().saturated_trees, 0);
        for (name, mean) in [("c", 0.5), ("rate", 0.6), ("b[1]", 0.0)] {
            assert_mean(fit.summary(), name, mean);
        }
    }
}

#[test]
fn auto_takes_slices_if_the_gradient_is_not_finite() {
    let model = model("x[20] ~ normal(0, 1)\nloglike += sqrt(max(x[0], 100) - 100 + 0.5 * (abs(x[1]) - abs(-x[1])))");
    assert!(Mcmc::new(&model).sampler(Sampler::Nuts).run(&Device::cpu()).is_err());
    let fit = Mcmc::new(&model).seed(1).run(&Device::cpu()).unwrap();
    assert_eq!(fit.summary().sampler, "coordinate");
    assert_sd(fit.summary(), "x[0]", 1.0);
}

#[test]
fn a_neck_with_a_hundredth_of_the_mass_is_kept_and_strong_data_stay_cheap() {
    let groups = |prior: &str, noise: f64| {
        model(&format!(
            "mu ~ normal(0, 5)\ntau ~ {prior}\na[8] ~ normal(mu, tau)\nderived height = log(tau)
[-3.22, -1.86, -1.03, -0.33, 0.33, 1.03, 1.86, 3.22] ~ normal(a, {noise})"
        ))
    };
    let (necked, strong) = (groups("loguniform(1e-4, 100)", 1.0), groups("halfcauchy(2)", 0.01));
    for seed in 1..=4 {
        // By quadrature over tau, with the rest in closed form.
        assert_mean(Mcmc::new(&necked).seed(seed).run(&Device::cpu()).unwrap().summary(), "height", 0.498);
        let fit = Mcmc::new(&strong).sampler(Sampler::Chees).seed(seed).run(&Device::cpu()).unwrap();
        assert!(fit.summary().trusted && fit.summary().evaluations < 2_000_000, "{:?}", fit.summary());
    }
}

#[test]
fn mass_where_an_odes_steps_are_unstable_is_not_cut_off() {
    let model = model(
        "lk ~ uniform(-1, 1.7)\nf(t, z) = -10^lk * z\n[0.02, -0.03, 0.01, 0, 0.02] ~ normal(ode(f, 1, 0, [1, 2, 5, 10, 24]), 0.05)",
    );
    let nested = manychain::Nested::new(&model).live(1000).seed(1).run(&Device::cpu()).unwrap();
    let chains = Mcmc::new(&model).chains(16).warmup(30).draws(100).seed(1).run(&Device::cpu()).unwrap();
    // By quadrature of the exact solution.
    [nested.summary(), chains.summary()].into_iter().for_each(|summary| assert_mean(summary, "lk", 1.045));
}

#[test]
fn nan_beyond_an_edge_that_the_density_falls_toward_is_not_trusted() {
    let model = model("a ~ uniform(0, 4)\n0.4 ~ normal(root(x^2 - a, x, 0, 1), 0.7)");
    let fit = Mcmc::new(&model).seed(1).run(&Device::cpu()).unwrap();
    assert!(!fit.summary().trusted && warns(fit.summary(), "border real posterior mass"));
}

#[test]
fn one_chain_in_thousands_that_is_far_out_does_not_widen_the_posterior() {
    // The tails are so flat that a chain drifts home over thousands of draws.
    let model = model("a ~ student_t(30, 0, 1)\nb ~ normal(0, 1)");
    let starts: Vec<f64> = (0..1024).map(|i| if i == 600 { 1e6 } else { f64::from(i).sin() }).collect();
    let chains = || Mcmc::new(&model).sampler(Sampler::Chees).starts(starts.clone()).chains(512).draws(512).seed(1);
    for device in devices() {
        let fit = chains().run(&device).unwrap();
        assert_trusted(fit.summary());
        assert!((mean_and_sd(fit.column("a").unwrap()).1 - (30.0f64 / 28.0).sqrt()).abs() < 0.05);
    }
    assert!(warns(chains().warmup(0).run(&Device::cpu()).unwrap().summary(), "still far from the rest"));
}

#[test]
fn pathfinder_counts_a_mode_once_wherever_the_circle_is_cut_and_however_many_paths_there_are() {
    for (strength, paths) in [(20, 32), (20, 200), (1, 32)] {
        let source =
            format!("phi ~ uniform(0, 2 * pi) periodic\nloglike += {strength} * cos(2 * phi)\nderived c = cos(phi)");
        let fit = Mcmc::new(&model(&source)).sampler(Sampler::Pathfinder).chains(paths).seed(1).run(&Device::cpu());
        assert_mean(fit.unwrap().summary(), "c", 0.0);
    }
}

#[test]
fn pathfinder_reports_nan() {
    let model = model("a ~ normal(0, 1)\nloglike += 0.001 * sqrt(a + 1)");
    let fit = Mcmc::new(&model).sampler(Sampler::Pathfinder).seed(1).run(&Device::cpu()).unwrap();
    assert!(warns(fit.summary(), "NaN") && !fit.summary().trusted);
}

#[test]
fn every_given_start_is_used_however_many_the_chains() {
    let model = model("x ~ uniform(-20, 20)\nloglike += logaddexp(-(x - 10)^2 / 2, -(x + 10)^2 / 2)");
    let chains = Mcmc::new(&model).sampler(Sampler::Nuts).starts([[10.0; 64], [-10.0; 64]].concat());
    let fit = chains.warmup(50).draws(50).seed(1).run(&Device::cpu()).unwrap();
    assert!(mean_and_sd(fit.column("x").unwrap()).0.abs() < 1.0 && !fit.summary().trusted);
}

#[test]
fn heavy_tails_are_reached_or_the_run_is_not_trusted() {
    // Each element is Cauchy.
    let cauchy = |size| {
        model(&format!(
            "x[{size}] ~ flat()\nloglike += -({size} + 1) / 2 * log1p(sum(x^2))\nderived far = abs(x[0]) > 20"
        ))
    };
    let fit =
        Mcmc::new(&cauchy(5)).sampler(Sampler::Chees).chains(1024).draws(250).seed(1).run(&Device::cpu()).unwrap();
    assert!(warns(fit.summary(), "it is heavy") && !fit.summary().trusted);
    let fit = Mcmc::new(&cauchy(14)).seed(1).run(&Device::cpu()).unwrap();
    assert_mean(fit.summary(), "far", 0.0318);
}
