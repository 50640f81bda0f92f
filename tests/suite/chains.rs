//! Slice samplers against known answers, on both backends.

use crate::support::*;
use manychain::summary::RhatKind;
use manychain::{Device, Interval, Mcmc, Model, Precondition, Sampler};

#[test]
fn coordinate_slices_reach_the_funnels_neck() {
    let model = model(&format!("{}derived neck = v < -4", Model::load("funnel").unwrap().source()));
    for (device, interval) in devices()
        .iter()
        .flat_map(|device| [Interval::Doubling, Interval::SteppingOut].map(|interval| (device, interval)))
    {
        let settings =
            Mcmc::new(&model).sampler(Sampler::Coordinate).interval(interval).precondition(Precondition::None);
        let fit = settings.chains(128).warmup(200).draws(1500).seed(1).run(device).unwrap();
        assert_mean(fit.summary(), "neck", 0.091211);
        assert!(fit.summary().parameters["neck"].mcse.unwrap() < 0.01);
    }
}

/// Without its acceptance test, doubling gets the weights of such pieces wrong.
#[test]
fn every_interval_and_cap_keeps_the_weights_of_separate_pieces() {
    let model = model("x ~ uniform(0, 10)\nderived small = x < 0.3\nloglike += if small or x > 1.5 then 0 else -inf");
    for device in devices() {
        for (interval, cap) in
            [(Interval::Doubling, 10), (Interval::Doubling, 2), (Interval::SteppingOut, 3), (Interval::SteppingOut, 0)]
        {
            let width = if interval == Interval::Doubling { 1.0 } else { 3.0 };
            let settings =
                Mcmc::new(&model).interval(interval).max_expansions(cap).width(width).precondition(Precondition::None);
            assert_mean(
                settings.chains(256).warmup(100).draws(1000).seed(1).run(&device).unwrap().summary(),
                "small",
                0.3 / 8.8,
            );
        }
    }
}

#[test]
fn preconditioning_straightens_a_ridge() {
    let model = Model::load("ridge").unwrap();
    for device in devices() {
        let ess = |sampler, precondition| {
            let fit = Mcmc::new(&model)
                .sampler(sampler)
                .precondition(precondition)
                .warmup(200)
                .draws(500)
                .seed(1)
                .run(&device)
                .unwrap();
            assert_mean(fit.summary(), "x[0]", 0.0);
            assert_sd(fit.summary(), "x[1]", 1.0);
            assert!(fit.summary().slices.expansions > 0 && fit.summary().slices.shrinks > 0);
            (fit.summary().parameters[0].ess.unwrap(), fit.summary().sampler.clone())
        };
        let given = Precondition::Covariance(vec![1.0, 0.98, 0.98, 1.0]);
        assert!(
            ess(Sampler::Coordinate, Precondition::Warmup).0 < 2000.0
                && ess(Sampler::HitAndRun, Precondition::None).0 < 4000.0
        );
        assert!(
            ess(Sampler::HitAndRun, Precondition::Warmup).0 > 20_000.0 && ess(Sampler::HitAndRun, given).0 > 20_000.0
        );
        assert_eq!(ess(Sampler::Auto, Precondition::Warmup).1, "hit-and-run");
    }
}

#[test]
fn defaults_get_known_posteriors() {
    let year: Vec<f64> = (2000..2030).map(f64::from).collect();
    let y: Vec<f64> = year.iter().map(|year| 3.0 * year + 1e4).collect();
    let uncentred =
        Model::parse("data year, y\na ~ flat()\nb ~ flat()\ny ~ normal(a + b * year, 1)", [("year", &year), ("y", &y)])
            .unwrap();
    let cases = [
        (Model::load("eight_schools").unwrap(), "tau", 3.598, 3.22),
        (Model::load("banana").unwrap(), "y", 0.0, 19f64.sqrt()),
        (model("x ~ normal(0, 1)\n0.3 ~ normal(if x > 0 then sqrt(x) else 0, 0.5)"), "x", -0.273398, 0.825663),
        (model("phi ~ uniform(0, 2 * pi) periodic\nloglike += 50 * cos(phi - 0.05)"), "phi", 0.05, 0.142140),
        (model("x[6] ~ uniform(-1, 1)\n0.3 ~ normal(x, 10^-[1, 2, 3, 4, 5, 6])"), "x[5]", 0.3, 1e-6),
        (uncentred, "b", 3.0, 0.021094),
        // From a poor start under flat priors, slices once carried chains out to 1e19.
        (
            Model::parse(
                "data y\nm ~ flat()\ns ~ halfcauchy(2.5)\ny ~ normal(m, s)",
                [("y", (1..=400).map(|i| 1e4 + f64::from(i % 2 * 2 - 1)).collect::<Vec<_>>())],
            )
            .unwrap(),
            "m",
            1e4,
            0.0501,
        ),
    ];
    for (device, (model, name, mean, sd)) in
        devices().iter().flat_map(|device| cases.iter().map(move |case| (device, case)))
    {
        let fit = Mcmc::new(model).seed(1).run(device).unwrap();
        assert_trusted(fit.summary());
        assert_mean(fit.summary(), name, *mean);
        assert_sd(fit.summary(), name, *sd);
    }
}

