//! Both lowerings against the plain f64 evaluation, at the points of short nested runs.

use crate::support::*;
use manychain::{Device, EXCLUDED, Model, Nested, Precision};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

fn lowerings() -> Vec<(Device, f64)> {
    let single = |device: Device| (device.precision(Precision::F32).unwrap(), 2e-4);
    let teams = gpu().into_iter().flat_map(|gpu| [1, 32].map(|lanes| single(gpu.clone().team(lanes).unwrap())));
    [(Device::cpu(), 1e-11), single(Device::cpu())].into_iter().chain(teams).collect()
}

fn assert_lowerings_agree(model: &Model) {
    for (device, tolerance) in lowerings() {
        let run = Nested::new(model).live(24).steps(1).stop(0.999_999).seed(1).run(&device).unwrap();
        for (row, &found) in run.log_likelihoods().iter().enumerate().take(40) {
            let values: Vec<f64> = run.columns()[..model.dimension()].iter().map(|column| column[row]).collect();
            let expected = model.log_density(&values).unwrap().likelihood;
            let expected = if expected.is_nan() { EXCLUDED } else { expected.max(EXCLUDED) };
            assert_close(found, expected, tolerance * (1.0 + expected.abs()), (model.source(), &device, &values));
        }
    }
}

/// A smooth, tame expression: a scalar, or a vector of 40.
fn expression(rng: &mut Rng, depth: usize, is_vector: bool) -> String {
    let leaves: &[&str] =
        if is_vector { &["x", "(X @ w)", "w[g]", "(a * x)"] } else { &["a", "b", "w[1]", "0.7", "-2"] };
    let any = [
        "(# + ?)",
        "(? - #)",
        "(# * ?)",
        "(? / (2 + cos(#)))",
        "sin(#)",
        "tanh(#)",
        "softplus(#)",
        "log1p(#^2)",
        "erf(#)",
        "hypot(#, ?)",
        "logaddexp(#, ?)",
        "max(#, ?)",
        "(3 * # - 1)",
        "-#",
        "abs(#)",
        "exp(-#^2)",
        "sigmoid(#)",
        "lgamma(1 + abs(#))",
        "log_ndtr(sin(#))",
    ];
    let own: &[&str] = match is_vector {
        true => &[
            "(cumsum($) / 10)",
            "$[h]",
            "(X @ $[3:8])",
            "sum(sin(k * % + $) / 20 for k in 0..20)",
            "(columns($, x) @ [%, 1])",
        ],
        false => &[
            "mean($)",
            "max($)",
            "logsumexp($)",
            "$[7]",
            "mean($[1:] * $[:-1])",
            "sum($[k] * x[k] / 20 for k in 0..40)",
            "sd($)",
        ],
    };
    let form = if depth == 0 {
        leaves
    } else if rng.random_bool(0.3) {
        own
    } else {
        &any
    }
    .choose(rng)
    .unwrap();
    filled(rng, form, depth, is_vector)
}

/// Puts an expression for each `#` (of the form's own shape), `?` (that or a scalar), `$` (a vector) and `%` (a scalar).
fn filled(rng: &mut Rng, form: &str, depth: usize, is_vector: bool) -> String {
    let fill = |symbol| match symbol {
        '#' | '?' | '$' | '%' => {
            let wants_vector = symbol == '$' || is_vector && (symbol == '#' || symbol == '?' && rng.random());
            let depth = rng.random_range(depth / 2..depth);
            format!("({})", expression(rng, depth, wants_vector))
        }
        _ => symbol.to_string(),
    };
    form.chars().map(fill).collect()
}

