//! Interpolation, integrals, roots and ODEs, against closed forms.

use crate::support::*;
use manychain::{Mcmc, Model, Sampler};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use std::f64::consts::{PI, TAU};

fn value(model: &Model, at: &[f64]) -> f64 {
    model.log_density(at).unwrap().likelihood
}

#[test]
fn integrals_roots_and_odes_have_their_closed_forms() {
    let cases = [
        ("integrate(exp(a * x), x, 0, [1, -2])", (2f64.exp() + (-4f64).exp() - 2.0) / 2.0, 1e-12),
        ("integrate(x * [1, 10], x, 1, a)", 16.5, 1e-12),
        ("integrate(integrate(x * y, y, 0, x), x, 0, a)", 2.0, 1e-12),
        ("integrate(exp(-a * x^2), x, -inf, inf)", (PI / 2.0).sqrt(), 1e-6),
        ("integrate(exp(-a * x), x, 1, inf) + integrate(exp(x), x, -inf, a)", 0.5 / 2f64.exp() + 2f64.exp(), 1e-6),
        ("root(x^2 - a * [1, 8], x, 0, 100)", 2f64.sqrt() + 4.0, 1e-12),
        ("root(a - exp(x), x, -50, 500)", 2f64.ln(), 1e-12),
        ("root(integrate(exp(t), t, 0, x) - a, x, 0, 3)", 3f64.ln(), 1e-12),
        ("[1, 2, 3][root(x^2 - 4, x, 0, 4)] * a", 6.0, 1e-12),
        ("ode(decay, 3, 1, [2, 1, 1.5, 2])", 3.0 * (1.0 + 2.0 * (-3f64).exp() + (-1.25f64).exp()), 1e-7),
        ("ode(spring, [1, 0], 0, 3) @ [1, 10]", 6f64.cos() - 20.0 * 6f64.sin(), 1e-5),
        ("ode(decay, [k for k in 0..12], 0, [0, 1])", 66.0 * (1.0 + (-1f64).exp()), 1e-6),
    ];
    for (formula, expected, tolerance) in cases {
        let start = "a ~ flat()\ndecay(t, z) = -a * t * z\nspring(t, z) = [z[1], -a^2 * z[0]]";
        assert_close(value(&model(&format!("{start}\nloglike += {formula}")), &[2.0]), expected, tolerance, formula);
    }
    assert!(value(&model("a ~ flat()\nloglike += root(x^2 + a, x, 0, 1)"), &[1.0]).is_nan());
}

#[test]
fn keplers_equation_holds_for_any_orbit() {
    let [eccentric, real] =
        ["eccentric", "true"].map(|kind| model(&format!("M ~ flat()\ne ~ flat()\nloglike += {kind}_anomaly(M, e)")));
    let mut rng = Rng::seed_from_u64(1);
    for _ in 0..300 {
        let e = [0.0, 0.99, 0.9999, rng.random()][rng.random_range(0..4)];
        let anomaly = rng.random_range(-1.0..1.0f64).powi(5) * PI + TAU * f64::from(rng.random_range(-2..3));
        let at = [anomaly - e * anomaly.sin(), e];
        assert_close(value(&eccentric, &at), anomaly, 1e-13 / (1.0 - e), at);
        let expected = 2.0 * (((1.0 + e) / (1.0 - e)).sqrt() * (anomaly / 2.0).tan()).atan();
        assert_close(value(&real, &at), expected, 1e-13 / (1.0 - e).powf(1.5), at);
    }
    assert!(value(&eccentric, &[1.0, 1.2]).is_nan());
}

#[test]
fn interpolation_agrees_with_a_plain_search_whatever_varies() {
    let mut rng = Rng::seed_from_u64(1);
    for power in [0, 1, 6] {
        let mut knots = vec![-3.0];
        (0..30).for_each(|i| knots.push(knots[i] + 0.01 + rng.random::<f64>().powi(power)));
        let heights: Vec<f64> = (0..31).map(noise).collect();
        let mut places: Vec<f64> = (0..60).map(|_| rng.random_range(-4.0..knots[30] + 1.0)).collect();
        places.extend(&knots);
        let plain = |x: f64| {
            let i = (0..30).rfind(|&i| knots[i] <= x).unwrap_or(0);
            heights[i] + (heights[i + 1] - heights[i]) * ((x - knots[i]) / (knots[i + 1] - knots[i])).clamp(0.0, 1.0)
        };
        let expected: Vec<f64> = places.iter().map(|&x| plain(x)).collect();
        for arguments in
            ["a * x, xs, ys", "a * x, xs[::-1], ys[::-1]", "x, xs, a * ys", "a * x, xs, a * ys", "x, a * xs, ys"]
        {
            let source = format!("data x, xs, ys, y\na ~ flat()\nloglike += max(abs(interp({arguments}) - y))");
            let data = [("x", &places), ("xs", &knots), ("ys", &heights), ("y", &expected)];
            assert_close(value(&Model::parse(&source, data).unwrap(), &[1.0]), 0.0, 1e-11, (power, arguments));
        }
    }
}

#[test]
fn solvers_give_a_known_posterior_on_every_device() {
    // Each mean is its parameter in disguise, so each posterior is normal(0.4, sqrt(0.2)).
    let model = model(
        "p[4] ~ normal(0, 1)\ngrow(t, z) = p[1] * z\nE = eccentric_anomaly(p[3], 0.7)
means = [integrate(2 * x * p[0], x, 0, 1), log(ode(grow, 1, 0, 1)), sinh(root(sinh(x) - p[2], x, -6, 6)), E - 0.7 * sin(E)]
0.5 ~ normal(interp(means, [-20, -1, 20], [-20, -1, 20]), 0.5)",
    );
    for device in devices() {
        let fit =
            Mcmc::new(&model).sampler(Sampler::Nuts).chains(16).warmup(100).draws(150).seed(1).run(&device).unwrap();
        for name in model.column_names() {
            assert_mean(fit.summary(), &name, 0.4);
            assert_sd(fit.summary(), &name, 0.2f64.sqrt());
        }
    }
}

#[test]
fn an_integral_to_infinity_is_right_in_any_units() {
    for integral in [
        "integrate(exp(-x / 1e14) / 1e14, x, 0, inf)",
        "integrate(exp(x * 1e6) * 1e6, x, -inf, 0)",
        "integrate(exp(-abs(x) / 1e9) / 2e9, x, -inf, inf)",
    ] {
        let model = model(&format!("A ~ uniform(0, 10)\n3 ~ normal({}, 0.1)", integral.replacen('(', "(A * ", 1)));
        let fit = Mcmc::new(&model).chains(16).warmup(30).draws(100).seed(1).run(&manychain::Device::cpu()).unwrap();
        assert_mean(fit.summary(), "A", 3.0);
    }
}

#[test]
fn a_pole_is_no_root() {
    assert!(value(&model("a ~ uniform(3, 4)\nloglike += root(tan(x) - a, x, 1.5, 3)"), &[3.5]).is_nan());
}
