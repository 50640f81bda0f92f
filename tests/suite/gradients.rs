//! Gradient samplers and Pathfinder against known answers, on both backends.

use crate::support::*;
use manychain::analysis::SmoothedWeights;
use manychain::{
    AcceptanceMean, Criterion, Device, Init, Jitter, Mcmc, Metric, Model, Precondition, PriorCheck, Sampler,
};

const EXACT: [Sampler; 4] = [Sampler::Hmc, Sampler::Nuts, Sampler::Chees, Sampler::Laps];

/// One parameter for each transform, with its mean and sd.
const CONSTRAINED: &str = "
    a ~ uniform(0, 1)
    b ~ uniform(0, 1 - a)
    n ~ normal(0, 1) in (-inf, 0)
    s[3] ~ uniform(0, 1) sorted
    o[2] ~ normal(0, 1) sorted
    e[2] ~ exponential(1) in (1, inf) sorted
    p ~ beta(1, 1)
    rate ~ gamma(2, 1)
    phi ~ uniform(0, 2 * pi) periodic
    7 ~ binomial(10, p)
    [3, 5] ~ poisson(rate)
    loglike += 50 * cos(phi - 0.05)
";
const MOMENTS: [(&str, f64, f64); 9] = [
    ("a", 0.5, 0.288675),
    ("b", 0.25, 0.220479),
    ("n", -0.797885, 0.602810),
    ("s[2]", 0.75, 0.193649),
    ("o[0]", -0.564190, 0.825645),
    ("e[1]", 2.5, 1.118034),
    ("p", 0.666667, 0.130744),
    ("rate", 3.333333, 1.054093),
    ("phi", 0.05, 0.142140),
];

#[test]
fn every_sampler_gets_every_kind_of_constraint() {
    let model = model(CONSTRAINED);
    for (device, sampler) in devices().iter().flat_map(|device| EXACT.map(|sampler| (device, sampler))) {
        let fit = Mcmc::new(&model).sampler(sampler).chains(32).warmup(150).draws(400).seed(1).run(device).unwrap();
        for (name, mean, sd) in MOMENTS {
            assert_mean(fit.summary(), name, mean);
            assert_sd(fit.summary(), name, sd);
        }
        assert!(fit.summary().gradients > 0 && fit.stats().any(|(name, _)| name == "energy"));
    }
}

/// 40 groups, 300 rows, a design matrix and a recurrence: each kind of loop that a gradient needs.
fn linear_model() -> Model {
    let source = "data g, X, y\na[g] ~ normal(0, 1)\nw[5] ~ normal(0, 1)\nz[6] ~ normal(0, 1)
u[0] = z[0]\nu[t] = 0.5 * u[t - 1] + z[t] for t in 1..6\ny ~ normal(a[g] + X @ w, 1)\n1 ~ normal(u, 1)";
    let numbers = |from: usize, count: usize| (from..from + count).map(noise).collect::<Vec<_>>();
    let groups: Vec<f64> = (0..300).map(|row| f64::from(row * 7 % 40)).collect();
    Model::builder(source)
        .vector("g", &groups)
        .matrix("X", 300, 5, &numbers(1, 1500))
        .vector("y", &numbers(2000, 300))
        .build()
        .unwrap()
}

/// With a fixed, tiny step and no adaptation, a draw is a function of the gradients alone.
#[test]
fn gradients_move_chains_alike_on_every_lowering() {
    let model = linear_model();
    let Some(gpu) = gpu() else { return };
    for (sampler, chains) in [(Sampler::Hmc, 2), (Sampler::Nuts, 20), (Sampler::Laps, 20)] {
        let settings = Mcmc::new(&model).sampler(sampler).metric(Metric::Unit).step_size(0.02).init(Init::Prior);
        let settings = settings.chains(chains).warmup(0).draws(1).seed(1);
        let settings = if sampler == Sampler::Nuts { settings.max_depth(3) } else { settings.leapfrogs(8) };
        let (expected, found) =
            (settings.run(&Device::cpu()).unwrap(), settings.run(&gpu.clone().team(1).unwrap()).unwrap());
        for (expected, found) in expected.columns().concat().into_iter().zip(found.columns().concat()) {
            assert_close(found, expected, 1e-3, sampler);
        }
    }
}