#[test]
fn many_short_chains_use_nested_rhat() {
    let run = |name, warmup| {
        let model = Model::load(name).unwrap();
        Mcmc::new(&model)
            .sampler(Sampler::Coordinate)
            .centring(manychain::Centring::Written)
            .chains(2048)
            .warmup(warmup)
            .draws(1)
            .seed(1)
            .run(&Device::cpu())
            .unwrap()
    };
    let (mixed, unmixed) = (run("line", 100), run("funnel", 10));
    assert_eq!(mixed.summary().rhat_kind, Some(RhatKind::Nested));
    assert_trusted(mixed.summary());
    assert!(!unmixed.summary().trusted && warns(unmixed.summary(), "nested R-hat"));
}

#[test]
fn chains_that_cannot_converge_say_why() {
    let modes = model("x[8] ~ uniform(-10, 10)\nloglike += logaddexp(-sum((x + 4)^2) / 2, -2 * sum((x - 4)^2))");
    let improper = model("x ~ flat()");
    for device in devices() {
        for (model, chains, words) in
            [(&modes, 32, "chains disagree"), (&modes, 512, "chains disagree"), (&improper, 32, "improper")]
        {
            let fit = Mcmc::new(model)
                .sampler(Sampler::Coordinate)
                .chains(chains)
                .warmup(100)
                .draws(100)
                .seed(1)
                .run(&device)
                .unwrap();
            assert!(!fit.summary().trusted && warns(fit.summary(), words), "{:?}", fit.summary().warnings);
        }
    }
    let noisy =
        model("x ~ uniform(-5, 5)").with_likelihood(|p| -0.5 * p[0] * p[0] + 10.0 * rand::random::<f64>().ln().abs());
    assert!(warns(Mcmc::new(&noisy).warmup(10).draws(50).run(&Device::cpu()).unwrap().summary(), "same value twice"));
}

#[test]
fn draws_do_not_depend_on_threads() {
    use Sampler::*;
    let model = Model::load("eight_schools").unwrap();
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let chains =
            [Coordinate, HitAndRun, Elliptical, Stretch, Metropolis, Tempering, Nuts, Chees, Laps].map(|sampler| {
                let settings = Mcmc::new(&model)
                    .sampler(sampler)
                    .chains(if sampler == Tempering { 37 } else { 333 })
                    .warmup(12)
                    .draws(4)
                    .seed(7);
                let run = pool.install(|| settings.run(&Device::cpu())).unwrap();
                (
                    run.columns().to_vec(),
                    run.stats().map(|(_, values)| values.to_vec()).collect::<Vec<_>>(),
                    run.summary().evaluations,
                )
            });
        let nested = pool.install(|| manychain::Nested::new(&model).live(600).seed(7).run(&Device::cpu())).unwrap();
        (chains, nested.columns().to_vec(), nested.log_evidence())
    };
    // With many threads, no lane takes a second chain.
    let alone = run(1);
    assert!(alone == run(3) && alone == run(16));
}

#[test]
fn teams_sample_the_same_posterior() {
    let y: Vec<f64> = (1..=300).map(|i| 3.0 + noise(i)).collect();
    let model = Model::parse("data y\nw[40] ~ normal(0, 1)\nmu ~ flat()\ny ~ normal(mu, 1)", [("y", &y)]).unwrap();
    let Some(gpu) = gpu() else { return };
    let fit = Mcmc::new(&model)
        .sampler(Sampler::Coordinate)
        .chains(8)
        .warmup(20)
        .draws(100)
        .seed(1)
        .run(&gpu.team(32).unwrap())
        .unwrap();
    assert_mean(fit.summary(), "mu", mean_and_sd(&y).0);
    assert_sd(fit.summary(), "mu", 300f64.sqrt().recip());
    assert_sd(fit.summary(), "w[39]", 1.0);
}

#[test]
fn a_long_run_is_thinned_in_memory_and_whole_in_its_steps() {
    let model = model("x[255] ~ normal(0, 1)");
    let mut state = Mcmc::new(&model).steps(1).chains(2).warmup(0).draws(70_001).seed(1).start(&Device::cpu()).unwrap();
    let mut second_chain = Vec::new();
    while state.step().unwrap() {
        if let Some(block) = state.latest() {
            assert_eq!(block.first_draw, second_chain.len());
            second_chain.extend(block.rows[block.rows.len() / 2..].iter().step_by(block.width));
        }
    }
    let fit = state.finish().unwrap();
    assert_eq!((second_chain.len(), fit.summary().mcmc.as_ref().unwrap().thin), (70_001, 3));
    assert_eq!(
        fit.column("x[0]").unwrap()[fit.draws()..],
        second_chain.into_iter().skip(2).step_by(3).collect::<Vec<f64>>()
    );
}

/// The narrow mode holds half the mass, and about one start in 300 leads to it.
#[test]
fn more_chains_search_for_modes_from_more_points() {
    let source = "x[4] ~ uniform(-10, 10)
loglike += logaddexp(-0.5 * sum(x^2), -0.5 * sum((x - 8)^2) / 0.2^2 - 4 * log(0.2))";
    let model = model(source);
    for (sampler, seed) in [Sampler::Coordinate, Sampler::Chees].into_iter().flat_map(|own| [(own, 1), (own, 2)]) {
        let settings = Mcmc::new(&model).sampler(sampler).chains(8192).warmup(100).draws(100).seed(seed);
        let run = settings.run(&Device::cpu()).unwrap();
        assert!(run.columns()[0].iter().any(|&x| x > 7.0), "{sampler} {seed}");
        assert!(!run.summary().trusted, "{sampler} {seed}");
    }
}
