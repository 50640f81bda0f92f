//! Pointwise log likelihoods and predictive draws.

use crate::support::*;

const DRAWS: usize = 4000;

fn log_likelihood(statement: &str) -> f64 {
    model(&format!("x ~ uniform(0, 1)\n{statement}")).log_density(&[0.3]).unwrap().likelihood
}

#[test]
fn independent_points_sum_to_the_likelihood_in_their_order() {
    let model = model(
        "x ~ uniform(0, 1)\np[3] ~ dirichlet(1)\ny = [1, 2, 3]
log(y) ~ normal(x, 1) censored above if y == 1\n[2, 0] ~ categorical(p)
[[1, 2], [0, 1], [1, 1]] ~ mvnormal(x, [[1, x], [x, 1]])\n[0.5, 0.5] ~ dirichlet(x)",
    );
    let described: Vec<_> =
        model.observations().map(|own| (own.line, &own.shape[..], &own.pointwise_shape[..])).collect();
    assert_eq!(described, [(4, &[3][..], &[3][..]), (5, &[2], &[2]), (6, &[3, 2], &[3]), (7, &[2], &[])]);
    let first = model.observations().next().unwrap();
    assert_eq!((first.name.as_str(), first.values[1]), ("log(y)", 2f64.ln()));

    let rows = [[0.3, 0.2, 0.3, 0.5], [0.8, 0.7, 0.2, 0.1]];
    let found = model.pointwise_log_likelihoods(rows.as_flattened()).unwrap();
    for (i, row) in rows.iter().enumerate() {
        let total: f64 = found.iter().flat_map(|all| all.chunks(all.len() / 2).nth(i).unwrap()).sum();
        assert_close(total, model.log_density(row).unwrap().likelihood, 1e-12, row);
    }
    assert_close(found[0][0], log_likelihood("loglike += log_ndtr(x)"), 1e-12, "the censored point");
    assert_close(found[1][3], 0.7f64.ln(), 1e-12, "the second class of the second draw");
    assert!(model.pointwise_log_likelihoods(&[0.3; 5]).unwrap_err().is_bad_input());
}

#[test]
fn a_point_of_a_joint_likelihood_is_conditioned_on_the_others() {
    let process = "k(a, b) = exp(-(a - b)^2 * x)\n";
    let transition = "T = [[x, 1 - x], [0.1, 0.9]]\n";
    let chain =
        |y: &str, matrix: &str| format!("{transition}{y} ~ hmm([0.4, 0.6], {matrix}, normal(0, 1), normal(2, 1))");
    // Each whole, and the same without its middle point.
    let cases = [
        (format!("{process}[1, 2, 4] ~ gp(x, k, [0, 1, 3])"), format!("{process}[1, 4] ~ gp(x, k, [0, 3])")),
        ("[1, 2, 4] ~ mvnormal(x, identity(3) + 1)".into(), "[1, 4] ~ mvnormal(x, identity(2) + 1)".into()),
        (chain("[1, 2, 0]", "T"), chain("[1, 0]", "T @ T")),
    ];
    for (whole, rest) in cases {
        let found = model(&format!("x ~ uniform(0, 1)\n{whole}")).pointwise_log_likelihoods(&[0.3]).unwrap();
        assert_close(found[0][1], log_likelihood(&whole) - log_likelihood(&rest), 1e-10, whole);
    }
}

#[test]
fn predictions_have_their_moments() {
    // A statement, and the mean of its last element and of that times its first, at x = 0.3.
    let cases = [
        ("1 ~ normal(x, 2) censored below if 1", 0.3, 4.09),
        ("31 ~ exponential(x) in (30, inf)", 100.0 / 3.0, 10_100.0 / 9.0),
        ("1 ~ poisson(x) in (1, inf)", 1.157_489, 1.504_736),
        ("1 ~ bernoulli(x)", 0.3, 0.3),
        ("1 ~ bernoulli_logit(logit(x))", 0.3, 0.3),
        ("1 ~ bernoulli_probit(x)", 0.617_911, 0.617_911),
        ("1 ~ binomial(10, x)", 3.0, 11.1),
        ("1 ~ binomial_logit(10, logit(x))", 3.0, 11.1),
        ("1 ~ beta_binomial(2, x, 0.7)", 0.6, 0.99),
        ("1 ~ poisson_log(log(10 * x))", 3.0, 12.0),
        ("1 ~ negative_binomial(10 * x, 2)", 3.0, 16.5),
        ("1 ~ negative_binomial_log(log(10 * x), 2)", 3.0, 16.5),
        ("1 ~ mixture(x, exactly(0), 1 - x, poisson(2))", 1.4, 4.2),
        ("[0, 0] ~ categorical([[0, 1, 0], [x, 0.2, 0.8 - x]])", 1.2, 1.2),
        ("1 ~ ordered_logistic(x, x + logit([0.2, 0.7]))", 1.1, 1.7),
        ("[0.5, 0.5] ~ dirichlet([x, 0.7])", 0.7, 0.105),
        ("[1, 2] ~ mvnormal([1, 2], [[1, x], [x, 2]])", 2.0, 2.3),
        ("[1, 1] ~ hmm([0.4, 0.6], [[x, 1 - x], [0.1, 0.9]], normal(0, 1), normal(2, 1))", 1.64, 2.16),
    ];
    let source: String = cases.iter().map(|case| format!("\n{}", case.0)).collect();
    let (model, rows) = (model(&format!("x ~ uniform(0, 1){source}")), [0.3; DRAWS]);
    let found = model.predictive_draws(&rows, 1).unwrap();
    for ((statement, mean, product), draws) in cases.into_iter().zip(&found) {
        let each = || draws.chunks(draws.len() / DRAWS).map(|row| (row[0], row[row.len() - 1]));
        let moments: [Vec<f64>; 2] =
            [each().map(|ends| ends.1).collect(), each().map(|ends| ends.0 * ends.1).collect()];
        for (values, expected) in moments.iter().zip([mean, product]) {
            let (found, sd) = mean_and_sd(values);
            assert_close(found, expected, 4.0 * sd / (DRAWS as f64).sqrt(), statement);
        }
    }
    assert_eq!(found, model.predictive_draws(&rows, 1).unwrap());
    assert_ne!(found, model.predictive_draws(&rows, 2).unwrap());
}

#[test]
fn a_count_far_in_its_tail_is_drawn() {
    let model = model("x ~ uniform(0, 1)\n3 ~ poisson(x) in (3, inf)");
    assert_eq!(model.predictive_draws(&[1e-9; 4], 1).unwrap(), [[3.0; 4]]);
}
