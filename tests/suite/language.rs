//! What models mean, and what their slips say.

use crate::support::*;
use manychain::{BUILT_IN_MODELS, Error, Model, ModelBuilder, PriorCheck};
use rand::{RngExt, SeedableRng};

/// The value of an expression at x = 2 and v = [3, 5, 7].
fn value(expression: &str) -> f64 {
    let source = format!("x ~ flat()\nv[3] ~ flat()\nM = [[1, 2, 3], [4, 5, 6]]\nloglike += {expression}");
    model(&source).log_density(&[2.0, 3.0, 5.0, 7.0]).unwrap().likelihood
}

#[test]
fn expressions_have_their_values() {
    let cases = [
        ("1/2", 0.5),
        ("-x^2", -4.0),
        ("(-2)^2 + (-x)^3 + (-x)^(x + 1)", -12.0),
        ("2^3^2", 512.0),
        ("x^-1", 0.5),
        ("8 / x / 2 - 1 - 1", 0.0),
        ("floor(log10(1000)) + .5e1", 8.0),
        ("if x > 1 and not x == 3 then 10 else sqrt(-1)", 10.0),
        ("2 * if x < 1 or x != 2 then log(-x) else 4", 8.0),
        ("(1 < x < 3) + (1 < x < 2)", 1.0),
        ("if v > 4 then v else 0", 12.0),
        ("v[0] + 10 * v[-1]", 73.0),
        ("v[1:] * v[:-1]", 50.0),
        ("v[::2]", 10.0),
        ("v[[2, 2, 0]]", 17.0),
        ("v[5:]", 0.0),
        ("v[::-1] @ [1, 10, 100] + v[1::-1][1]", 360.0),
        ("v[M[0] > 1] + v[not M[1] == 5]", 22.0),
        ("M[1, 2] + M[0] @ v + sum(M[:, 1])", 47.0),
        ("M[[0, 1], [2, 0]]", 7.0),
        ("M @ v", 113.0),
        ("[1, x] @ M", 36.0),
        ("(M @ columns(v, 1))[1, 0]", 79.0),
        ("mean(v) + len(v) + len(M) + min(v) + max(v) + max(x, 9)", 29.0),
        ("sd(v)^2", 8.0 / 3.0),
        ("cumsum(v)", 26.0),
        ("M * v + 1", 119.0),
        ("concat(v, x, [k^2 for k in 1..3]) @ [1, 0, 0, 10, 100, 1000]", 4123.0),
        ("[k * v for k in 0..30][29, 2] + max(v[k] - k for k in 0..3)", 208.0),
        ("transpose(M)[2] @ outer([1, x], v)[:, 1]", 75.0),
        ("diag(diag(v) + identity(3)) + softmax(M)[1] / softmax([4, 5, 6])", 21.0),
        ("cholesky([[x^2, 6], [6, v[1]^2]]) * [[1, 10], [100, 1000]]", 4302.0),
        ("poly([x, 10], v)", 794.0),
        ("sum(k * v[k] for k in 0..3)", 19.0),
        ("sum(v for k in 2..2)", 0.0),
        ("sum(k * v for k in 0..100)[1]", 24750.0),
        ("sum(v[k - 3 * floor(k / 3)] for k in 0..30)", 150.0),
        ("sum(sum(x for j in 0..k) for k in 0..20)", 380.0),
        ("sum(sum(j * k * x for j in 0..20) for k in 0..20)", 72200.0),
        ("sum(if k > 0 then v[min(k - 1, 2)] else 0 for k in 0..20)", 127.0),
    ];
    for (expression, expected) in cases {
        assert_close(value(expression), expected, 1e-12 * expected.abs(), expression);
    }
}

