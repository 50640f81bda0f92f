//! Gradients against finite differences in f64, and each lowering's against the plain evaluation.

use super::distributions::DISTRIBUTIONS;
use super::{Model, functions};
use crate::graph::Program;
use rand::RngExt;

/// `range` holds each coordinate.
fn assert_gradient(source: &str, range: std::ops::Range<f64>) {
    let given = Model::builder(source).build().unwrap_or_else(|error| panic!("{error}"));
    let (model, mut rng) = (given.unconstrained().unwrap(), crate::random::stream(1, []));
    let height = |point: &[f64]| {
        model.graph.evaluate(&[model.prior, model.likelihood.varying], point).concat().iter().sum::<f64>()
    };
    for _ in 0..5 {
        let point: Vec<f64> = (0..model.dimension).map(|_| rng.random_range(range.clone())).collect();
        let gradient = model.graph.evaluate(model.gradient.as_slice(), &point).concat();
        // Together, as the samplers have them, since a value and its slope may share instructions.
        let outputs = [model.gradient.unwrap(), model.prior, model.likelihood.varying];
        let lowered = Program::<f64>::new(&model.graph, &outputs, model.dimension).evaluate(&point);
        let (found, expected) = (lowered[model.dimension..].iter().sum::<f64>(), height(&point));
        assert!((found - expected).abs() < 1e-9 * (1.0 + expected.abs()), "{source}\n{expected} is lowered to {found}");
        for (k, (&slope, lowered)) in gradient.iter().zip(lowered).enumerate() {
            let at = |shift: f64| {
                height(&point.iter().enumerate().map(|(i, x)| if i == k { x + shift } else { *x }).collect::<Vec<_>>())
            };
            let expected = (8.0 * (at(1e-5) - at(-1e-5)) - (at(2e-5) - at(-2e-5))) / 12e-5;
            assert!(
                (slope - expected).abs() < 1e-6 * (1.0 + expected.abs()),
                "{source}\nelement {k} at {point:?}: {slope} against {expected}"
            );
            assert!(
                (slope - lowered).abs() < 1e-9 * (1.0 + slope.abs()),
                "{source}\nelement {k}: {slope} is lowered to {lowered}"
            );
        }
        let back = given.to_form_of(model, &model.to_given(&point));
        assert!(
            source.contains("periodic") || back.iter().zip(&point).all(|(a, b)| (a - b).abs() < 1e-8),
            "{source}: {point:?} came back as {back:?}"
        );
    }
}

#[test]
fn every_function_has_its_gradient() {
    const ARGUMENTS: &[&str] = &[
        "2.5 + v",
        "-2.5 + v",
        "0.5 + v",
        "v, a",
        "a, v",
        "v, sin(3 * v)",
        "9 * v, 0.5 + a",
        "2",
        "outer(v, v) + diag(2 + v)",
        "a + v, [-1, 0.05, 2], [3, 1, 4]",
        "a + v, [-1, 0.05, 2] + a / 9, v",
        "x * exp(a * x) - v, x, -1 + a, 2",
        "f, v, 0, [0.5, 2]",
        "f, v",
        "v, logistic(a, 2 + v)",
    ];
    for name in functions::names() {
        let mut tested = 0;
        for arguments in ARGUMENTS {
            let start = "a ~ flat()\nv[3] ~ flat()\nf(s, t) = sin(a * s * t + v[0])";
            let source = format!("{start}\nloglike += sin({name}({arguments}))");
            let is_finite = |model: &Model, x| model.log_density(&[x, 0.1, x, 0.1]).unwrap().likelihood.is_finite();
            if Model::builder(&source).build().is_ok_and(|model| is_finite(&model, 0.1) && is_finite(&model, -0.39)) {
                assert_gradient(&source, -0.4..0.4);
                tested += 1;
            }
        }
        assert!(tested > 0, "no arguments suit `{name}`");
    }
}

