//! Rank normalisation (Vehtari and others 2021).

use rayon::prelude::*;
use statrs::function::erf::erfc_inv;

/// The normal score of each rank among a fixed number of draws.
pub(super) struct Scores(Vec<f64>);

/// Draws in rising order, each with its place among the draws.
pub(super) type Sorted = Vec<(f64, u32)>;

pub(super) fn sort(draws: &[f64]) -> Sorted {
    let mut sorted: Sorted = draws.iter().copied().zip(0..).collect();
    sorted.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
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
        Self((0..count).into_par_iter().with_min_len(1 << 12).map(|rank| score(rank as f64, count)).collect())
    }

    /// Each draw's score, in the draws' own order. Ties share their mean rank.
    pub fn of(&self, sorted: &Sorted) -> Vec<f64> {
        let (mut scores, mut rank) = (vec![0.0; sorted.len()], 0);
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            let shared = if ties.len() == 1 {
                self.0[rank]
            } else {
                score(rank as f64 + (ties.len() - 1) as f64 / 2.0, sorted.len())
            };
            ties.iter().for_each(|&(_, place)| scores[place as usize] = shared);
            rank += ties.len();
        }
        scores
    }
}
