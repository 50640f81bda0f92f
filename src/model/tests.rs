//! What samplers ask of a model: its other forms, and finer steps.

use super::{Form, Model};
use crate::graph::Program;

fn model(source: &str) -> Model {
    Model::builder(source).build().unwrap_or_else(|error| panic!("{error}"))
}

fn assert_alike(found: &[f64], expected: &[f64], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-7 * (1.0 + expected.abs()), "{what}: {found} against {expected}");
    }
}

#[test]
fn every_form_of_a_structured_prior_is_one_distribution() {
    let given = model(
        "s ~ gamma(9, 9)\np[2, 3] ~ dirichlet(2 * s)\nR[3, 3] ~ lkj(3)\nu[5, 3] ~ mvnormal(p[0], s * R)
k(a, b) = exp(-abs(a - b) / s)\nf[6] ~ gp(s, k, [0, 1, 2, 4, 5, 7])\nw ~ von_mises(s, 1)\n1 ~ normal(f + w, 1)",
    );
    assert_eq!((given.dimension, given.dimension(), given.coordinate_names().len()), (30, 38, 30));
    let points = given.draw_prior(20, 1, 0).unwrap();
    let reported = given.reporter().evaluate(&points);
    let values: Vec<f64> = reported.chunks(39).flat_map(|row| &row[..38]).copied().collect();
    assert_alike(&given.coordinates_of(&values), &points, "coordinates");

    let scored = given.gaussian_coordinates();
    assert_eq!(scored.iter().filter(|&&is| is).count(), 21);
    for is_unconstrained in [false, true] {
        let other = given.reformed(Form { is_unconstrained, scored: scored.clone(), ..Form::default() }).unwrap();
        let carried = given.to_form_of(&other, &points);
        assert_alike(&other.to_given(&carried), &points, "the way back");
        assert_alike(&other.reporter().evaluate(&carried), &reported, "values and their density");
        let densities = other.evaluator().densities(&carried).unwrap().into_iter().zip(other.log_jacobians(&carried));
        let priors: Vec<f64> = densities.map(|(own, jacobian)| own.prior + other.prior_offset - jacobian).collect();
        assert_alike(&priors, &reported.chunks(39).map(|row| row[38]).collect::<Vec<_>>(), "the prior");
    }
}

#[test]
fn tiled_factorisations_agree_with_the_plain_one_at_any_size() {
    for size in (1..=9).chain([31]) {
        let given = model(&format!(
            "l ~ normal(0, 1)\nt = [k for k in 0..{size}]\nk(a, b) = exp(-abs(a - b) * exp(l))\nsin(t) ~ gp(l, k, t)"
        ));
        let free = given.unconstrained().unwrap();
        let outputs = [free.likelihood.varying, free.gradient.unwrap()];
        let found = Program::<f64>::new(&free.graph, &outputs, 1).evaluate(&[-1.0]);
        assert_alike(&found, &free.graph.evaluate(&outputs, &[-1.0]).concat(), &format!("{size} rows"));
    }
}

#[test]
fn coarse_steps_are_refined_until_they_are_right() {
    // Each formula is 1 wherever `a` is, but its usual steps are too few.
    let formulas = [
        "integrate(exp(-((x - a) / 0.01)^2), x, 0, 3) / 0.01 / sqrt(pi)",
        "sum(ode(spring, [1, 0], 0, 200)^2)",
        "ode(stiff, 0, 0, 1)",
        "root(x^9 - a^9, x, 0, 1e9) / a",
    ];
    let points = [0.9, 1.0, 1.1, 1.2];
    for formula in formulas {
        let start = "a ~ uniform(0.5, 1.5)\nspring(t, z) = a * [z[1], -z[0]]\nstiff(t, z) = 2000 * a * (1 - z)";
        let coarse = model(&format!("{start}\nloglike += {formula}"));
        let (fine, sentence) = coarse.finer(&points).unwrap().unwrap_or_else(|| panic!("{formula} was not refined"));
        assert!(sentence.contains("too coarse") && fine.finer(&points).unwrap().is_none(), "{formula}");

        let file = tempfile::NamedTempFile::new().unwrap();
        fine.write_stored(file.as_file()).unwrap();
        for kept in [Model::read_stored(file.path()).unwrap(), fine.reformed(Form::default()).unwrap()] {
            let found = kept.log_density(&[1.05]).unwrap().likelihood;
            assert!((found - 1.0).abs() < 0.02, "{formula} is {found}");
        }
    }
}

#[test]
fn refining_leaves_fine_steps_alone_and_gives_up_on_a_pole() {
    let finer = |body: &str| model(&format!("a ~ uniform(0.5, 1.5)\n{body}")).finer(&[0.9, 1.0, 1.1]);
    assert!(finer("loglike += a").unwrap().is_none());
    assert!(finer("loglike += integrate(sin(a * x), x, 0, 3)").unwrap().is_none());
    assert!(finer("derived u = integrate(sin(90 * a * x), x, 0, 3)").unwrap().unwrap().1.contains("`u`"));
    let error = finer("loglike += integrate(a / x, x, 0, 1)").unwrap_err();
    assert!(matches!(error, crate::Error::Model { line: 2, .. }) && error.to_string().contains("do not settle"));
}