#[test]
fn every_distribution_has_its_gradient_as_a_prior_and_as_a_likelihood() {
    for distribution in DISTRIBUTIONS {
        let (name, count) = (distribution.name, distribution.arguments.len());
        let arguments = match distribution.arguments[0].0 {
            "n" => ["5", "a", "b"][..count].join(", "),
            _ => ["a", "b", "c"][..count].join(", "),
        };
        let start = "a ~ uniform(0.2, 0.6)\nb ~ uniform(2, 3)\nc ~ lognormal(0, 1)";
        let lines = match distribution.continuous {
            _ if distribution.is_atom() => vec![format!("[0, 1] ~ mixture(a, {name}(0), 1 - a, poisson(b))")],
            _ if distribution.log_tails.is_none() => vec![format!("[0, 1, 1] ~ {name}({arguments})")],
            None => vec![format!("[1, 2, 3] ~ {name}({arguments}) in (1, 4) censored above if [0, 1, 0]")],
            Some(_) => [
                "[0.7, 0.8] ~ #",
                "0.7 ~ # in (0.65, 0.9)",
                "[0.7, 0.8] ~ # censored below if [1, 0] censored above if [0, 1]",
                "x[2] ~ #",
                "x ~ # in (0.65, inf)",
                "x ~ # in (a, 0.9)",
                "x[3] ~ # sorted",
            ]
            .map(|form| form.replace('#', &format!("{name}({arguments})")))
            .into(),
        };
        lines.iter().for_each(|line| assert_gradient(&format!("{start}\n{line}"), -1.0..1.0));
    }
}

#[test]
fn arrays_branches_and_scans_have_their_gradients() {
    let start = "a ~ normal(0, 1)\nv[4] ~ normal(0, 1)\nM[2, 4] ~ normal(0, 1)\nh[100] ~ normal(0, 1)\ng = [3, 0, 3, 1, 1, 1]\n";
    let bodies = [
        "loglike += a / v + v / (2 + a) + a^v[0]^0 + (2 + sin(a))^v",
        "loglike += if a > 0 then sqrt(a) * v else log(-a)",
        "loglike += if v > 0 then log(v) else a",
        "loglike += sin(v[g] * [1, 2, 3, 4, 5, 6]) + sum(exp(v)[g[1:]]) + v[::-1] @ v + sum(v[::2]^3) + (v^2)[1]",
        "loglike += sin(M @ v) + sum(cos([a, 1] @ M)) + sum((M @ columns(v, a))^2) + sum(M[:, 1] * M[1, :2])",
        "loglike += sum(sin(columns(h * 0 + 1, cumsum(h * 0 + 0.01)) @ v[:2] + h))",
        "loglike += sin(cumsum(v * a)) + sum(sin(k * a + v * h[k]) for k in 0..20)",
        "loglike += sum(sum(sin(h[j] * h[k] + a) for j in 0..17) * cos(h[k + 1]) for k in 0..18)",
        "loglike += sum(sin(k * h)[k] + sum(if h[k] > 0 then sqrt(h[k]) * v else 0) for k in 0..20)",
        "u[0] = a\nu[t] = tanh(a * u[t - 1]) + h[t] for t in 1..100\nloglike += sin(u)",
        "u[0] = a\nu[1] = 1\nu[t] = sin(u[t - 2]) * u[t - 1] + v[0] * u[0] for t in 2..9\nloglike += u[-1]",
        "u[0] = v\nu[t] = sin(u[t - 1] * u[t - 1, 0] + M[t - 1]) for t in 1..3\nu[t] = u[t - 1] * a for t in 3..4\nloglike += u",
        "[1, 2, 3] ~ mvnormal(v[1:], [[3, sin(a), 0], [sin(a), 2, 0.1], [0, 0.1, exp(a)]])",
        "x[3] ~ mvnormal(a, [[3, 1, 0], [1, 2, 0.1], [0, 0.1, 1]])",
        "x[3] ~ flat() in ([-inf, 0, 1], [2, inf, 3])\ny[3] ~ normal(0, 1) in (-inf, a) sorted\nloglike += x * y",
        "t = [k / 3 for k in 0..10]\nk(x, y) = exp(a - (x - y)^2 * exp(v[0]))\nsin(t) ~ gp(h[:10], k, t, noise=exp(v[1]))",
        "R[4, 4] ~ lkj(2 + sin(a))\nu[6, 4] ~ mvnormal(v, R)\np[2, 3] ~ dirichlet(exp(v[1:]))\n[2, 0] ~ categorical(p)",
        "p[40] ~ dirichlet(2)\nloglike += p * h[:40]\n[0.2, 0.8] ~ dirichlet(exp(v[2:]))",
        "T[2, 2] ~ dirichlet(2)\n[1, 0, 2, 4] ~ hmm(softmax(v[2:]), T, normal(a, 1), laplace(v, 2))",
        "c[3] ~ normal(0, 1) sorted\n[0, 3, 1, 2] ~ ordered_logistic(v, c)\n[3, 1] ~ categorical_logit(M)",
        "[-1, 1, 2, 3] ~ mixture(softmax(v[1:]), normal(a, 1), gamma(2, exp(v)), cauchy(v, 2))",
        "loglike += cos(true_anomaly(9 * v, sigmoid(a)) + a) + sin(atan2(v, a)) + [sin(h[k] * a) for k in 0..30][:4]",
        "u[0] = 1\nw[0] = v\nu[t] = root(x^3 + x - u[t - 1] - w[t - 1, 0], x, -9, 9) for t in 1..4
w[t] = sin(w[t - 1] * u[t]) for t in 1..4\nloglike += w",
        "loglike += sum(logpdf(h[:2], mvnormal(0, diag(exp(v[:2] + h[k])) + 0.5)) for k in 0..20)",
        "loglike += if a > 0 then sum(cholesky(a * (identity(2) + 1))) else a",
        "loglike += softplus(90 * h)\nloglike += softplus(a * softplus(h) - sigmoid(2 * h))\nloglike += softplus(h)^2",
        "phi ~ uniform(0, 1) periodic\nloglike += cos(2 * pi * phi) + log_ndtr(20 * a)",
    ];
    bodies.iter().for_each(|body| assert_gradient(&format!("{start}{body}"), -1.0..1.0));
}