fn with_data(statements: &str) -> Model {
    let numbers = |count: usize| (1..=count).map(noise).collect::<Vec<_>>();
    let indices = |below: usize| (0..40).map(|i| (i * i * 7 % 41 % below) as f64).collect::<Vec<_>>();
    let source = format!(
        "data x, X, g, h\nall = [x, g, h, X[:, 0]]\na ~ normal(0, 1)\nb ~ gamma(2, 2)\nw[5] ~ uniform(-1, 1)\n{statements}"
    );
    let builder = Model::builder(&source)
        .vector("x", &numbers(40))
        .matrix("X", 40, 5, &numbers(200))
        .vector("g", &indices(5))
        .vector("h", &indices(40));
    builder.build().unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn random_models_agree_on_every_lowering() {
    let mut rng = Rng::seed_from_u64(1);
    for _ in 0..16 {
        let terms = [false, true].map(|is_vector| expression(&mut rng, 4, is_vector));
        assert_lowerings_agree(&with_data(&format!("loglike += sin(a) + {} + mean({})", terms[0], terms[1])));
    }
}

#[test]
fn random_solvers_and_structured_models_agree() {
    let forms = [
        "loglike += mean(integrate(cos(u * tanh($)), u, tanh(%), 2)) + mean(root(u^3 + u - tanh($), u, -2, 2))",
        "f(t, z) = [z[1] * tanh(%), sin(t + %) - z[0]]\nloglike += ode(f, [1, tanh(%)], 0, [0.5, 1])",
        "kernel(u, v) = exp(-abs(u - v) * (1 + sigmoid(%)))\nx[:9] ~ gp(tanh($)[:9], kernel, h[:9], noise=0.5 + sigmoid(%))",
        "p[3] ~ dirichlet(3)\nx ~ mixture(p, normal(j * tanh($), 1 + sigmoid(%)) for j in 0..3)",
        "T[2, 2] ~ dirichlet(3)\nx ~ hmm(softmax([tanh(%), 0]), T, normal(tanh($), 1), laplace(0, 1 + sigmoid(%)))",
        "u[0] = %\nv[0] = [1, %]\nu[t] = sin(v[t - 1, 1]) / 2 + $[t] for t in 1..40\nv[t] = v[t - 1] / 2 + tanh(u[t] / 2) for t in 1..40\nloglike += mean(u) + mean([tanh(v[j] * %) for j in 0..40])",
        "R[2, 2] ~ lkj(5)\nu[g, 2] ~ mvnormal(0, R)\nx ~ normal(u[g, 0] + u[g, 1] * tanh($), 2)\nX[:3, :2] ~ mvnormal(tanh(%), R)",
    ];
    let mut rng = Rng::seed_from_u64(1);
    forms.iter().for_each(|form| assert_lowerings_agree(&with_data(&filled(&mut rng, form, 3, false))));
}

#[test]
fn special_values_and_wide_ranges_agree() {
    let terms = [
        "if a > 0 then sqrt(a) else if a < -0.5 then -inf else 0",
        "sqrt(a) + log(a + 0.5)",
        "log_ndtr(30 * a) / 100 + lgamma(-3.5 + a / 3) + lgamma(exp(9 * a)) / 1e4",
        "log(1 + a / 1e3) * 10 + log1p(a / 1e6) * 1e6 + expm1(a / 1e6) * 1e6 + sin(a / 1e6) * 1e6",
        "cos(100 * a) + atan2(a, -0.3) + (a - 2)^floor(3 * a + 4) / 100",
        "logaddexp(if a > 0 then -inf else a, if a > 0.5 then -inf else 1) + logsumexp([a, -inf])",
    ];
    for term in terms {
        assert_lowerings_agree(&model(&format!("a ~ uniform(-1, 1)\nloglike += {term}")));
    }
    assert_lowerings_agree(&model(
        "a ~ uniform(-1, 1)\n[1, 2, 3] ~ mvnormal(a, [[2, a, 0], [a, 1, a], [0, a, 3]])\n[0, 1] ~ bernoulli(a)",
    ));
}

#[test]
fn factorisations_tables_and_solvers_agree() {
    let bodies = [
        "t = [k / 3 for k in 0..38]\nk(u, v) = exp(-abs(u - v) * (2 + a))\nsin(t) ~ gp(a, k, t, noise=0.5)",
        "x = [k / 3 for k in 0..9]\nloglike += sin(interp(a + x, x, x^2) + interp(4 * a, x^3, x) + interp(a, x - 1, a * x))",
        "loglike += cos(true_anomaly([1, -20, 3] * a, 0.9 * a^2) + a) + eccentric_anomaly(9 * a, 0.5) + root(x^3 + x - a, x, -2, 2)",
        "f(t, z) = [z[1], a * t - z[0]]\nloglike += ode(f, [1, a], 0, [1, 2]) + integrate(exp(a * x - x^2), x, -inf, inf)",
        "[1, 2, 0] ~ hmm([0.5, 0.5], softmax([[a, 0], [1, a]]), poisson(2 + a), negative_binomial(1, exp(9 * a)))",
        "[-9, 1, 2] ~ student_t(3 + a, a, 1) censored below if [1, 1, 0]\n[0, 1] ~ von_mises(a, 20 + 9 * a)",
        "R[3, 3] ~ lkj(5)\np[2, 3] ~ dirichlet(2)\n[0, 2] ~ categorical(p)\n[1, 0, 1] ~ mvnormal(a, R)",
    ];
    bodies.iter().for_each(|body| assert_lowerings_agree(&model(&format!("a ~ uniform(-1, 1)\n{body}"))));
}

#[test]
fn arrays_too_long_for_fast_memory_agree() {
    let source =
        "data x, W\nw[70] ~ normal(0, 1)\nu = sin(w[0] * x)\nloglike += mean(u[1:] * u[:-1]) + mean(tanh(W @ w))";
    let numbers = |count: usize| (1..=count).map(noise).collect::<Vec<_>>();
    assert_lowerings_agree(
        &Model::builder(source).vector("x", &numbers(5000)).matrix("W", 9, 70, &numbers(630)).build().unwrap(),
    );
}
