//! Every sampler against closed-form answers.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Move, Sampler};

/// Correlated normal weights, and a positive, a bounded and a periodic parameter.
const CONJUGATE: &str = "
w[2] ~ normal(0, 1)
rate ~ gamma(2, 1)
p ~ uniform(0, 1)
phi ~ uniform(0, 2 * pi) periodic
1 ~ normal(w[0] + w[1], 0.5)
3 ~ poisson(rate)
2 ~ binomial(6, p)
loglike += 2 * cos(phi - 0.1)
derived product = w[0] * w[1]
derived alignment = cos(phi - 0.1)";
/// The modified Bessel functions of order 0 and 1 at 2.
const BESSEL: [f64; 2] = [2.279585302336067, 1.590636854637329];

fn every_sampler(model: &Model) -> Vec<Mcmc<'_>> {
    use Sampler::*;
    let named = |sampler| Mcmc::new(model).sampler(sampler).seed(1);
    let plain = [
        Auto, Coordinate, HitAndRun, Block, Ensemble, Stretch, Elliptical, Metropolis, Tempering, Hmc, Nuts, Chees,
        Laps, Pathfinder,
    ];
    let moves = [Move::Gaussian, Move::Kde, Move::Global].map(|kind| named(Ensemble).moves(vec![(kind, 1.0)]));
    let others = [
        named(Block).blocks(vec![vec!["w[1]".into(), "rate".into(), "phi".into()]]),
        named(Ensemble).moves(vec![(Move::Differential, 3.0), (Move::Global, 1.0)]),
        named(Stretch).moves(vec![(Move::Differential, 1.0)]),
        named(Stretch).moves(vec![(Move::Differential, 1.0), (Move::Stretch, 1.0)]),
    ];
    plain.map(named).into_iter().chain(moves).chain(others).collect()
}

fn assert_conjugate(summary: &manychain::Summary) {
    let means = [
        ("w[0]", 4.0 / 9.0),
        ("rate", 2.5),
        ("p", 0.375),
        ("phi", 0.1),
        ("product", -20.0 / 81.0),
        ("alignment", BESSEL[1] / BESSEL[0]),
    ];
    means.into_iter().for_each(|(name, mean)| assert_mean(summary, name, mean));
    let variances = [("w[1]", 5.0 / 9.0), ("rate", 1.25), ("p", 15.0 / 576.0f64)];
    variances.into_iter().for_each(|(name, variance)| assert_sd(summary, name, variance.sqrt()));
    let log_evidence = -2.0 / 9.0 - 0.5 * (std::f64::consts::TAU * 2.25).ln() + (BESSEL[0] / 56.0).ln();
    let refined = summary.refined_log_evidence.map(|refined| (refined.mean, refined.sd));
    for (mean, sd) in summary.log_evidence.map(|own| (own.mean, own.sd)).into_iter().chain(refined) {
        assert_close(mean, log_evidence, 4.0 * sd, &summary.sampler);
    }
}

#[test]
fn every_sampler_finds_a_conjugate_posterior_on_both_backends() {
    let model = model(CONJUGATE);
    for device in devices() {
        for settings in every_sampler(&model) {
            let run = settings.refine(true).run(&device).unwrap();
            assert_trusted(run.summary());
            assert!(run.summary().refined_log_evidence.is_some(), "{:?}", run.summary().warnings);
            assert_conjugate(run.summary());
        }
    }
}

#[test]
fn a_team_of_lanes_shares_a_chain_of_each_machine() {
    let (model, Some(gpu)) = (model(CONJUGATE), gpu()) else { return };
    for sampler in [Sampler::Elliptical, Sampler::Stretch] {
        let settings = Mcmc::new(&model).sampler(sampler).chains(16).warmup(40).draws(200).seed(1);
        assert_conjugate(settings.run(&gpu.clone().team(32).unwrap()).unwrap().summary());
    }
}

fn two_modes(dimension: f64) -> Model {
    let source =
        Model::load("two_modes").unwrap().source().to_owned() + "derived lighter = if sum(x) > 0 then 1 else 0";
    Model::builder(&source).set("D", &[dimension]).build().unwrap()
}

#[test]
fn tempering_weighs_distant_modes_and_finds_their_evidence() {
    for device in devices() {
        let run = Mcmc::new(&two_modes(10.0)).sampler(Sampler::Tempering).seed(1).run(&device).unwrap();
        let (summary, evidence) = (run.summary(), run.summary().log_evidence.unwrap());
        assert_trusted(summary);
        assert_mean(summary, "lighter", 0.2);
        assert_close(evidence.mean, -10.0 * 20f64.ln(), 4.0 * evidence.sd, &device);
        let ladder = summary.tempering.as_ref().unwrap();
        assert!(
            ladder.round_trips > 500 && ladder.rejections.iter().all(|rate| (0.3..0.6).contains(rate)),
            "{ladder:?}"
        );
    }
}

#[test]
fn the_global_move_weighs_distant_modes() {
    for device in devices() {
        let model = two_modes(2.0);
        let run =
            Mcmc::new(&model).sampler(Sampler::Ensemble).moves(vec![(Move::Global, 1.0)]).seed(1).run(&device).unwrap();
        assert_trusted(run.summary());
        assert_mean(run.summary(), "lighter", 0.2);
    }
}

