//! Checks that replacements are independent of their parents, and sets the number of steps.

use super::points::Points;
use crate::Summary;
use crate::analysis::moments::{centred, correlation};
use crate::backend::Route;
use crate::sampler::spread::Spread;
use serde::{Deserialize, Serialize};

/// The insertion test takes this many survivors and newborns from a batch.
const INSERTION_POINTS: usize = 2048;
/// A window is judged once it has the first number of parents with their children, and holds at most the second.
const WINDOW: [usize; 2] = [64, 512];
/// Steps grow up to this many times their first number. For memory of one coordinate they grow less,
/// since separate modes cause it too, and no number of steps cures that.
const GROWTH: usize = 32;
const GROWTH_FOR_MODES: usize = 4;
/// Steps halve after this many easy windows in a row, and after twice as many each time that they have.
const EASY_WINDOWS: usize = 3;

/// A faint memory of rank adds up over a deep run. It is judged over the windows with this many of the latest pairs.
const LONG_WINDOW: usize = 16384;

pub(super) struct Batch<'a> {
    /// With the replacements in place.
    pub live: &'a Points,
    pub survivors: &'a [u32],
    pub routes: &'a [Route],
    pub spread: &'a Spread,
    pub periods: &'a [[f64; 2]],
}

/// How much children remember their parents.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Memory {
    /// The correlation of their likelihood ranks.
    rank: f64,
    /// The largest correlation in one coordinate.
    coordinate: f64,
    /// The share of children nearer their own parent than any other of 64. Unlike a distance, this
    /// stays low for chains that mix within separate modes.
    recall: f64,
    /// Their distance, over that between strangers.
    travel: f64,
}

/// The batch insertion test: how often a newborn lies above a survivor, less what is expected, and the variance.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Insertion {
    excess: f64,
    variance: f64,
}

