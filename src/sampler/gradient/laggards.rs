//! Among thousands of chains, a few are thrown so far out that no warm-up brings them back.
//! One is enough to double an sd, and too few to move a diagnostic of ranks.

use crate::numeric::robust;

/// More than one chain in this many may be a mode, which the diagnostics should see.
const RAREST_MODE: usize = 128;
/// Unless their energy is higher by this much for each dimension: to hold any mass, such a mode would have to be
/// 20,000 times wider in every direction. Then up to one chain in this many may lag.
const HOPELESS: (f64, usize) = (10.0, 8);

/// The chains whose energy is too high for any of so many draws from the posterior, if they can be no mode.
pub(super) fn find(energies: &[f64], dimension: usize) -> Vec<usize> {
    let chains = energies.len();
    let [median, variance] = robust(energies.iter().copied());
    // Under Cauchy tails, the chance of a rise of e falls only as exp(-e / 2).
    let limit = median + 8.0 * variance.sqrt() + 2.0 * (chains as f64).ln() + 10.0;
    let few_above = |(limit, rarity): (f64, usize)| {
        let found: Vec<usize> = (0..chains).filter(|&chain| energies[chain] > limit).collect();
        (found.len() <= chains / rarity).then_some(found)
    };
    let hopeless = limit + HOPELESS.0 * (dimension + 4) as f64;
    [(limit, RAREST_MODE), (hopeless, HOPELESS.1)].into_iter().find_map(few_above).unwrap_or_default()
}

/// The nearest chain that keeps up. It is likely to be of the same superchain.
pub(super) fn neighbour(chain: usize, laggards: &[usize], chains: usize) -> usize {
    let keeps_up = |other: &usize| *other < chains && laggards.binary_search(other).is_err();
    (1..).map(|distance| chain ^ distance).find(keeps_up).unwrap_or(chain)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rare_laggard_is_found_and_a_minor_mode_is_left() {
        let mut energies: Vec<f64> = (0..2048).map(|i| -2.0 * ((f64::from(i) + 0.5) / 2048.0).ln()).collect();
        assert!(super::find(&energies, 2).is_empty());
        energies[6..8].fill(300.0);
        assert_eq!(super::find(&energies, 2), [6, 7]);
        assert_eq!(super::neighbour(6, &[6, 7], 2048), 4);
        energies[10..30].fill(60.0);
        assert_eq!(super::find(&energies, 2), [6, 7]);
        energies[..1000].fill(300.0);
        assert!(super::find(&energies, 2).is_empty());
    }
}
