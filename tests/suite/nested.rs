//! Nested sampling against known answers, on both backends.

use crate::support::*;
use manychain::analysis::live_counts;
use manychain::{Device, Model, ModelBuilder, Nested, NestedRun};
use std::sync::atomic::{AtomicUsize, Ordering};

/// The mean of ln Z over seeds must lie within four standard errors of the truth.
#[track_caller]
fn assert_evidence(settings: &Nested, device: &Device, seeds: u64, truth: f64) -> NestedRun {
    let mut runs: Vec<NestedRun> = (0..seeds).map(|seed| settings.clone().seed(seed).run(device).unwrap()).collect();
    let mean = runs.iter().map(|run| run.log_evidence().mean).sum::<f64>() / seeds as f64;
    assert_close(mean, truth, 4.0 * runs[0].log_evidence().sd / (seeds as f64).sqrt(), (settings, device));
    runs.iter().for_each(|run| assert_trusted(run.summary()));
    runs.remove(0)
}

#[test]
fn built_in_problems_have_their_evidence() {
    let problems = [
        ("line", 0, -19.6518),
        ("eggbox", 0, 235.855940),
        ("shells", 2, -1.745642),
        ("shells", 10, -14.590491),
        ("loggamma", 2, 0.0),
        ("loggamma", 10, 0.0),
        ("rosenbrock", 0, -5.804132),
        ("correlated_gaussian", 10, -13.899009),
        ("gaussian", 4, -5.675853),
        ("two_modes", 2, -5.991465),
        ("spike_slab", 10, 4.615120),
        ("wedding_cake", 4, -4.531366),
        ("excluded", 0, -0.509789),
    ];
    for (name, dimension, truth) in problems {
        let builder = ModelBuilder::open(name).unwrap();
        let model = if dimension > 0 { builder.set("D", &[dimension.into()]) } else { builder }.build().unwrap();
        let settings = Nested::new(&model).live(1000).depth(if name == "spike_slab" { 40.0 } else { 0.0 });
        devices().iter().zip([12, 3]).for_each(|(device, seeds)| _ = assert_evidence(&settings, device, seeds, truth));
    }
}

#[test]
fn plateaus_and_excluded_regions_keep_their_volume() {
    let square = "x[2] ~ uniform(-10, 10)\nq = sum(x^2)\n";
    let cases = [
        ("x[3] ~ normal(0, 1)\nloglike += -2.5".to_owned(), -2.5),
        (format!("{square}loglike += if q < 4 then -q / 2 - log(2 * pi) else -inf"), -6.136878),
        (format!("{square}loglike += max(-q / 2, -4.5)"), -3.655166),
        (format!("{square}loglike += if q < 0.04 then 0 else -inf"), (0.04 * std::f64::consts::PI / 400.0).ln()),
        ("x ~ uniform(-50, 50)\nloglike += if x > 0 then -x^2 / 2 - log(2 * pi) / 2 else -1e300".to_owned(), -5.298317),
        ("x ~ uniform(-50, 50)\nloglike += if x > 0 then -x^2 / 2 - log(2 * pi) / 2 else -1e16".to_owned(), -5.298317),
    ];
    for device in devices() {
        for (source, truth) in &cases {
            let run = assert_evidence(&Nested::new(&model(source)).live(1000), &device, 4, *truth);
            assert_eq!(live_counts(run.log_likelihoods(), run.births()), run.live_counts(), "{source}");
        }
        let step = model("x[2] ~ uniform(0, 1)\nderived inner = max(abs(x - 0.5)) < 0.1\nloglike += inner * log(20)");
        for delete in [1, 100, 500] {
            let run = assert_evidence(&Nested::new(&step).live(1000).delete(delete), &device, 4, 0.565314);
            assert_mean(run.summary(), "inner", 0.454545);
        }
    }
}

#[test]
fn errors_match_the_scatter_over_seeds() {
    let model = model("x[5] ~ uniform(-10, 10)\n0 ~ normal(x, 1)");
    for delete in [10, 250] {
        let runs: Vec<_> = (0..100)
            .map(|seed| Nested::new(&model).live(500).delete(delete).seed(seed).run(&Device::cpu()).unwrap())
            .collect();
        let over = |value: &dyn Fn(&NestedRun) -> f64| mean_and_sd(&runs.iter().map(value).collect::<Vec<_>>());
        let (mean, scatter) = over(&|run| run.log_evidence().mean);
        assert_close(mean, -14.978661, 4.0 * scatter / 10.0, "ln Z");
        // The sd of 100 values is good to 7%.
        assert_close(scatter / over(&|run| run.log_evidence().sd).0, 1.0, 0.28, "sd of ln Z");
        let first = |run: &NestedRun| run.summary().parameters[0].clone();
        assert_close(
            over(&|run| first(run).mean.unwrap()).1 / over(&|run| first(run).mcse.unwrap()).0,
            1.0,
            0.28,
            "mcse",
        );
        assert_close(over(&|run| run.evidence().information).0, 7.883969, 0.1, "information");
        let (z, z_scatter) = over(&|run| run.summary().nested.as_ref().unwrap().insertion_z.unwrap());
        assert!(z.abs() < 0.4 && (z_scatter - 1.0).abs() < 0.28, "insertion z is {z} ± {z_scatter}");
    }
}

