//! Rank normalisation (Vehtari and others 2021).

use rayon::prelude::*;
use statrs::function::erf::erfc_inv;
use std::sync::OnceLock;

/// The normal score of each rank among a fixed number of draws.
pub(super) struct Scores {
    whole: Vec<f64>,
    /// Of the ranks halfway to the next, once some ties have needed them.
    halves: OnceLock<Vec<f64>>,
}

/// Draws in rising order, each with its place among the draws.
pub(crate) type Sorted = Vec<(f64, u32)>;

/// Sorts plain words, which is several times quicker than pairs. Each holds a draw's leading bits and its place.
pub(crate) fn sort(draws: &[f64]) -> Sorted {
    let places = draws.len().next_power_of_two() as i64 - 1;
    let word = |(draw, place): (&f64, i64)| {
        let bits = draw.to_bits() as i64;
        (if bits < 0 { bits ^ i64::MAX } else { bits }) & !places | place
    };
    let mut words: Vec<i64> = draws.iter().zip(0..).map(word).collect();
    words.sort_unstable();
    let mut sorted: Sorted =
        words.iter().map(|word| (draws[(word & places) as usize], (word & places) as u32)).collect();
    let is_alike = |a: &(f64, u32), b: &(f64, u32)| (a.0.to_bits() ^ b.0.to_bits()) as i64 & !places == 0;
    sorted.chunk_by_mut(is_alike).for_each(|alike| alike.sort_by(|a, b| a.0.total_cmp(&b.0)));
    sorted
}

/// The distances from `centre`, in rising order: a merge of the draws on its two sides.
pub(super) fn fold(mut sorted: Sorted, centre: f64) -> Sorted {
    let below = sorted.partition_point(|draw| draw.0 < centre);
    sorted[..below].reverse();
    sorted.iter_mut().for_each(|draw| draw.0 = (draw.0 - centre).abs());
    // The stable sort finds the two runs and merges them.
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    sorted
}

/// `rank` counts from 0, and is fractional for ties.
fn score(rank: f64, count: usize) -> f64 {
    -std::f64::consts::SQRT_2 * erfc_inv(2.0 * (rank + 0.625) / (count as f64 + 0.25))
}

impl Scores {
    pub fn new(count: usize) -> Self {
        let whole = (0..count).into_par_iter().with_min_len(1 << 12).map(|rank| score(rank as f64, count)).collect();
        Self { whole, halves: OnceLock::new() }
    }

    /// Each draw's score, in the draws' own order. Ties share their mean rank.
    pub fn of(&self, sorted: &Sorted) -> Vec<f64> {
        let (mut scores, mut rank) = (vec![0.0; sorted.len()], 0);
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            let halves = || (0..sorted.len() - 1).map(|rank| score(rank as f64 + 0.5, sorted.len())).collect();
            let table = if ties.len() % 2 == 1 { &self.whole } else { self.halves.get_or_init(halves) };
            let shared = table[rank + (ties.len() - 1) / 2];
            ties.iter().for_each(|&(_, place)| scores[place as usize] = shared);
            rank += ties.len();
        }
        scores
    }
}