#[test]
fn teams_take_gradient_samplers_to_the_same_posterior() {
    let model = linear_model();
    let exact = Mcmc::new(&model).sampler(Sampler::Coordinate).seed(1).run(&Device::cpu()).unwrap();
    let Some(gpu) = gpu() else { return };
    for sampler in [Sampler::Nuts, Sampler::Chees, Sampler::Laps] {
        let settings = Mcmc::new(&model).sampler(sampler).chains(8).warmup(100).draws(100).seed(1);
        let fit = settings.run(&gpu.clone().team(32).unwrap()).unwrap();
        for name in ["a[0]", "a[39]", "w[4]", "z[0]", "z[5]"] {
            assert_mean(fit.summary(), name, exact.summary().parameters[name].mean.unwrap());
            assert!(fit.summary().parameters[name].ess.unwrap() > 100.0, "{sampler:?} {name}");
        }
    }
}

#[test]
fn chees_and_esjd_find_their_lengths_on_a_gaussian() {
    let model = model("x[20] ~ normal(0, 3)");
    for device in devices() {
        for (criterion, expected) in [(Criterion::Chees, 2.25), (Criterion::Esjd, 4.49)] {
            // A small step makes the dynamics nearly exact, as the known answers assume.
            let settings = Mcmc::new(&model)
                .criterion(criterion)
                .metric(Metric::Unit)
                .step_size(0.2)
                .chains(64)
                .warmup(700)
                .draws(10);
            let length =
                settings.seed(1).run(&device).unwrap().summary().gradient.as_ref().unwrap().trajectory_length.unwrap();
            assert_close(length / 3.0, expected, 0.1 * expected, criterion);
        }
    }
}

#[test]
fn every_variant_and_metric_is_right_on_a_ridge() {
    let model = Model::load("correlated_gaussian").unwrap();
    let base = || Mcmc::new(&model).chains(32).seed(1);
    let variants = [
        base().criterion(Criterion::Esjd),
        base().empirical(true),
        base().empirical(true).criterion(Criterion::Esjd),
        base().jitter(Jitter::Uniform).adam_rate(0.1).acceptance_mean(AcceptanceMean::Arithmetic),
        base().leapfrogs(7),
        base().sampler(Sampler::Nuts).init(Init::Pathfinder),
        base().sampler(Sampler::HitAndRun).precondition(Precondition::Pathfinder),
    ];
    let metrics = [Metric::Unit, Metric::Diagonal, Metric::LowRank, Metric::Dense]
        .map(|metric| base().sampler(Sampler::Nuts).metric(metric));
    let mut costs = Vec::new();
    for settings in variants.iter().chain(&metrics) {
        let fit = settings.run(&Device::cpu()).unwrap();
        assert_mean(fit.summary(), "x[0]", 0.939273);
        assert_sd(fit.summary(), "x[0]", 0.097810);
        assert_trusted(fit.summary());
        costs.extend(fit.summary().gradient.as_ref().map(|details| details.sampling_gradients));
    }
    let [.., diagonal, low_rank, dense] = costs[..] else { panic!() };
    assert!(2 * low_rank < diagonal && 2 * dense < diagonal, "{costs:?}");
}

#[test]
fn defaults_cope_with_far_starts_and_wild_scales() {
    let year: Vec<f64> = (2000..2030).map(f64::from).collect();
    let y: Vec<f64> = (1..).zip(&year).map(|(i, year)| 3.0 * year + 1e4 + noise(i)).collect();
    let source = "data year, y\na ~ flat()\nb ~ normal(0, 1000)\ns ~ halfcauchy(100)\nx[4] ~ normal(0, [1e-6, 1, 1e3, 1e6])\ny ~ normal(a + b * year, s)";
    let model = Model::parse(source, [("year", &year), ("y", &y)]).unwrap();
    let centred: f64 = year.iter().zip(&y).map(|(year, y)| (year - 2014.5) * y).sum();
    for (sampler, chains) in [
        (Sampler::Auto, 64),
        (Sampler::Nuts, 4),
        (Sampler::Nuts, 64),
        (Sampler::Chees, 64),
        (Sampler::Hmc, 64),
        (Sampler::Laps, 1024),
    ] {
        let fit = Mcmc::new(&model).sampler(sampler).chains(chains).seed(1).run(&Device::cpu()).unwrap();
        assert_trusted(fit.summary());
        assert_mean(fit.summary(), "b", centred / 2247.5);
        assert_sd(fit.summary(), "x[0]", 1e-6);
        assert_sd(fit.summary(), "x[3]", 1e6);
    }
}