/// Directions from a covariance that included the chain's own start gave a bias of -1.2 here.
#[test]
fn few_live_points_in_many_dimensions_are_unbiased() {
    let model = ModelBuilder::open("correlated_gaussian").unwrap().set("D", &[50.0]).build().unwrap();
    assert_evidence(&Nested::new(&model).live(500), &Device::cpu(), 12, -67.856433);
}

#[test]
fn constrained_and_periodic_priors_are_normalised() {
    let ordered = "a ~ uniform(0, 1)\nb ~ uniform(0, 1)\nc ~ uniform(0, 1)\nloglike += log(c)\n";
    let cases = [
        (format!("{ordered}require a < b and b < c"), -0.287682, "c"),
        (format!("{ordered}loglike += if a < b < c then 0 else -inf"), -2.079442, "c"),
        ("p[3] ~ uniform(0, 1) sorted\nloglike += log(p[2])".to_owned(), -0.287682, "p[2]"),
    ];
    for device in devices() {
        for (source, truth, largest) in &cases {
            assert_mean(
                assert_evidence(&Nested::new(&model(source)).live(2000), &device, 3, *truth).summary(),
                largest,
                0.8,
            );
        }
        let circle =
            model("phi ~ uniform(0, 2 * pi) periodic\nloglike += 50 * cos(phi - 0.05)\nderived far = phi > pi");
        let run = assert_evidence(&Nested::new(&circle).live(2000), &device, 3, 47.127576);
        assert_mean(run.summary(), "phi", 0.05);
        assert_sd(run.summary(), "phi", 0.142140);
        assert_mean(run.summary(), "far", 0.362185);
    }
}

#[test]
fn nan_counts_as_zero_likelihood_and_is_reported() {
    for device in devices() {
        let far = model("x ~ uniform(-1, 3)\n1 ~ normal(sqrt(x), 0.2)");
        let run = assert_evidence(&Nested::new(&far).live(2000), &device, 3, -0.693372);
        assert_mean(run.summary(), "x", 1.119538);
        assert!(
            ["NaN", "line 2", "x = -0."].iter().all(|words| warns(run.summary(), words)),
            "{:?}",
            run.summary().warnings
        );

        let near =
            Nested::new(&model("x ~ uniform(-1, 3)\n0 ~ normal(sqrt(x), 0.5)")).live(500).seed(1).run(&device).unwrap();
        assert!(!near.summary().trusted && warns(near.summary(), "border real posterior mass"));
    }
}