impl Insertion {
    fn z(self) -> f64 {
        self.excess / self.variance.sqrt()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checks {
    first_steps: usize,
    steps: usize,
    pub most_steps: usize,
    adapts: bool,
    pub has_been_slow: bool,
    easy_windows: usize,
    patience: usize,
    /// The parents' and the children's coordinates and likelihood ranks, in the current window.
    points: [Vec<f64>; 2],
    ranks: [Vec<f64>; 2],
    /// Over the whole run, and since the steps last changed.
    insertion: [Insertion; 2],
    /// The memory of each window, and its pairs.
    history: Vec<(Memory, usize)>,
    /// The first window since the steps last changed.
    changed_at: usize,
}

impl Checks {
    pub fn new(steps: usize, adapts: bool) -> Self {
        let (points, ranks, insertion) = Default::default();
        Self {
            first_steps: steps,
            steps,
            most_steps: steps,
            adapts,
            has_been_slow: false,
            easy_windows: 0,
            patience: EASY_WINDOWS,
            points,
            ranks,
            insertion,
            history: vec![],
            changed_at: 0,
        }
    }

    pub fn steps(&self) -> usize {
        self.steps
    }

    pub fn observe(&mut self, Batch { live, survivors, routes, spread, periods }: Batch) {
        self.most_steps = self.most_steps.max(self.steps);
        let mut levels: Vec<f64> = survivors.iter().take(INSERTION_POINTS).map(|&row| live.likelihood(row)).collect();
        levels.sort_unstable_by(f64::total_cmp);
        // Ties count half.
        let rank = |row: u32| {
            let (value, below) = (live.likelihood(row), levels.partition_point(|&level| level < live.likelihood(row)));
            let tied = if levels.get(below) == Some(&value) {
                levels[below..].partition_point(|&level| level == value)
            } else {
                0
            };
            below as f64 + 0.5 * tied as f64
        };
        let newborn: Vec<f64> = routes.iter().take(INSERTION_POINTS).map(|&[_, row]| rank(row)).collect();
        let (m, k) = (levels.len() as f64, newborn.len() as f64);
        for insertion in &mut self.insertion {
            insertion.excess += newborn.iter().sum::<f64>() - 0.5 * m * k;
            insertion.variance += m * k * (m + k + 1.0) / 12.0;
        }

        for (&[parent, child], child_rank) in routes.iter().zip(newborn).take(WINDOW[1]) {
            for (side, (row, rank)) in [(parent, rank(parent)), (child, child_rank)].into_iter().enumerate() {
                self.points[side].extend_from_slice(live.point(row));
                self.ranks[side].push(rank / m);
            }
        }
        let pairs = self.ranks[0].len();
        if pairs >= WINDOW[0] {
            let memory = self.measure(spread, periods);
            self.history.push((memory, pairs));
            self.points.iter_mut().chain(&mut self.ranks).for_each(Vec::clear);
            if self.adapts {
                self.adapt(memory, pairs);
            }
        }
    }

    fn measure(&self, spread: &Spread, periods: &[[f64; 2]]) -> Memory {
        let (pairs, few) = (self.ranks[0].len(), WINDOW[0]);
        let both: Vec<&[f64]> = self.points.iter().flat_map(|points| points.chunks(periods.len())).collect();
        let (deviations, _) = centred(both.into_iter(), periods);
        let (parents, children) = (deviations.columns(0, pairs), deviations.columns(pairs, pairs));
        let products = |a: nalgebra::DMatrixView<f64>, b: nalgebra::DMatrixView<f64>| a.component_mul(&b).column_sum();
        let scales = products(parents, parents).component_mul(&products(children, children)).map(f64::sqrt);
        let coordinate = products(parents, children).component_div(&scales).iter().copied().fold(0.0, f64::max);

        let [parents, children] = [parents, children].map(|points| spread.whiten(points.columns(0, few).into_owned()));
        let (overlaps, lengths) = (parents.transpose() * &children, parents.map(|x| x * x).row_sum());
        let (mut recalled, mut own_total, mut all_total) = (0, 0.0, 0.0);
        for (child, overlaps) in overlaps.column_iter().enumerate() {
            let length = children.column(child).norm_squared();
            let distance = |parent: usize| lengths[parent] + length - 2.0 * overlaps[parent];
            let own = distance(child);
            let (nearest, total) =
                (0..few).map(distance).fold((own, 0.0), |(nearest, total), each| (nearest.min(each), total + each));
            recalled += usize::from(own <= nearest);
            own_total += own;
            all_total += (total - own) / (few - 1) as f64;
        }
        let (rank, travel) = (correlation(&self.ranks[0], &self.ranks[1]), (own_total.max(0.0) / all_total).sqrt());
        Memory { rank, coordinate, recall: recalled as f64 / few as f64, travel }
    }

    /// The mean memory of rank at these steps, and its noise.
    fn lasting_rank(&self) -> [f64; 2] {
        let (mut total, mut pairs) = (0.0, 0);
        for (memory, count) in self.history[self.changed_at..].iter().rev() {
            (total, pairs) = (total + memory.rank * *count as f64, pairs + count);
            if pairs >= LONG_WINDOW {
                break;
            }
        }
        [total / pairs as f64, 1.0 / (pairs as f64).sqrt()]
    }

    fn adapt(&mut self, memory: Memory, pairs: usize) {
        let noise = 1.0 / (pairs as f64).sqrt();
        let is_slow = memory.rank > 0.1 + 3.0 * noise || memory.recall > 0.25 || self.insertion[1].z().abs() > 4.0;
        self.has_been_slow |= is_slow;
        let [lasting, lasting_noise] = self.lasting_rank();
        let is_sticky = memory.coordinate > 0.15 + 3.0 * noise || lasting > 0.01 + 3.0 * lasting_noise;
        let is_easy = memory.rank < 2.0 * noise
            && lasting < lasting_noise
            && memory.recall < 0.1
            && memory.coordinate < 0.1 + 2.5 * noise;
        self.easy_windows = if is_easy { self.easy_windows + 1 } else { 0 };
        let limit = self.first_steps
            * if is_slow {
                GROWTH
            } else if is_sticky {
                GROWTH_FOR_MODES
            } else {
                0
            };
        let steps = match self.steps {
            steps if steps < limit => 2 * steps,
            steps if self.easy_windows >= self.patience && steps > self.first_steps => {
                self.patience *= 2;
                steps / 2
            }
            _ => return,
        };
        (self.steps, self.easy_windows, self.insertion[1]) = (steps, 0, Insertion::default());
        self.changed_at = self.history.len();
    }

    /// Adds any failure to the summary, and gives the insertion test's z-score and the mean travel.
    pub fn report(&self, summary: &mut Summary) -> [f64; 2] {
        let pairs: usize = self.history.iter().map(|window| window.1).sum();
        let mean = |part: fn(&Memory) -> f64| {
            self.history.iter().map(|(memory, count)| part(memory) * *count as f64).sum::<f64>() / pairs as f64
        };
        let (z, travel, rank, recall) =
            (self.insertion[0].z(), mean(|m| m.travel), mean(|m| m.rank), mean(|m| m.recall));
        let cure = match self.adapts {
            true => {
                "use more `--live` points or more `--steps`, or write the model in parameters that are less entangled"
            }
            false => "raise `--steps`, or leave it out",
        };
        if z.abs() > 4.0 {
            summary.distrust(format!("the insertion test failed (z = {z:.1}): replacements are not fair draws from the prior above the contour; {cure}"));
        }
        if recall > 0.5 || rank > 0.25 + 3.0 / (pairs as f64).sqrt() {
            summary.distrust(format!(
                "replacements stay close to the points they were copied from (they travel {travel:.2} of the distance between live points, and their likelihoods correlate by {rank:.2}); {cure}"
            ));
        }
        [z, travel]
    }
}