#[test]
fn errors_match_the_scatter_over_seeds() {
    let (excluded, model) = (Model::load("excluded").unwrap(), model("x[4] ~ normal(0, 1)"));
    let rms = |z: &dyn Fn(u64) -> f64| ((0..40).map(|seed| z(seed).powi(2)).sum::<f64>() / 40.0).sqrt();
    for ladders in [1, 16] {
        let ratio = rms(&|seed| {
            let settings =
                Mcmc::new(&excluded).sampler(Sampler::Tempering).chains(ladders).warmup(200).draws(3200 / ladders);
            let found = settings.seed(seed).run(&Device::cpu()).unwrap().summary().log_evidence.unwrap();
            (found.mean + 0.509789) / found.sd
        });
        assert!((0.65..1.4).contains(&ratio), "{ladders} ladders: {ratio}");
    }
    for sampler in [Sampler::Ensemble, Sampler::Stretch] {
        let ratio = rms(&|seed| {
            let run = Mcmc::new(&model)
                .sampler(sampler)
                .chains(8)
                .warmup(50)
                .draws(500)
                .seed(seed)
                .run(&Device::cpu())
                .unwrap();
            run.summary().parameters[0].mean.unwrap() / run.summary().parameters[0].mcse.unwrap()
        });
        assert!((0.65..1.4).contains(&ratio), "{sampler}: {ratio}");
    }
}

#[test]
fn elliptical_slices_take_joint_and_hierarchical_priors() {
    let model = model(
        "f[2] ~ mvnormal([1, -1], [[4, 1], [1, 1]])\n3 ~ normal(f[0], 2)
g ~ normal(0, 1)\ns ~ uniform(1, 2)\na[3] ~ normal(g, s)\nderived squared = (a[0] - g)^2",
    );
    for device in devices() {
        let run = Mcmc::new(&model).sampler(Sampler::Elliptical).seed(1).run(&device).unwrap();
        assert_trusted(run.summary());
        for (name, mean) in [("f[0]", 2.0), ("f[1]", -0.75), ("squared", 7.0 / 3.0), ("s", 1.5)] {
            assert_mean(run.summary(), name, mean);
        }
        let row: Vec<f64> = run.columns()[..model.dimension()].iter().map(|column| column[0]).collect();
        let density = model.log_density(&row).unwrap();
        assert_close(run.log_densities()[0], density.prior + density.likelihood, 1e-4, "the log density of a draw");
    }
}

#[test]
fn a_likelihood_in_rust_runs_under_every_sampler_without_gradients() {
    use Sampler::*;
    let model = model("x[2] ~ normal(0, 1)").with_likelihood(|x| -0.5 * (x[0] - 2.0).powi(2));
    for sampler in [Block, Ensemble, Stretch, Elliptical, Metropolis, Tempering] {
        let run = Mcmc::new(&model).sampler(sampler).refine(true).seed(1).run(&Device::cpu()).unwrap();
        assert_mean(run.summary(), "x[0]", 1.0);
        let refined = run.summary().refined_log_evidence.unwrap();
        assert_close(refined.mean, -1.0 - 0.5 * 2f64.ln(), 4.0 * refined.sd, sampler);
    }
}

#[test]
fn a_sampler_that_cannot_work_is_refused_with_the_reason_and_the_fix() {
    let (bounded, flat) = (
        model("x[5] ~ uniform(0, 1)\ns ~ normal(0, 1) in (0, inf)"),
        model("a ~ normal(0, 1)\nb ~ flat()\n1 ~ normal(b, 1)"),
    );
    let named = |model, sampler| Mcmc::new(model).sampler(sampler);
    let blocks = |names: [&str; 2]| named(&bounded, Sampler::Block).blocks(vec![names.map(String::from).into()]);
    let cases = [
        (named(&bounded, Sampler::Ensemble).chains(11), ["too few for 6 dimensions", "--chains 12"]),
        (named(&bounded, Sampler::Stretch).chains(2), ["too few", "--chains 12"]),
        (named(&bounded, Sampler::Elliptical), ["this model has none", "hit-and-run"]),
        (named(&flat, Sampler::Tempering), ["b ~ flat()", "proper prior"]),
        (Mcmc::new(&flat).refine(true), ["b ~ flat()", "proper prior"]),
        (named(&bounded, Sampler::Stretch).moves(vec![(Move::Kde, 1.0)]), ["no move `kde`", "stretch, differential"]),
        (named(&bounded, Sampler::Ensemble).moves(vec![(Move::Kde, f64::NAN)]), ["`kde`", "positive"]),
        (blocks(["x", "t"]), ["`t`", "x, s"]),
        (blocks(["x", "x[2]"]), ["`x[2]`", "twice"]),
        (named(&bounded, Sampler::Nuts).rungs(4), ["`rungs`", "tempering"]),
    ];
    for (settings, parts) in cases {
        let error = settings.run(&Device::cpu()).unwrap_err();
        assert!(error.is_bad_input() && parts.iter().all(|part| error.to_string().contains(part)), "{error}");
    }
}