#[test]
fn impossible_runs_are_refused_with_the_line() {
    let cases = [
        ("x ~ uniform(0, 1)\nloglike += if x > 2 then 0 else -inf", ["1048576 prior draws", "line 2"]),
        ("x ~ uniform(0, 1)\ny ~ flat()", ["improper", "model:2:1"]),
        ("x ~ uniform(0, 1)\nrequire x > 2", ["0 of", "model:2:9"]),
        ("s ~ normal(0, 1)\nx ~ normal(0, s)", ["cannot draw `x`", "model:2:1"]),
    ];
    for (source, words) in cases {
        let error = Nested::new(&model(source)).seed(1).run(&Device::cpu()).unwrap_err();
        assert!(error.is_bad_input() && words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
}

#[test]
fn too_few_steps_are_noticed_and_steps_grow() {
    let (gaussian, shells) = (Model::load("gaussian").unwrap(), Model::load("shells").unwrap());
    let lazy = Nested::new(&gaussian).live(500).steps(2).seed(1).run(&Device::cpu()).unwrap();
    assert!(!lazy.summary().trusted && warns(lazy.summary(), "--steps"));
    let steps = |model| {
        Nested::new(model).live(2000).seed(1).run(&Device::cpu()).unwrap().summary().nested.as_ref().unwrap().steps
    };
    assert_eq!(steps(&gaussian), [48, 48]);
    assert!(steps(&shells)[1] >= 24);
}

#[test]
fn draws_of_every_kind_come_from_a_run() {
    let model = model("x ~ normal(0, 1)\n1 ~ normal(x, 1)\nderived u = exp(x)");
    let (settings, device) = (Nested::new(&model).live(2000).seed(1), Device::cpu());
    let mut state = settings.start(&device).unwrap();
    assert!(state.step().unwrap() && state.step().unwrap());
    let (mut seen, log_volume) = (state.live_points().unwrap(), state.log_volume());
    let run = state.finish().unwrap();
    assert_eq!(run.columns(), settings.run(&device).unwrap().columns());

    let mut recalled = run.live_points_at_volume(log_volume - 1e-9);
    [&mut seen, &mut recalled].into_iter().for_each(|rows| rows.sort_by(|a, b| a[0].total_cmp(&b[0])));
    assert_eq!(seen, recalled);
    for (rows, mean, sd) in [(run.prior_draws(), 0.0, 1.0), (run.posterior_draws(2000), 0.5, 0.5f64.sqrt())] {
        let found = mean_and_sd(&rows.iter().map(|row| row[0]).collect::<Vec<_>>());
        assert!(rows.len() == 2000 && (found.0 - mean).abs() < 0.09 && (found.1 - sd).abs() < 0.07, "{found:?}");
        rows.iter().for_each(|row| assert_close(row[1], row[0].exp(), 1e-12, "derived"));
    }
}

#[test]
fn a_closure_is_a_likelihood_and_stays_inside_the_prior() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let model = model("a ~ uniform(0, 1)\nb ~ exponential(1)").with_likelihood(|p| {
        assert!((0.0..=1.0).contains(&p[0]) && p[1] >= 0.0);
        CALLS.fetch_add(1, Ordering::Relaxed);
        p[0].ln() - p[1]
    });
    assert_mean(assert_evidence(&Nested::new(&model), &Device::auto().unwrap(), 3, 0.25f64.ln()).summary(), "b", 0.5);
    assert!(CALLS.load(Ordering::Relaxed) > 0);
    assert!(gpu().is_none_or(|gpu| Nested::new(&model).run(&gpu).unwrap_err().is_bad_input()));
}

#[test]
fn a_model_with_every_parameter_fixed_has_its_likelihood_as_evidence() {
    let model = Model::builder("a ~ normal(0, 1)\n1 ~ normal(a, 1)").fix("a", &[0.0]).build().unwrap();
    assert_evidence(&Nested::new(&model), &Device::cpu(), 1, -1.418939);
}

/// The live points' mean likelihood sees only part of such a posterior, and the run once stopped inside it.
#[test]
fn a_posterior_far_in_the_priors_tail_is_followed_to_its_end() {
    let model = model("m ~ normal(0, 1)\n60 ~ normal(m, 1)");
    let runs: Vec<_> =
        (0..8).map(|seed| Nested::new(&model).live(4000).seed(seed).run(&Device::cpu()).unwrap()).collect();
    for run in &runs {
        assert_close(run.log_evidence().mean, -901.265512, 4.0 * run.log_evidence().sd, "ln Z");
        assert_mean(run.summary(), "m", 30.0);
        assert_sd(run.summary(), "m", 0.5f64.sqrt());
    }
    let coarse = Nested::new(&model).live(50).seed(1).run(&Device::cpu()).unwrap();
    assert_close(coarse.log_evidence().sd, (1.44 * coarse.evidence().information / 50.0).sqrt(), 0.5, "sd");
    assert!(!coarse.summary().trusted && warns(coarse.summary(), "biased upward"));
}

#[test]
fn priors_that_crowd_their_edges_keep_their_mass_there() {
    let (vague, u_shaped) =
        (model("x ~ gamma(0.001, 0.001)\n0 ~ poisson(x)"), model("x ~ beta(0.01, 0.01)\n1 ~ bernoulli(x)"));
    assert_evidence(&Nested::new(&vague), &Device::cpu(), 3, 0.001 * (0.001f64 / 1.001).ln());
    for device in devices() {
        assert_mean(manychain::Mcmc::new(&u_shaped).seed(1).run(&device).unwrap().summary(), "x", 1.01 / 1.02);
    }
}

/// With each `a` integrated out, the data are independent normals whose variance is 1 + tau².
#[test]
fn the_error_of_the_evidence_holds_in_a_hierarchys_neck() {
    let y: Vec<f64> = (0..20).map(noise).collect();
    let model =
        Model::parse("data y\ntau ~ lognormal(-2, 2)\na[20] ~ normal(0, tau)\ny ~ normal(a, 1)", [("y", &y)]).unwrap();
    let squares: f64 = y.iter().map(|y| y * y).sum();
    let density = |z: f64| {
        let variance = 1.0 + (4.0 * z - 4.0).exp();
        (-0.5 * z * z - 0.5 * squares / variance).exp() / variance.powi(10) / std::f64::consts::TAU.powf(10.5)
    };
    let truth = (-800..800).map(|step| 0.01 * density(0.01 * f64::from(step))).sum::<f64>().ln();
    let score = |device: &Device, seed| {
        let found = Nested::new(&model).live(200).seed(seed).run(device).unwrap().log_evidence();
        (found.mean - truth) / found.sd
    };
    let (mean, sd) = mean_and_sd(&(0..24).map(|seed| score(&Device::cpu(), seed)).collect::<Vec<_>>());
    assert!(mean.abs() < 0.7 && sd < 1.45, "the errors are {mean} ± {sd} of those reported");
    gpu().into_iter().for_each(|gpu| assert_close(score(&gpu, 1), 0.0, 4.0, "the error on a GPU"));
}
