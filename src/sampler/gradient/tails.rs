//! A trajectory of one length only creeps through a heavy tail. The chains then agree, but reach too little of it.

use crate::analysis::moments::{mean, quantile};

const SHORTEST_CHAIN: usize = 100;
/// Chains linger if their memory of the tail is over this many draws, and this many times their memory of the bulk.
/// Light tails give about 2 draws and half; Student's t with 3 degrees of freedom gives 40 and twice.
const LINGERING: [f64; 2] = [15.0, 1.5];

/// The draws for which chains of this length stay at the highest hundredth of the energies, if that is too long.
pub(super) fn lingering(energies: &[f64], length: usize) -> Option<f64> {
    if length < SHORTEST_CHAIN {
        return None;
    }
    let mut sorted = energies.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    // The autocorrelation time, from the variance between chains.
    let memory = |share: f64| {
        let level = quantile(&sorted, 1.0 - share);
        let own = |chain: &[f64]| chain.iter().filter(|&&energy| energy > level).count() as f64 / length as f64;
        let squares: Vec<f64> = energies.chunks(length).map(|chain| (own(chain) - share).powi(2)).collect();
        mean(&squares) * length as f64 / (share * (1.0 - share))
    };
    let tail = memory(0.01);
    (tail > LINGERING[0] && tail > LINGERING[1] * memory(0.5)).then_some(tail)
}
