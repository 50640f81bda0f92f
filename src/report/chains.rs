//! Traces and ranks of one column, in a size that does not grow with the chains.

use super::packed::{Grain, Packed};
use crate::analysis::moments::{mean, quantile};
use rayon::prelude::*;
use serde::Serialize;

pub(super) const STEPS: usize = 400;
/// More would hide the bands behind the lines.
const POOLED_STEPS: usize = 100;
pub(super) const FEWEST_STEPS: usize = 16;
/// With more chains than this, traces are bands and ranks are of groups.
const ROWS: usize = 8;
const BINS: usize = 20;
const BANDS: [f64; 5] = [0.05, 0.25, 0.5, 0.75, 0.95];

#[derive(Serialize)]
pub(super) struct Mixing {
    /// The trace shows every `stride`-th draw that the run holds, from the first.
    stride: usize,
    /// Every chain, or those of the lowest, the median and the highest mean, one after another.
    lines: Packed,
    line_count: usize,
    /// Each of [`BANDS`] over the chains, one after another. None if every chain has a line.
    bands: Option<Packed>,
    /// For each chain or group, the share of its draws in each of [`BINS`] equal ranges of rank.
    ranks: Packed,
    rank_rows: usize,
}

impl Mixing {
    /// `draws` holds chain after chain.
    pub fn new(draws: &[f64], chains: usize, steps: usize, grain: Grain) -> Self {
        let length = draws.len() / chains;
        let steps = if chains > ROWS { steps.min(POOLED_STEPS) } else { steps };
        let (stride, all) = (length.div_ceil(steps), draws.chunks(length).collect::<Vec<_>>());
        let (lines, bands, groups) = if chains <= ROWS {
            (all.clone(), None, all.iter().map(|chain| chain.to_vec()).collect())
        } else {
            let sorted = by_mean(&all, length);
            let lines = [0, chains / 2, chains - 1].map(|place| sorted[place]).to_vec();
            (lines, Some(Packed::new(&bands(&all, stride), grain)), groups(&all))
        };
        let thinned: Vec<f64> = lines.iter().flat_map(|chain| chain.iter().step_by(stride)).copied().collect();
        Self {
            stride,
            lines: Packed::new(&thinned, grain),
            line_count: lines.len(),
            bands,
            ranks: Packed::new(&rank_shares(&groups), grain),
            rank_rows: groups.len(),
        }
    }

    /// The most bytes that it takes in the page.
    pub fn size(steps: usize, grain: Grain) -> usize {
        Packed::size(ROWS * steps, grain) + Packed::size(0, grain) + Packed::size(ROWS * BINS, grain) + 60
    }
}

/// In rising order of the mean of their first `count` draws.
fn by_mean<'a>(chains: &[&'a [f64]], count: usize) -> Vec<&'a [f64]> {
    let mut keyed: Vec<_> = chains.iter().map(|&chain| (mean(&chain[..count]), chain)).collect();
    keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
    keyed.into_iter().map(|(_, chain)| chain).collect()
}

fn bands(chains: &[&[f64]], stride: usize) -> Vec<f64> {
    let at_step = |step: usize| {
        let mut values: Vec<f64> = chains.iter().map(|chain| chain[step]).collect();
        values.sort_unstable_by(f64::total_cmp);
        BANDS.map(|share| quantile(&values, share))
    };
    let steps: Vec<_> = (0..chains[0].len()).into_par_iter().step_by(stride).map(at_step).collect();
    (0..BANDS.len()).flat_map(|band| steps.iter().map(move |step| step[band])).collect()
}

/// The last third of the chains' draws, grouped by where the chains were in their first third. Groups of chains
/// taken at random would all look alike however stuck the chains were, and groups chosen by the draws that they
/// show would differ however well the chains mixed.
fn groups(chains: &[&[f64]]) -> Vec<Vec<f64>> {
    let (count, length) = (chains.len(), chains[0].len());
    let third = length.div_ceil(3);
    let sorted = by_mean(chains, third.min(length - third));
    let group = |row: usize| {
        let members = &sorted[row * count / ROWS..(row + 1) * count / ROWS];
        members.iter().flat_map(|chain| &chain[length - third..]).copied().collect()
    };
    (0..ROWS).map(group).collect()
}

/// For each group, the share of its draws in each range of rank among all the draws. Ties share their mean rank.
pub(super) fn rank_shares(groups: &[Vec<f64>]) -> Vec<f64> {
    let mut sorted = groups.concat();
    sorted.par_sort_unstable_by(f64::total_cmp);
    // The least value in each bin but the first.
    let (mut edges, mut below) = (Vec::new(), 0);
    for ties in sorted.chunk_by(|a, b| a == b) {
        let bin = (2 * below + ties.len()) * BINS / (2 * sorted.len());
        edges.resize(bin, ties[0]);
        below += ties.len();
    }
    let shares = |group: &Vec<f64>| {
        let mut counts = [0usize; BINS];
        group.iter().for_each(|value| counts[edges.partition_point(|edge| edge <= value)] += 1);
        counts.map(|count| count as f64 / group.len() as f64)
    };
    groups.par_iter().flat_map_iter(shares).collect()
}
