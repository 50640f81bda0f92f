//! Diagnostics on draws whose answers are known. tests/interop compares them with ArviZ and anesthetic.

use crate::support::*;
use manychain::analysis::{Convergence, Evidence, live_counts};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Stationary chains with unit variance and lag-one correlation `rho`.
fn autoregression(chains: usize, length: usize, rho: f64) -> Vec<f64> {
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
    let mut last = 0.0;
    let next = |i: usize| {
        let rho = if i.is_multiple_of(length) { 0.0 } else { rho };
        last = rho * last + (1.0 - rho * rho).sqrt() * rng.sample::<f64, _>(StandardNormal);
        last
    };
    (0..chains * length).map(next).collect()
}

#[test]
fn effective_sample_size_follows_the_autocorrelation() {
    for rho in [-0.5, 0.0, 0.5, 0.95] {
        let found = Convergence::new(&autoregression(8, 50_001, rho), 8, None).unwrap();
        let expected = 400_008.0 * (1.0 - rho) / (1.0 + rho);
        assert_close(found.ess_bulk / expected, 1.0, 0.1, rho);
        assert_close(found.mcse * expected.sqrt(), 1.0, 0.05, rho);
        assert!(found.rhat < 1.01);
    }
}

#[test]
fn very_short_chains_are_not_credited_with_more_than_they_hold() {
    for length in [1, 3, 4, 7, 10, 20] {
        let found = Convergence::new(&autoregression(4000, length, 0.9999), 4000, Some(40)).unwrap();
        assert!((3500.0..5500.0).contains(&found.ess_mean), "{length}: {}", found.ess_mean);
    }
}

#[test]
fn rhat_sees_a_shifted_or_a_wider_chain() {
    for change in [|x| x + 1.0, |x| 3.0 * x, |_| 2.5] as [fn(f64) -> f64; 3] {
        let mut draws = autoregression(4, 500, 0.0);
        draws[..500].iter_mut().for_each(|x| *x = change(*x));
        assert!(Convergence::new(&draws, 4, None).unwrap().rhat > 1.05);
    }
}

#[test]
fn nested_rhat_matches_a_sum_done_by_hand() {
    // Superchain means 1.5 and 5.5, so B = 8. Within each, chain means vary by 2 and draws by 0.5.
    let found = Convergence::new(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], 4, Some(2)).unwrap();
    assert_close(found.nested.unwrap().plain, (1.0 + 8.0 / 2.5f64).sqrt(), 1e-12, "nested R-hat");
}

#[test]
fn a_tiny_run_has_anesthetics_evidence() {
    let levels = [-4.0, -3.0, -2.0, -1.0];
    let live = live_counts(&levels, &[f64::NEG_INFINITY, f64::NEG_INFINITY, -4.0, -3.0]);
    assert_eq!(live, [2, 2, 2, 1]);
    let evidence = Evidence::new(&levels, &live, 0).unwrap();
    assert_close(evidence.log_evidence.mean, -2.4207175517, 1e-10, "ln Z");
    assert_close(evidence.weights[0] / evidence.weights[3], 0.09335075318974495, 1e-12, "weight");
}
