//! Small problems of the kinds that trouble samplers, under default settings. The answers are from closed forms or quadrature.
//!
//! `cargo test --release --test suite -- --ignored hard` runs the slow ones.

use crate::support::*;
use manychain::{Device, Mcmc, Model, Nested, Precision, Sampler, Summary};
use std::sync::atomic::{AtomicU64, Ordering};

struct Case {
    name: &'static str,
    model: Model,
    log_evidence: f64,
    /// A column, its mean, and its sd if that is known.
    moments: Vec<(&'static str, f64, f64)>,
}

const UNKNOWN: f64 = f64::NAN;

fn case(name: &'static str, source: &str, log_evidence: f64, moments: &[(&'static str, f64, f64)]) -> Case {
    with_data(name, source, &[], log_evidence, moments)
}

/// Each column is a function of the row's number, from 1, and its noise.
type Column<'a> = (&'a str, usize, fn(f64, f64) -> f64);

fn with_data(
    name: &'static str,
    source: &str,
    data: &[Column],
    log_evidence: f64,
    moments: &[(&'static str, f64, f64)],
) -> Case {
    let data = data
        .iter()
        .map(|&(name, rows, value)| (name, (1..=rows).map(|i| value(i as f64, noise(i))).collect::<Vec<_>>()));
    Case { name, model: Model::parse(source, data).unwrap(), log_evidence, moments: moments.to_vec() }
}

fn plateaus_and_branches() -> Vec<Case> {
    let square = |term: &str| format!("x[2] ~ uniform(-10, 10)\nq = sum(x^2)\nderived far = q > 9\nloglike += {term}");
    let floor =
        |depth: &str| format!("x ~ uniform(-50, 50)\nloglike += if x > 0 then -x^2 / 2 - log(2 * pi) / 2 else {depth}");
    let ordered =
        |rest: &str| format!("a ~ uniform(0, 1)\nb ~ uniform(0, 1)\nc ~ uniform(0, 1)\nloglike += log(c)\n{rest}");
    let half_normal = [("x", 0.797885, 0.602810)];
    vec![
        case("constant", "x[3] ~ normal(0, 1)\nloglike += -2.5", -2.5, &[("x[0]", 0.0, 1.0)]),
        case(
            "step",
            "x[2] ~ uniform(0, 1)\nderived inner = max(abs(x - 0.5)) < 0.1\nloglike += inner * log(20)",
            0.565314,
            &[("inner", 0.454545, UNKNOWN)],
        ),
        case(
            "mostly excluded",
            &square("if q < 4 then -q / 2 - log(2 * pi) else -inf"),
            -6.136878,
            &[("x[0]", 0.0, UNKNOWN)],
        ),
        case("floor", &square("max(-q / 2, -4.5)"), -3.655166, &[("far", 0.399260, UNKNOWN)]),
        case("-1e300", &floor("-1e300"), -5.298317, &half_normal),
        case("-1e30", &floor("-1e30"), -5.298317, &half_normal),
        case("-1e16", &floor("-1e16"), -5.298317, &half_normal),
        case("NaN", "x ~ uniform(-1, 3)\n1 ~ normal(sqrt(x), 0.2)", -0.693372, &[("x", 1.119538, 0.410709)]),
        case(
            "branch not taken",
            "x ~ normal(0, 1)\n0.3 ~ normal(if x > 0 then sqrt(x) else 0, 0.5)\nderived low = x < 0",
            -0.576820,
            &[("x", -0.273398, 0.825663), ("low", 0.593263, UNKNOWN)],
        ),
        case(
            "periodic",
            "phi ~ uniform(0, 2 * pi) periodic\nloglike += 50 * cos(phi - 0.05)\nderived far = phi > pi",
            47.127576,
            &[("phi", 0.05, 0.142140), ("far", 0.362185, UNKNOWN)],
        ),
        case(
            "derived",
            "x ~ normal(0, 1)\n1 ~ normal(x, 1)\nderived u = exp(x)\nderived v = x^2",
            -1.515512,
            &[("u", 2.117, UNKNOWN), ("v", 0.75, UNKNOWN)],
        ),
        case("required", &ordered("require a < b < c"), -0.287682, &[("c", 0.8, UNKNOWN)]),
        case("cut", &ordered("loglike += if a < b < c then 0 else -inf"), -2.079442, &[("c", 0.8, UNKNOWN)]),
    ]
}

/// f32 is enough for these, once the model is shifted and scaled.
fn offsets_and_units() -> Vec<Case> {
    let dates: [Column; 2] =
        [("n", 40, |i, _| 10.0 * (i - 1.0)), ("t", 40, |i, e| 2459000.25 + 35.0 * (i - 1.0) + 0.0005 * e)];
    let strain: [Column; 2] =
        [("s", 64, |i, _| (0.3 * i).sin()), ("h", 64, |i, e| 1e-23 * (2.0 * (0.3 * i).sin() + e))];
    vec![
        case("far tail", "m ~ normal(40, 1)\nloglike += log_ndtr(-m)", -404.262491, &[("m", 19.975062, 0.707545)]),
        case(
            "large offset",
            "x[2] ~ uniform(-10, 10)\n0 ~ normal(x, 1)\nloglike += -1e8",
            -1e8 - 5.991465,
            &[("x[0]", 0.0, 1.0)],
        ),
        case(
            "GPS time",
            "tc ~ uniform(1300000000.0, 1300000000.2)\n1300000000.1234 ~ normal(tc, 0.001)",
            1.609438,
            &[("tc", 1300000000.1234, 0.001)],
        ),
        with_data(
            "Julian dates",
            "data n, t\nt0 ~ normal(2459000.2, 0.1)\nP ~ normal(3.5, 0.001)\nt ~ normal(t0 + P * n, 0.0005)",
            &dates,
            233.434063,
            &[("t0", 2459000.2498985, 1.552e-4), ("P", 3.50000008, 6.849e-7)],
        ),
        with_data(
            "tiny units",
            "data s, h\nA ~ normal(0, 1e-22)\nh ~ normal(A * s, 1e-23)",
            &strain,
            3295.128618,
            &[("A", 1.825092e-23, 0.178039e-23)],
        ),
    ]
}

fn unequal_modes() -> Case {
    let source = "x[8] ~ uniform(-10, 10)\nmode(centre, sd) = sum(-((x - centre) / sd)^2 / 2 - log(sd * sqrt(2 * pi)))
loglike += logaddexp(log(0.7) + mode(-4, 1), log(0.3) + mode(4, 0.5))\nderived upper = x[0] > 0";
    case("unequal modes", source, -23.965858, &[("upper", 0.3, UNKNOWN)])
}

fn slow_cases() -> Vec<Case> {
    let process: [Column; 2] = [("t", 50, |i, _| 0.1 * i), ("y", 50, |i, e| (0.1 * i).sin() + 1e-4 * e)];
    vec![
        with_data(
            "a million rows",
            "data y\nmu ~ normal(0, 10)\ny ~ normal(mu, 1)",
            &[("y", 1_000_000, |_, e| 3.0 + e)],
            -1419162.604,
            &[("mu", 2.998657004, 0.001)],
        ),
        with_data(
            "ill-conditioned process",
            "data t, y\nl ~ uniform(0.5, 5)\nk(a, b) = exp(-(a - b)^2 / (2 * l^2))\ny ~ gp(0, k, t, noise=1e-4)",
            &process,
            319.6242,
            &[("l", 2.22625, 0.14464)],
        ),
        case(
            "five decades",
            "x[6] ~ uniform(-1, 1)\n0.3 ~ normal(x, [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])",
            -4.158883,
            &[("x[0]", 0.3, 0.1), ("x[5]", 0.3, 1e-6)],
        ),
    ]
}

impl Case {
    fn assert_right(&self, summary: &Summary) {
        println!("{}: {} on {}, {:.2} s", self.name, summary.sampler, summary.device.name, summary.seconds.total);
        assert_trusted(summary);
        if let Some(found) = summary.log_evidence {
            // The answers have seven digits or more.
            assert_close(found.mean, self.log_evidence, 3.0 * found.sd + 1e-3, (self.name, &summary.device.name));
        }
        for &(column, mean, sd) in &self.moments {
            assert_mean(summary, column, mean);
            if sd.is_finite() {
                assert_sd(summary, column, sd);
            }
        }
    }

    /// By nested sampling, and by chains.
    fn run(&self, device: &Device) -> [Summary; 2] {
        let nested = Nested::new(&self.model).seed(1).run(device).unwrap().summary().clone();
        let both = [nested, Mcmc::new(&self.model).seed(1).run(device).unwrap().summary().clone()];
        both.iter().for_each(|summary| self.assert_right(summary));
        both
    }
}

#[test]
fn plateaus_branches_and_constraints_are_right() {
    devices().iter().for_each(|device| plateaus_and_branches().iter().for_each(|case| _ = case.run(device)));
}

#[test]
fn offsets_and_tiny_units_stay_in_f32() {
    for device in devices().into_iter().chain([Device::cpu().precision(Precision::F32).unwrap()]) {
        for summary in offsets_and_units().iter().flat_map(|case| case.run(&device)) {
            assert_eq!((&summary.device, &summary.warnings[..]), (&device.info(), &[][..]));
        }
    }
}

#[test]
#[ignore = "slow"]
fn long_sums_poor_conditioning_and_wild_scales_are_right() {
    for device in devices() {
        for case in slow_cases() {
            // A software driver would take many minutes over the default live points.
            match device.info().software && case.name == "a million rows" {
                true => case.assert_right(Nested::new(&case.model).live(200).seed(1).run(&device).unwrap().summary()),
                false => _ = case.run(&device),
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_spike_is_found_at_depth_and_modes_keep_their_weights() {
    let source = "x[10] ~ uniform(-0.5, 0.5)\npeak(sd) = sum(-(x / sd)^2 / 2 - log(sd * sqrt(2 * pi)))
loglike += logaddexp(log(0.1) + peak(0.1), log(0.9) + peak(0.01))";
    let (spike, modes) = (case("spike", source, 0.0, &[]), unequal_modes());
    for device in devices() {
        spike.assert_right(Nested::new(&spike.model).depth(45.0).seed(1).run(&device).unwrap().summary());
        modes.assert_right(Nested::new(&modes.model).seed(1).run(&device).unwrap().summary());
        let chains = Mcmc::new(&modes.model).seed(1).run(&device).unwrap();
        if !warns(chains.summary(), "chains disagree") {
            modes.assert_right(chains.summary());
        }
    }
}

#[test]
#[ignore = "slow"]
fn errors_of_the_evidence_and_of_a_modes_weight_match_their_scatter() {
    let ratio = |found: Vec<(f64, f64)>, truth: f64| {
        let (values, errors): (Vec<f64>, Vec<f64>) = found.into_iter().unzip();
        let (mean, scatter) = mean_and_sd(&values);
        assert_close(mean, truth, 3.0 * scatter / 50f64.sqrt(), "the mean over seeds");
        println!("{truth}: scatter over reported error is {:.2}", scatter / mean_and_sd(&errors).0);
        assert_close(scatter / mean_and_sd(&errors).0, 1.01, 0.31, truth);
        values
    };
    let over_seeds = |settings: Nested| {
        (0..50)
            .map(|seed| settings.clone().seed(seed).run(&Device::cpu()).unwrap().summary().clone())
            .collect::<Vec<_>>()
    };
    let gaussian = model("x[5] ~ uniform(-10, 10)\n0 ~ normal(x, 1)");
    let usual = Nested::new(&gaussian);
    for settings in [1, 50, 250].map(|delete| usual.clone().live(500).delete(delete)).into_iter().chain([usual.clone()])
    {
        ratio(
            over_seeds(settings)
                .iter()
                .filter_map(|run| run.log_evidence)
                .map(|found| (found.mean, found.sd))
                .collect(),
            -14.978661,
        );
    }
    let runs = over_seeds(Nested::new(&unequal_modes().model));
    let weights = ratio(
        runs.iter()
            .map(|run| &run.parameters["upper"])
            .map(|upper| (upper.mean.unwrap(), upper.mcse.unwrap()))
            .collect(),
        0.3,
    );
    assert!(weights.iter().all(|weight| (0.1..0.6).contains(weight)), "{weights:?}");
}

#[test]
fn thin_modes_that_lie_across_each_other_get_directions_of_their_own() {
    let source = "x[4] ~ uniform(-10, 10)\nderived upper = x[0] > 0
mode(along, across, rest) = -(along^2 + (across / 1e-4)^2 + sum(rest^2)) / 2 - log(1e-4 * (2 * pi)^2)
a = x - 4\nb = x + 4
loglike += logaddexp(mode((a[0] + a[1]) / sqrt(2), (a[0] - a[1]) / sqrt(2), a[2:]), mode((b[2] - b[3]) / sqrt(2), (b[2] + b[3]) / sqrt(2), b[:2])) - log(2)";
    let modes = case("crossed modes", source, -4.0 * 20f64.ln(), &[("upper", 0.5, UNKNOWN)]);
    let run = Nested::new(&modes.model).live(2048).seed(1).run(&Device::cpu()).unwrap();
    modes.assert_right(run.summary());
    assert!(run.summary().nested.as_ref().unwrap().steps[1] <= 96, "{:?}", run.summary().nested);
}

#[test]
fn a_posterior_without_end_is_diagnosed() {
    use Sampler::*;
    let (flat, pole) = (model("x[2] ~ flat()"), model("x ~ uniform(-1, 1)\nloglike += -2 * log(abs(x))"));
    for device in devices() {
        let samplers: &[Sampler] =
            if device.info().software { &[Auto] } else { &[Auto, Block, Ensemble, Stretch, Metropolis, Nuts, Chees] };
        for &sampler in samplers {
            let run = Mcmc::new(&flat).sampler(sampler).chains(8).warmup(100).draws(100).seed(1).run(&device).unwrap();
            assert!(
                !run.summary().trusted && warns(run.summary(), "improper"),
                "{sampler}: {:?}",
                run.summary().warnings
            );
        }
    }
    for model in [pole, model("x ~ normal(0, 1)\nloglike += x^2")] {
        let run = Nested::new(&model).live(200).seed(1).run(&Device::cpu()).unwrap();
        assert!(!run.summary().trusted && warns(run.summary(), "improper"), "{:?}", run.summary().warnings);
    }
}

#[test]
fn a_likelihood_that_does_not_repeat_is_diagnosed() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let noisy = model("x ~ uniform(-5, 5)")
        .with_likelihood(|x| -0.5 * x[0] * x[0] + noise(CALLS.fetch_add(1, Ordering::Relaxed) as usize % 100_003));
    let nested = Nested::new(&noisy).live(200).seed(1).run(&Device::cpu()).unwrap().summary().clone();
    let chains = Mcmc::new(&noisy).seed(1).run(&Device::cpu()).unwrap().summary().clone();
    for summary in [nested, chains] {
        assert!(!summary.trusted && warns(&summary, "does not repeat"), "{:?}", summary.warnings);
    }
}

#[test]
#[ignore = "slow"]
fn a_hierarchy_at_odds_with_its_prior_has_an_honest_error() {
    let y: Vec<f64> = (0..10).map(|group| 5.0 * (2.3 * f64::from(group)).sin()).collect();
    let source = "data y\ntau ~ halfnormal(0.1)\na[10] ~ normal(0, tau)\ny ~ normal(a, 0.3)";
    let model = Model::parse(source, [("y", &y)]).unwrap();
    // With the groups integrated out, each y is normal with the variance tau^2 + 0.3^2.
    let log_normal = |x: f64, variance: f64| -0.5 * (x * x / variance + (std::f64::consts::TAU * variance).ln());
    let density = |tau: f64| {
        2.0 * (log_normal(tau, 0.01) + y.iter().map(|&y| log_normal(y, tau * tau + 0.09)).sum::<f64>()).exp()
    };
    let exact = (0..4000).map(|i| density(f64::from(i) / 1000.0) / 1000.0).sum::<f64>().ln();
    let square = |seed| {
        let found = Nested::new(&model).live(1024).seed(seed).run(&Device::cpu()).unwrap().log_evidence();
        ((found.mean - exact) / found.sd).powi(2)
    };
    // Honest errors pass this limit 199 times in 200.
    let rms = ((0..60).map(square).sum::<f64>() / 60.0).sqrt();
    assert!(rms < 1.27, "{rms}");
}