#[test]
fn recurrences_look_back() {
    let value = |body: &str| model(&format!("x ~ flat()\n{body}")).log_density(&[1.0]).unwrap().likelihood;
    assert_eq!(value("f[0] = 0\nf[1] = x\nf[t] = f[t - 1] + f[t - 2] for t in 2..31\nloglike += f[30]"), 832_040.0);
    assert_eq!(value("p[0] = [x, 0]\np[t] = [[1, 0], [t, 1]] @ p[t - 1] for t in 1..5\nloglike += p[:, 1]"), 20.0);
    assert_eq!(value("v[0] = x\nv[t] = v[t - 1] + 2 * v[0] for t in 1..5\nloglike += v[-1]"), 9.0);
    let coupled =
        "a[0] = x\nb[0] = 0\na[t] = a[t - 1] + b[t - 1] for t in 1..16\nb[t] = a[t] + b[t - 1] for t in 1..16";
    assert_eq!(value(&format!("{coupled}\nloglike += b[15]")), 832_040.0);
    for formula in ["v[-1] + 1", "sum(v)", "len(v)", "sum(v[:t])"] {
        let source = format!("x ~ flat()\nv[0] = x\nv[t] = {formula} for t in 1..5\nloglike += v");
        assert!(Model::builder(&source).build().unwrap_err().to_string().contains("`v[t - 1]`"), "{formula}");
    }
}

#[test]
fn names_of_functions_and_distributions_are_free() {
    let model = model(
        "gamma ~ gamma(2, 1)\nbeta[2] ~ normal(\n 0, # mean\n 1)\nexp(x) = exp(x) + 1\nsum = exp(gamma)\nloglike += sum",
    );
    assert_eq!(model.column_names(), ["gamma", "beta[0]", "beta[1]"]);
    assert_close(model.log_density(&[1.0, 0.0, 0.0]).unwrap().likelihood, 1f64.exp() + 1.0, 1e-12, "shadowed exp");
}

