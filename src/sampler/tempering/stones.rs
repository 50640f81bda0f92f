//! The evidence by stepping stones.
//!
//! Neighbouring rungs each estimate the ratio of their normaliser to that of the power midway between
//! them. Unlike a step down a whole gap, that has a finite variance, and is right where L = 0.

use crate::analysis::Estimate;
use crate::analysis::moments::variance;
use crate::model::EXCLUDED;
use crate::numeric::log_add_exp;
use serde::{Deserialize, Serialize};

/// The jackknife takes whole ladders, or stretches of them if they are fewer than this.
const FEWEST_UNITS: usize = 16;
const BLOCK_SCANS: usize = 32;

/// For each block of scans, each ladder and each gap, the log sums from below and from above.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stones {
    blocks: Vec<Vec<[f64; 2]>>,
    scans: usize,
}

fn merge(total: &mut [[f64; 2]], part: &[[f64; 2]]) {
    total
        .as_flattened_mut()
        .iter_mut()
        .zip(part.as_flattened())
        .for_each(|(total, &part)| *total = log_add_exp(*total, part));
}

impl Stones {
    /// `likelihoods` are by rung and then by ladder.
    pub fn add(&mut self, powers: &[f64], likelihoods: &[f64]) {
        let (gaps, ladders) = (powers.len() - 1, likelihoods.len() / powers.len());
        let terms = (0..ladders * gaps).map(|at| {
            let (ladder, gap) = (at / gaps, at % gaps);
            let half = 0.5 * (powers[gap + 1] - powers[gap]);
            let [below, above] = [gap, gap + 1].map(|rung| likelihoods[rung * ladders + ladder]);
            [if below > EXCLUDED { half * below } else { f64::NEG_INFINITY }, -half * above]
        });
        let terms: Vec<[f64; 2]> = terms.collect();
        let is_open = !self.scans.is_multiple_of(BLOCK_SCANS) || self.scans > 0 && ladders >= FEWEST_UNITS;
        match self.blocks.last_mut().filter(|_| is_open) {
            Some(block) => merge(block, &terms),
            None => self.blocks.push(terms),
        }
        self.scans += 1;
    }

    /// None without two units to compare.
    pub fn log_evidence(&self, gaps: usize) -> Option<Estimate> {
        let (ladders, nothing) = (self.blocks.first()?.len() / gaps, vec![[f64::NEG_INFINITY; 2]; gaps]);
        let stretches = FEWEST_UNITS.div_ceil(ladders).min(self.blocks.len());
        let mut units = vec![nothing.clone(); (ladders * stretches).min(4 * FEWEST_UNITS)];
        let count = units.len();
        for (index, block) in self.blocks.iter().enumerate() {
            let first = index * stretches / self.blocks.len() * ladders;
            block.chunks(gaps).enumerate().for_each(|(ladder, sums)| merge(&mut units[(first + ladder) % count], sums));
        }
        let without = |left_out: usize| {
            let mut total = nothing.clone();
            (0..count).filter(|&unit| unit != left_out).for_each(|unit| merge(&mut total, &units[unit]));
            total.iter().map(|[below, above]| below - above).sum::<f64>()
        };
        let sd = (variance(&(0..count).map(without).collect::<Vec<_>>()) / count as f64).sqrt() * (count - 1) as f64;
        Some(Estimate { mean: without(count), sd }).filter(|found| count > 1 && (found.mean + found.sd).is_finite())
    }
}