#[test]
fn trouble_makes_a_run_untrusted_and_says_what_to_change() {
    let (funnel, ridge) = (Model::load("funnel").unwrap(), model("x[2] ~ normal(0, [1, 1e4])"));
    for device in devices() {
        let run =
            |settings: Mcmc| settings.chains(32).warmup(100).draws(200).seed(1).run(&device).unwrap().summary().clone();
        let cases = [
            (
                run(Mcmc::new(&funnel)
                    .sampler(Sampler::Nuts)
                    .centring(manychain::Centring::Written)
                    .target_acceptance(0.5)),
                "diverged",
            ),
            (run(Mcmc::new(&ridge).metric(Metric::Unit).max_depth(3)), "saturated"),
            (run(Mcmc::new(&ridge).sampler(Sampler::Hmc).metric(Metric::Unit).step_size(10.0)), "stuck"),
        ];
        for (summary, words) in cases {
            assert!(!summary.trusted && warns(&summary, words), "{words}: {:?}", summary.warnings);
        }
    }
}

#[test]
fn bad_starts_and_settings_are_refused_by_name() {
    let kinked = model("a ~ normal(0, 1)\nb ~ normal(0, 1)\n1 ~ normal(a, 1)\nloglike += sqrt(b - b)");
    let (nowhere, closure) =
        (model("a ~ normal(0, 1)\nloglike += log(-a^2)"), model("a ~ normal(0, 1)").with_likelihood(|p| p[0]));
    let cases = [
        (Mcmc::new(&kinked).sampler(Sampler::Nuts), ["against `b`", "model:4:12"]),
        (Mcmc::new(&nowhere).sampler(Sampler::Chees), ["line 2", "a = "]),
        (Mcmc::new(&closure).sampler(Sampler::Nuts), ["no gradient", "slice"]),
        (Mcmc::new(&nowhere).sampler(Sampler::Laps), ["2 dimensions", "nuts"]),
        (Mcmc::new(&kinked).sampler(Sampler::Nuts).width(1.0), ["`width`", "coordinate, hit-and-run"]),
    ];
    for (settings, words) in cases {
        let error = settings.run(&Device::cpu()).unwrap_err();
        assert!(error.is_bad_input() && words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
    assert!(PriorCheck::new(&kinked, 0).unwrap().warnings[0].contains("against `b`"));
    assert!(PriorCheck::new(&linear_model(), 0).unwrap().gradient_error.unwrap() < 1e-7);
}

#[test]
fn auto_chooses_by_size_smoothness_and_chains() {
    let (smooth, cut) = (model("x[30] ~ normal(0, 1)"), model("x[30] ~ normal(0, 1)\nrequire x[0] > 0"));
    let chosen = |settings: Mcmc| {
        let fit = settings.seed(1).run(&Device::cpu()).unwrap();
        assert_trusted(fit.summary());
        fit.summary().sampler.clone()
    };
    assert_eq!(chosen(Mcmc::new(&smooth)), "chees");
    assert_eq!(chosen(Mcmc::new(&smooth).chains(4)), "nuts");
    assert_eq!(chosen(Mcmc::new(&smooth).width(3.0)), "coordinate");
    assert_eq!(chosen(Mcmc::new(&cut)), "coordinate");
    assert_eq!(chosen(Mcmc::new(&Model::load("line").unwrap())), "coordinate");
}

#[test]
fn pathfinder_fits_a_gaussian_and_knows_when_it_does_not() {
    let run = |name, paths| {
        let model = Model::load(name).unwrap();
        Mcmc::new(&model)
            .sampler(Sampler::Pathfinder)
            .centring(manychain::Centring::Written)
            .chains(paths)
            .draws(4000)
            .seed(1)
            .run(&Device::cpu())
            .unwrap()
    };
    for fit in [run("gaussian", 1), run("gaussian", 8)] {
        assert_trusted(fit.summary());
        assert_mean(fit.summary(), "x[3]", 1.0 / 1.01);
        assert_sd(fit.summary(), "x[3]", 101f64.sqrt().recip());
        assert_close(mean_and_sd(fit.column("x[3]").unwrap()).0, 1.0 / 1.01, 0.01, "resampled draws");
    }
    assert_sd(run("ridge", 4).summary(), "x[0]", 1.0);
    assert!(warns(run("funnel", 8).summary(), "Pareto k"));
}

#[test]
fn smoothing_finds_a_pareto_tails_shape() {
    for shape in [0.2, 0.9] {
        let log_ratios: Vec<f64> = (0..40_000).map(|i| -shape * ((f64::from(i) + 0.5) / 40_000.0).ln()).collect();
        assert_close(SmoothedWeights::new(&log_ratios).pareto_k, shape, 0.02, shape);
    }
}