#[test]
fn labels_are_ordered_and_indexed_by_label() {
    let source = "data site, year, y\na[site] ~ flat()\nb[year] ~ flat()\nP[2, 1] ~ flat()\nderived c = 2 * b
loglike += y * (a[site] + c[year]) + a[\"n\"] + b[10] + (site == \"s\")";
    let model = Model::builder(source)
        .labels("site", ["s", "n", "s"])
        .vector("year", &[10.0, 9.0, 10.0])
        .vector("y", &[1.0, 10.0, 100.0]);
    let model = model.build().unwrap();
    assert_eq!(model.column_names(), ["a[s]", "a[n]", "b[9]", "b[10]", "P[0,0]", "P[1,0]", "c[9]", "c[10]"]);
    let expected = (1.0 + 8.0) + 10.0 * (2.0 + 6.0) + 100.0 * (1.0 + 8.0) + 3.0 * (2.0 + 4.0) + 2.0;
    assert_eq!(model.log_density(&[1.0, 2.0, 3.0, 4.0, 0.0, 0.0]).unwrap().likelihood, expected);
}

#[test]
fn set_and_fix_change_the_model() {
    let source = "data t\nconst N = 2\nP[N] ~ uniform(0, 1) sorted\nA ~ loguniform(1, 2)\nloglike += A + sum(P[k] * t for k in 0..N)";
    let builder = Model::builder(source).vector("t", &[1.0]);
    let three = builder.clone().set("N", &[3.0]).build().unwrap();
    assert_close(
        three.log_density(&[0.1, 0.2, 0.3, 1.0]).unwrap().prior,
        (6.0 / 2f64.ln()).ln(),
        1e-12,
        "3! orderings",
    );
    assert_eq!(three.log_density(&[0.2, 0.1, 0.3, 1.0]).unwrap().prior, f64::NEG_INFINITY);
    assert_eq!(builder.clone().set("N", &[0.0]).build().unwrap().column_names(), ["A"]);
    let fixed = builder.clone().fix("A", &[-5.0]).build().unwrap();
    assert_close(fixed.log_density(&[0.25, 0.5]).unwrap().likelihood, -4.25, 1e-12, "outside its support");
    assert!(builder.clone().fix("a", &[1.0]).build().unwrap_err().to_string().contains("did you mean `A`"));
    assert!(builder.set("A", &[1.0]).build().unwrap_err().to_string().contains("no `const`"));
}

#[test]
fn a_repeated_observation_counts_twice_and_warns() {
    let model = model("y = [1, 2]\nm ~ flat()\nlog(y) ~ normal(m, 1)\nlog( y ) ~ normal(m, 1)");
    let once = -0.5 * 2f64.ln().powi(2) - std::f64::consts::TAU.ln();
    assert_close(model.log_density(&[0.0]).unwrap().likelihood, 2.0 * once, 1e-12, "no Jacobian");
    assert!(model.warnings()[0].starts_with("line 4"));
}

#[test]
fn slips_name_their_cause_line_and_column() {
    let cases = [
        ("sigma ~ halfnormal(1)\n1 ~ normal(0, sigam)", 2, 15, "did you mean `sigma`"),
        ("x ~ nromal(0, 1)", 1, 5, "did you mean `normal`"),
        ("x ~ flat()\nu = sqr(x)", 2, 5, "did you mean `sqrt`"),
        ("x ~ flat()\nf(a) = a + b", 2, 12, "unknown name `b`"),
        ("x ~ flat()\nrequire y > 0", 2, 9, "unknown name `y`"),
        ("data y\nx ~ flat()", 1, 6, "never used"),
        ("x ~ flat()\nx ~ normal(0, 1)", 2, 1, "already has a prior"),
        ("const N = 1\nN ~ flat()", 2, 1, "a constant"),
        ("pi ~ beta(1, 1)", 1, 1, "a constant"),
        ("x ~ flat()\nx - 1 ~ normal(0, 1)", 2, 1, "only data and numbers"),
        ("x ~ flat()\nu = 2 * x\nu ~ normal(0, 1)", 3, 1, "only data and numbers"),
        ("y ~ normal([1, 2], 1)", 1, 1, "`data y`"),
        ("x[2] ~ flat()\nu = x + [1, 2, 3]", 2, 5, "shapes do not match"),
        ("x[2] ~ normal([1, 2, 3], 1)", 1, 1, "shapes do not match"),
        ("x[2] ~ flat()\nu = x[2]", 2, 7, "out of range"),
        ("x[20] ~ flat()\nu = sum(x[k - 1] for k in 0..20)", 2, 11, "out of range"),
        ("x[2] ~ flat()\nu = x[x[0]]", 2, 7, "does not depend on parameters"),
        ("g = [1, 2]\nx[g] ~ flat()\nu = x[0]", 3, 7, "unknown label `0`"),
        ("g = [2, 1]\nx[g] ~ flat()\n[5, 6] ~ normal(x, 1)", 3, 1, "index with `[g]`"),
        ("g = [2, 1]\nx[g] ~ flat()\nb ~ flat()\nu = x + b * [5, 6]", 4, 5, "index with `[g]`"),
        ("g = [2, 1, 2]\nx[g] ~ normal([5, 6, 7], 1)", 2, 1, "rows 1 and 3 both have the label `2`"),
        ("x[2] ~ flat()\nu = x[[1, 2]]", 2, 7, "subtract 1"),
        ("p[2] ~ dirichlet(1)\n[1, 2] ~ categorical(p)", 2, 1, "subtract 1"),
        ("a ~ flat()\n[0.5, 0.6] ~ dirichlet(a)", 2, 1, "sum to 1"),
        ("p ~ dirichlet(1)", 1, 1, "a vector of at least 2"),
        ("R[2, 3] ~ lkj(1)", 1, 1, "square"),
        ("m ~ flat()\n1 ~ mixture(0.5, normal(m, 1), 0.6, normal(0, 1))", 2, 1, "sum to 1"),
        ("m ~ flat()\n1 ~ mixture(normal(m, 1), normal(0, 1))", 2, 1, "a weight before each"),
        ("m ~ flat()\n1 ~ mixture(0.5, normal(m, 1), 0.5, poisson(1))", 2, 1, "both counts and continuous"),
        ("m ~ flat()\n[1, 0.5] ~ mixture(0.5, exactly(0), 0.5, poisson(m))", 2, 1, "row 2"),
        ("m ~ flat()\n[1, 90] ~ von_mises(m, 1)", 2, 1, "radians"),
        ("m ~ von_mises(0, 1) in (0, 1)", 1, 25, "one whole turn"),
        ("m ~ flat()\n[1, 2] ~ normal(m, 1) censored below if [0, 2.5]", 2, 41, "0 or 1"),
        ("m ~ flat()\n[1, 2] ~ normal(m, 1) censored below if m > 0", 2, 41, "must be data"),
        ("m ~ flat()\n[1, 0] ~ lognormal(m, 1) censored below if 1", 2, 1, "row 2"),
        ("m ~ flat()\n[1, 2] ~ hmm([0.5, 0.5], [[1, 0], [1, 1]], normal(m, 1), normal(0, 1))", 2, 26, "row 2 sums"),
        ("m ~ flat()\nk(a, b) = exp(m * (a - b))\n[1, 2] ~ gp(0, k, [0, 1])", 3, 16, "not symmetric"),
        ("m ~ flat()\nk(a, b) = 1\n[1, 2] ~ gp(m, k, [0, 1])", 3, 1, "not positive definite"),
        ("m ~ flat()\nk(a, b) = m\n[1, 2] ~ gp(m, k, [0, 1, 2])", 3, 1, "a vector of 3"),
        ("m ~ flat()\nkern(a, b) = m\n[1, 2] ~ gp(m, kernel, [0, 1])", 3, 16, "did you mean `kern`"),
        ("m ~ flat()\na[0] = m\nb[0] = m\na[t] = b[t - 1] for t in 1..3\nu = 1", 4, 10, "consecutive lines"),
        ("m ~ flat()\nu = interp(m, [0, 1, 1], [1, 2, 3])", 2, 5, "distinct"),
        ("m ~ flat()\nu = integrate(m, 0, 1)", 2, 5, "integrate(formula, x, lo, hi)"),
        ("m ~ flat()\nu = root(sum([1, 2] * x) - [m, 1], x, 1, 9)", 2, 10, "each element by itself"),
        ("m ~ flat()\nu = integrate(m * sum([x, x^2]), x, 0, [1, 2, 3])", 2, 15, "each element by itself"),
        ("m ~ flat()\nu = integrate(cumsum(x), x, m, [k for k in 0..70])", 2, 15, "each element by itself"),
        ("m ~ flat()\nu = root(x^2 + 1, x, 0, 1)", 2, 5, "does not change sign"),
        ("m ~ flat()\nf(t, z) = m\nu = ode(f, 1, 0, [1, -1])", 3, 18, "row 2"),
        ("m ~ flat()\nf(t, z) = m\nu = ode(f, [1, 2], 0, [1])", 3, 9, "the state is a vector of 2"),
        ("data \"Flux (mJy)\"", 1, 6, "needs a name"),
        ("x[2] ~ flat()\nu = x[[1, 2, 3] > 1]", 2, 7, "this mask"),
        ("p ~ beta(1, 1)\n[1, 8] ~ binomial(5, p)", 2, 1, "row 2"),
        ("r ~ flat()\n[1, 1] ~ mvnormal(0, [[1, r], [0, 1]])", 2, 1, "not symmetric"),
        ("x ~ flat()\nv[1] = x", 2, 3, "number 0"),
        ("x ~ flat()\nv[t] = x for t in 0..3", 2, 1, "define `v[0]` first"),
        ("x ~ flat()\nv[0] = x\nv[t] = v[t - 2] for t in 1..5", 3, 10, "look back"),
        ("x[1.5] ~ flat()", 1, 3, "whole number"),
        ("x ~ normal(0, -1)", 1, 15, "must be positive"),
        ("x ~ normal(0)", 1, 5, "missing its `sd`"),
        ("x ~ normal(0, sigma=1)", 1, 15, "no argument `sigma`"),
        ("x ~ uniform(1, 0)", 1, 1, "no value is allowed"),
        ("x ~ poisson(1)", 1, 1, "discrete"),
        ("x ~ flat()\n[1, 2.5] ~ poisson(x)", 2, 1, "row 2"),
        ("x[2] ~ mvnormal(0, [[1, 2], [2, 1]])", 1, 1, "not positive definite"),
        ("x ~ normal(0, 1) periodic", 1, 1, "finite interval"),
        ("x[2] ~ normal([0, 1], 1) sorted", 1, 1, "same prior"),
        ("x ~ normal(0, 1\ny = 2", 1, 11, "never closed"),
        ("x ~ flat()\nu = x +\n 1", 2, 8, "expected a value"),
        ("x ~ flat()\nu = x**2", 2, 6, "`^`"),
        ("x ~ flat() \"é", 1, 12, "never closed"),
        ("", 1, 1, "no parameters"),
        ("x[1e9] ~ flat()", 1, 1, "at most"),
    ];
    for (source, expected_line, expected_column, words) in cases {
        match Model::builder(source).build() {
            Err(Error::Model { message, line, column, .. }) => {
                assert!(
                    message.contains(words) && (line, column) == (expected_line, expected_column),
                    "{source}: {line}:{column} {message}"
                );
            }
            other => panic!("{source}: {other:?}"),
        }
    }
}

#[test]
fn huge_and_deep_models_are_refused_quickly_or_compile() {
    let deep = format!("x ~ flat()\nu = {}x{}", "(".repeat(10_000), ")".repeat(10_000));
    let doubling: String = (1..60).map(|i| format!("f{i}(a) = f{0}(a) + f{0}(a + 1)\n", i - 1)).collect();
    let chained: String = (1..1000).map(|i| format!("f{i}(a) = f{}(a)\n", i - 1)).collect();
    for source in [
        deep,
        format!("x ~ flat()\nf0(a) = a\n{doubling}u = f59(x)"),
        format!("x ~ flat()\nf0(a) = a\n{chained}u = f999(x)"),
    ] {
        assert!(matches!(Model::builder(&source).build(), Err(Error::Model { .. })));
    }
    let long = model(&format!("x ~ flat()\nv[2] ~ flat()\nloglike += v{}", " + sin(x)".repeat(20_000)));
    assert_close(long.log_density(&[1.0, 0.0, 0.0]).unwrap().likelihood, 40_000.0 * 1f64.sin(), 1e-6, "a long sum");
}

/// Each starts with a comment, as a built-in model does.
const INTRICATE: [&str; 5] = [
    "#\ng = [2, 1, 2]\nR[2, 2] ~ lkj(2)\nu[g, 2] ~ mvnormal([0, 1], R * outer([1, 2], [1, 2]))\n[0, 1, 2] ~ ordered_logistic(u[g, 0], [0, 1])",
    "#\nT[2, 2] ~ dirichlet(1)\n[0, 1] ~ hmm(T[0], T, poisson(k + 1) for k in 0..2)\n[1, 0] ~ categorical(T)\n[0.5, 0.5] ~ dirichlet(T[1])",
    "#\na ~ mixture(0.5, gamma(2, 1), 0.5, weibull(1, 1))\nk(x, y) = exp(-abs(x - y) * a)\nf[2] ~ gp(0, k, [0, 1], noise=1)\nloglike += cholesky(covariance(k, f))",
    "#\na ~ von_mises(0, 1)\nf(t, z) = -z * a\nloglike += ode(f, [1, 2], 0, [1, 2]) + root(x - a, x, -4, [4, 5]) + interp(a, [0, 1], [2, 3])",
    "#\na ~ beta(1, 1)\nu[0] = a\nv[0] = [1, 2]\nu[t] = v[t - 1, 0] for t in 1..3\nv[t] = softmax(v[t - 1]) * u[t] for t in 1..3\n[0, 2] ~ mixture(a, exactly(0), 1 - a, normal(poly(a, u), 1)) censored below if [0, 1]",
];

/// Whether a model loads and can be tried at draws. It must not panic, and a refusal must point into its text.
fn is_usable(source: &str) -> bool {
    let outcome = std::panic::catch_unwind(|| match ModelBuilder::new(source).build() {
        Ok(model) if model.dimension() >= 100 => false,
        Ok(model) => PriorCheck::new(&model, 0).inspect_err(|error| assert!(error.is_bad_input(), "{error}")).is_ok(),
        Err(Error::Model { message, line, column, .. }) => {
            let width = source.split('\n').nth(line - 1).map(|text| text.chars().count());
            assert!(!message.is_empty() && width.is_some_and(|width| (1..=width + 1).contains(&column)));
            false
        }
        Err(other) => panic!("a refusal without a place: {other}"),
    });
    outcome.unwrap_or_else(|_| panic!("the model was:\n{source}"))
}

/// Splices pieces of the built-in models together.
#[test]
fn mangled_models_never_panic() {
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
    let pieces = |source: &'static str| source.split_inclusive(|c: char| !c.is_alphanumeric()).collect::<Vec<_>>();
    let extra = [
        "[]",
        "[0]",
        "inf ",
        "-",
        "0",
        "[1:1]",
        " in (0, 1)",
        " sorted",
        " periodic",
        "\"é\"",
        "1e308*",
        "[[1]]",
        "@",
        "é",
        "dirichlet",
        "lkj",
        " censored above if 1",
        " for k in 0..2",
    ];
    let sources: Vec<&str> = BUILT_IN_MODELS.iter().map(|model| model.source).chain(INTRICATE.repeat(3)).collect();
    sources.iter().for_each(|source| _ = model(source));
    let spare: Vec<&str> = sources.iter().flat_map(|source| pieces(source)).chain(extra.repeat(30)).collect();
    let mut loaded = 0;
    for round in 0..6000 {
        let source = sources[round % sources.len()];
        let mut text = pieces(source.split_once('\n').unwrap().1);
        for _ in 0..rng.random_range(1..3) {
            let at = rng.random_range(0..text.len());
            text.splice(at..at + rng.random_range(0..2), [spare[rng.random_range(0..spare.len())]]);
        }
        loaded += usize::from(is_usable(&text.concat()));
    }
    assert!(loaded > 200, "only {loaded} mangled models were valid, which tests too little");
}

/// Each `{...}` is an operand that another may replace.
const OPERANDS: [&str; 9] = [
    "t = {[0, 1]}\nk(u, v) = exp(-abs({u - v}) * {2 + a})\nsin(t) ~ gp({a}, k, t, noise={1})\nf[len(t)] ~ gp({0}, k, t)",
    "loglike += interp({a}, {[0, 1]}, {[1, a]}) + poly({a}, {[a, 1]}) + max({a} * k for k in {0}..{3})",
    "loglike += root({x^3} + x - {a}, x, {-2}, {2}) + integrate({exp(a * x)}, x, {0}, {1})",
    "f(t, z) = {-z} * {a}\nderived p = ode(f, {[1, a]}, {0}, {[1, 2]})\nloglike += p[{0}, {:}]",
    "T[{2}, {2}] ~ dirichlet({1})\n{[1, 2]} ~ hmm({T[0]}, {T}, poisson({2 + a}), poisson({1}))\n{[0, 1]} ~ categorical({T})",
    "{[1, 2]} ~ mixture({0.5}, normal({a}, {1}), {0.5}, cauchy(0, 1)) in ({0}, {inf}) censored below if {1}",
    "R[{2}, {2}] ~ lkj({5})\n{[1, 0]} ~ mvnormal({a}, {R})\nderived L = cholesky({R}) @ diag({[1, a]})",
    "u[0] = {1}\nv[0] = {[a, 0]}\nu[t] = {u[t - 1]} - {v[t - 1, 0]} for t in 1..20\nv[t] = {v[t - 1]} + {u[t]} for t in 1..20\nloglike += sum(sin({u[k]}) for k in 0..{20})",
    "g = {[2, 1, 2]}\nb[g, {2}] ~ mvnormal({0}, {identity(2)})\n{[0, 1, 1]} ~ ordered_logistic(b[{g}, {0}], {[0, 1]})\nloglike += softmax({b}) + logpdf({b}, dirichlet({1}))",
];

/// Unlike splices, these nearly always parse, and so reach the compiler's corners.
#[test]
fn odd_operands_never_panic() {
    let odd = [
        "0",
        "1",
        "-1",
        "17",
        "inf",
        "0 / 0",
        "1e300",
        "a",
        "a > 0",
        "\"n\"",
        "[]",
        "[[]]",
        "[[], []]",
        "[1]",
        "[a]",
        "[[a]]",
        "[1, 2]",
        "[a][1:]",
        "identity(0)",
        "identity(2)",
        "identity(2)[:0]",
        "[a for i in 0..20]",
    ];
    let (mut rng, mut usable) = (rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1), 0);
    for template in OPERANDS {
        let source = format!("a ~ uniform(-1, 1)\n{template}");
        assert!(is_usable(&source.replace(['{', '}'], "")), "{source}");
        for _ in 0..300 {
            let mut pieces: Vec<String> = source.split(['{', '}']).map(String::from).collect();
            for _ in 0..rng.random_range(1..3) {
                let operand = 2 * rng.random_range(0..pieces.len() / 2) + 1;
                pieces[operand] = format!("({})", odd[rng.random_range(0..odd.len())]);
            }
            usable += usize::from(is_usable(&pieces.concat()));
        }
    }
    assert!(usable > 200, "only {usable} of the models were valid, which tests too little");
}

#[test]
fn a_process_at_no_inputs_adds_nothing() {
    let empty = model("a ~ normal(0, 1)\nk(u, v) = exp(a - abs(u - v))\n[] ~ gp(a, k, [])\nf[0] ~ gp(0, k, [])");
    assert_eq!(empty.log_density(&[0.5]).unwrap().likelihood, 0.0);
    assert_eq!(PriorCheck::new(&empty, 0).unwrap().log_likelihood, Some([0.0; 3]));
}
