//! The powers of the likelihood, from 0 to 1, and how the swaps' rejections move them.

use statrs::function::erf::erf_inv;

pub(in crate::sampler) const MAX_RUNGS: usize = 256;
/// f32 still holds this power, and the log likelihoods that it tempers.
const LOWEST_POWER: f64 = 1e-28;

/// Evenly spaced in their logarithm, from the power at which the prior's log likelihoods span about one nat.
pub(super) fn first_ladder(prior_span: f64, dimension: usize, rungs: Option<usize>) -> Vec<f64> {
    let depth = prior_span.clamp(2.0, 1.0 / LOWEST_POWER).ln();
    let rungs = rungs.unwrap_or(((0.5 * depth * (dimension as f64).sqrt()) as usize + 3).min(MAX_RUNGS / 4));
    let power = |rung: usize| (-depth * (rungs - 1 - rung) as f64 / (rungs - 1) as f64).exp();
    [0.0].into_iter().chain((1..rungs).map(power)).collect()
}

/// Each gap's share of the communication barrier. A rejection rate stops rising at 1, and this goes on, as it
/// would between two Gaussians.
fn gaps(rejections: &[f64]) -> Vec<f64> {
    rejections.iter().map(|rate| std::f64::consts::FRAC_2_SQRT_PI * erf_inv(rate.clamp(1e-6, 0.999))).collect()
}

/// A ladder whose neighbours all reject equally often. Left to choose, it has two gaps to each unit of the barrier.
pub(super) fn respace(powers: &[f64], rejections: &[f64], rungs: Option<usize>) -> Vec<f64> {
    let gaps = gaps(rejections);
    let barrier: f64 = gaps.iter().sum();
    let rungs = rungs.unwrap_or(((2.0 * barrier).ceil() as usize + 1).clamp(2, MAX_RUNGS));
    let (mut gap, mut passed) = (0, 0.0);
    let power = |rung: usize| {
        let wanted = barrier * rung as f64 / (rungs - 1) as f64;
        while gap + 1 < gaps.len() && passed + gaps[gap] < wanted {
            passed += gaps[gap];
            gap += 1;
        }
        // The barrier grows as the logarithm of the power, once the likelihood outweighs the prior.
        let (low, high, share) = (powers[gap], powers[gap + 1], ((wanted - passed) / gaps[gap]).min(1.0));
        if low > 0.0 { low * (high / low).powf(share) } else { (high * share.powf(gaps[0].max(1.0))).max(LOWEST_POWER) }
    };
    [0.0].into_iter().chain((1..rungs - 1).map(power)).chain([1.0]).collect()
}

/// The rung whose power is nearest by ratio.
pub(super) fn nearest(powers: &[f64], power: f64) -> usize {
    let distance = |&rung: &usize| (powers[rung] / power).ln().abs();
    let found = (1..powers.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
    found.filter(|_| power > 0.0).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rungs_gather_where_swaps_fail_and_stay_in_order() {
        let ladder = respace(&[0.0, 0.01, 0.1, 1.0], &[0.05, 0.95, 0.05], Some(6));
        assert!(ladder.is_sorted() && ladder[0] == 0.0 && ladder[5] == 1.0);
        assert!(ladder[1..5].iter().all(|power| (0.01..0.1).contains(power)), "{ladder:?}");
    }
}