#[test]
fn the_branch_not_taken_leaves_the_gradient_exact() {
    let model = Model::builder("x ~ normal(0, 1)\n0.3 ~ normal(if x > 0 then sqrt(x) else 0, 0.5)").build().unwrap();
    assert_eq!(
        model.unconstrained().unwrap().gradient_evaluator().unwrap().slopes(&[-1.0]).unwrap()[0].gradient,
        [1.0]
    );
}

#[test]
fn sums_spread_across_the_lanes_keep_their_values() {
    let source = "data x, X, g, h, y\ns ~ halfnormal(1)\nw[5] ~ normal(0, 1)\na[g] ~ normal(0, 1)
y ~ bernoulli_logit(X @ w + a[g] - w[h])\nx ~ student_t(3, s * x^2, s)\nloglike += max(sin(x * s))";
    let lanes = crate::simd::lane_count::<f64>();
    for rows in [128, 303] {
        let column = |value: fn(usize) -> f64, count: usize| (0..count).map(value).collect::<Vec<_>>();
        let builder = Model::builder(source)
            .vector("x", &column(|i| (i as f64).sin(), rows))
            .vector("y", &column(|i| (i % 3 / 2) as f64, rows));
        let builder = builder
            .vector("g", &column(|i| (i * i % 11) as f64, rows))
            .vector("h", &column(|i| (i * i % 5) as f64, rows));
        let given = builder.matrix("X", rows, 5, &column(|i| ((i * i) as f64).cos(), 5 * rows)).build().unwrap();
        let model = given.unconstrained().unwrap();
        let (outputs, point) =
            ([model.likelihood.varying, model.gradient.unwrap()], column(|i| 0.1 * i as f64, model.dimension));
        let spread = Program::<f64>::spread(&model.graph, &outputs, model.dimension, lanes).unwrap();
        let expected = model.graph.evaluate(&outputs, &point).concat().repeat(lanes);
        for (found, expected) in spread.evaluate(&point.repeat(lanes)).into_iter().zip(expected) {
            assert!(
                (found - expected).abs() < 1e-10 * (1.0 + expected.abs()),
                "{rows} rows: {found} against {expected}"
            );
        }
    }
}
