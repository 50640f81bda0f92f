//! The CPU backend: tiles of chains in lockstep, one SIMD lane to a chain, on all cores.

use super::machine::{Env, Machine, record_width};
use super::{Backend, Job, Tally};
use crate::graph::{Program, WIDE, Workspace};
use crate::model::{EXCLUDED, Evaluator, Inquiry};
use crate::simd::{Lanes, Mask, Real, Reals, lane_count, set_bits};
use crate::{Model, Result};
use fearless_simd::{Level, Simd, dispatch, prelude::*};
use rayon::prelude::*;
use std::ops::Range;

/// The twin of `IMPOSSIBLE` in shaders/machine/chain.wgsl.
const IMPOSSIBLE: f64 = -1e30f32 as f64;
/// A program with more rows than this would not fit the caches in a wide workspace.
const WIDE_ROWS: usize = 1 << 14;
/// Tasks for each thread, so that threads finish together.
const TASKS_PER_THREAD: usize = 4;
/// Lanes take new chains once one in this many is idle.
const IDLE_SHARE: usize = 4;

pub(super) struct CpuChains<M: Machine, R> {
    program: Program<R>,
    /// A lane each, or 1 if the program spreads a chain across them all.
    chains_per_vector: usize,
    /// It answers in the program's place, if the model has a black box.
    evaluator: Option<Evaluator>,
    dimension: usize,
    points: Vec<f64>,
    settings: M::Settings,
    table: Vec<R>,
}

impl<M: Machine, R: Real> CpuChains<M, R> {
    pub fn new(model: &Model, chains: usize) -> Result<Self> {
        let outputs = [&model.device_outputs(), model.gradient.filter(|_| M::USES_GRADIENT).as_slice()].concat();
        let lanes = lane_count::<R>();
        // This must not depend on the threads, since it changes the order of sums.
        let evaluator = match model.black_box() {
            Some(_) if M::USES_GRADIENT => Some(model.gradient_evaluator()?),
            other => other.map(|_| model.evaluator()),
        };
        let spread = (2 * chains <= lanes && evaluator.is_none())
            .then(|| Program::spread(&model.graph, &outputs, model.dimension, lanes))
            .flatten();
        Ok(Self {
            chains_per_vector: if spread.is_some() { 1 } else { lanes },
            program: spread.unwrap_or_else(|| Program::new(&model.graph, &outputs, model.dimension)),
            evaluator,
            dimension: model.dimension,
            points: vec![],
            settings: M::Settings::default(),
            table: vec![],
        })
    }
}

impl<M: Machine, R: Real> Backend<M> for CpuChains<M, R> {
    fn set_points(&mut self, points: &[f64]) -> Result<()> {
        points.clone_into(&mut self.points);
        Ok(())
    }

    fn tune(&mut self, settings: M::Settings, table: &[f64], _: usize) -> Result<()> {
        self.settings = settings;
        self.table.clear();
        self.table.extend(table.iter().map(|&value| R::from_f64(value)));
        Ok(())
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        let (lanes, chains, threads) = (self.chains_per_vector, job.routes.len(), rayon::current_num_threads());
        let share = chains.div_ceil(threads).max(1);
        let wide = share > lanes && lanes > 1 && self.program.rows() <= WIDE_ROWS;
        // Equal tiles, of which every thread gets equally many.
        let tiles_per_thread = share.div_ceil(if wide { WIDE * lanes } else { lanes });
        let tile = share.div_ceil(tiles_per_thread).next_multiple_of(if share > lanes { lanes } else { 1 });
        // A black box gets all the chains in one batch.
        let [tile, task] = if self.evaluator.is_some() {
            [chains.max(1); 2]
        } else {
            [tile, tile * tiles_per_thread.div_ceil(TASKS_PER_THREAD)]
        };

        let (width, draws) = (record_width::<M>(self.dimension), job.draws as usize);
        let tasks = job.routes.par_chunks(task).zip(records.par_chunks_mut(task * draws * width)).enumerate();
        let tallies: Vec<Tally> = tasks
            .map(|(index, (routes, records))| {
                let task = Task { chains: self, job: Job { routes, ..job }, first_chain: index * task, tile, wide };
                dispatch!(Level::new(), simd => task.run(simd, records))
            })
            .collect::<Result<_>>()?;

        for (&[_, to], records) in job.routes.iter().zip(records.chunks(draws * width)) {
            let last = &records[(draws - 1) * width..][..self.dimension];
            self.points[to as usize * self.dimension..][..self.dimension].copy_from_slice(last);
        }
        let mut total = Tally::default();
        tallies.into_iter().for_each(|tally| total.add(tally));
        Ok(total)
    }
}

/// Chains for one thread, which runs a tile of them at a time. A lane that is done takes the next.
struct Task<'a, M: Machine, R> {
    chains: &'a CpuChains<M, R>,
    job: Job<'a>,
    first_chain: usize,
    tile: usize,
    wide: bool,
}

/// What answers for the candidates.
enum Source<'a, R: Real, S: Simd> {
    Graph(Workspace<'a, R, S>),
    /// Each chain's ticket is its place in the tile.
    Outside(Box<Inquiry<'a>>),
}

/// One SIMD vector of chains.
struct Group<M: Machine, R: Real, S: Simd> {
    state: M::State<R, S>,
    running: Mask<R, S>,
    /// The lanes whose answers have come.
    answered: Mask<R, S>,
}

impl<M: Machine, R: Real> Task<'_, M, R> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, records: &mut [f64]) -> Result<Tally> {
        let CpuChains { program, evaluator, dimension, settings, table, .. } = self.chains;
        let (lanes, count) = (Lanes::<R, S>::new(simd), Lanes::<R, S>::COUNT);
        let env = Env { lanes, settings, table, dimension: *dimension as u32 };
        let slots = self.tile.div_ceil(count);
        let mut source = match evaluator.as_ref().and_then(|evaluator| evaluator.inquiry(self.tile)) {
            Some(inquiry) => Source::Outside(inquiry.into()),
            None => Source::Graph(Workspace::new(program, lanes, self.wide)),
        };
        let mut tally = Tally { counts: vec![0; M::COUNTS.len()], ..Tally::default() };
        let mut groups: Vec<Group<M, R, S>> = Vec::with_capacity(slots);
        for _ in 0..slots {
            groups.push(Group {
                state: M::new_state(lanes, *dimension),
                running: lanes.truth(false),
                answered: lanes.truth(false),
            });
        }
        let mut waiting = 0..self.job.routes.len();
        loop {
            let mut is_running = false;
            for (slot, group) in groups.iter_mut().enumerate() {
                if group.answered.any_true() {
                    let (prior, likelihood) = self.answer(lanes, group, slot, &source, &mut tally);
                    self.advance(env, group, prior, likelihood, records);
                }
                if !waiting.is_empty() {
                    self.refill(env, group, &mut waiting);
                }
                if group.answered.any_true() {
                    self.offer(lanes, group, slot, &mut source);
                }
                is_running |= group.running.any_true();
            }
            match &mut source {
                _ if !is_running => break,
                Source::Graph(workspace) => workspace.run(),
                Source::Outside(inquiry) => {
                    let mut answered = vec![0u64; slots];
                    inquiry.wait()?.into_iter().for_each(|ticket| answered[ticket / count] |= 1 << (ticket % count));
                    for (group, bits) in groups.iter_mut().zip(answered) {
                        group.answered = SimdMask::from_bitmask(simd, bits);
                    }
                }
            }
        }
        for group in &groups {
            for (total, words) in tally.counts.iter_mut().zip(M::counts(&group.state)) {
                *total += words.as_slice().iter().map(|&word| u64::from(R::narrow(word))).sum::<u64>();
            }
        }
        if let Source::Outside(inquiry) = source {
            tally.evaluations = inquiry.sent;
        }
        Ok(tally)
    }

    /// Starts waiting chains in a group's idle lanes, once those are enough to be worth a start.
    #[inline(always)]
    fn refill<S: Simd>(&self, env: Env<R, S, M::Settings>, group: &mut Group<M, R, S>, waiting: &mut Range<usize>) {
        let (lanes, dimension) = (self.chains.chains_per_vector, self.chains.dimension);
        let idle = !group.running.to_bitmask() & ((1 << lanes) - 1);
        if IDLE_SHARE * (idle.count_ones() as usize) < lanes {
            return;
        }
        let (shared, mut started) = (M::chain(&mut group.state), 0);
        for (lane, chain) in set_bits(idle).zip(waiting) {
            shared.chain[lane] = R::widen((self.first_chain + chain) as u32);
            shared.draws[lane] = R::widen(self.job.first_draw);
            let point = &self.chains.points[self.job.routes[chain][0] as usize * dimension..];
            shared.position.iter_mut().zip(point).for_each(|(element, &x)| element[lane] = R::from_f64(x));
            started |= 1 << lane;
        }
        let started = SimdMask::from_bitmask(env.lanes.simd, started);
        M::restart(&mut group.state, env, started);
        group.running |= started;
        group.answered |= started;
    }

    /// The log prior and the log likelihood of a group's candidates, with no NaN or infinity left in them.
    #[inline(always)]
    fn answer<S: Simd>(
        &self,
        lanes: Lanes<R, S>,
        group: &mut Group<M, R, S>,
        slot: usize,
        source: &Source<R, S>,
        tally: &mut Tally,
    ) -> (Reals<R, S>, Reals<R, S>) {
        let (floor, infinity) = (lanes.number(EXCLUDED), lanes.number(f64::INFINITY));
        let gradient = M::chain(&mut group.state).gradient;
        let [prior, likelihood] = match source {
            Source::Graph(workspace) => {
                for (i, slope) in gradient.iter_mut().enumerate() {
                    *slope = *workspace.output(2 + i, slot);
                }
                [*workspace.output(0, slot), *workspace.output(1, slot)]
            }
            Source::Outside(inquiry) => {
                let mut parts = [floor; 2];
                for lane in set_bits(group.answered.to_bitmask()) {
                    let row = inquiry.row(slot * Lanes::<R, S>::COUNT + lane);
                    parts.iter_mut().chain(&mut *gradient).zip(row).for_each(|(part, &x)| part[lane] = R::from_f64(x));
                }
                parts
            }
        };
        let allowed = group.answered & prior.simd_gt(floor) & prior.simd_lt(infinity);
        let valid = likelihood.simd_lt(infinity);
        let nans = (allowed & !valid).to_bitmask();
        if nans != 0 {
            tally.nans += u64::from(nans.count_ones());
            let candidate = M::chain(&mut group.state).candidate;
            tally
                .nan_point
                .get_or_insert_with(|| candidate.iter().map(|x| x[nans.trailing_zeros() as usize].to_f64()).collect());
        }
        tally.evaluations += u64::from(group.answered.to_bitmask().count_ones());
        let impossible = lanes.number(IMPOSSIBLE);
        (
            allowed.select(prior, impossible),
            (allowed & valid & likelihood.simd_gt(floor)).select(likelihood, impossible),
        )
    }

    /// Takes one turn, records the draws that it completes, and masks the chains that have made all of theirs.
    #[inline(always)]
    fn advance<S: Simd>(
        &self,
        env: Env<R, S, M::Settings>,
        group: &mut Group<M, R, S>,
        prior: Reals<R, S>,
        likelihood: Reals<R, S>,
        records: &mut [f64],
    ) {
        let before = *M::chain(&mut group.state).draws;
        M::advance(&mut group.state, env, group.answered, prior, likelihood);
        let (dimension, Job { first_draw, draws, .. }) = (self.chains.dimension, self.job);
        let (after, width) = (*M::chain(&mut group.state).draws, record_width::<M>(dimension));
        for lane in set_bits((!after.simd_eq(before)).to_bitmask()) {
            let draw = (R::narrow(before[lane]) - first_draw) as usize;
            let chain = R::narrow(M::chain(&mut group.state).chain[lane]) as usize - self.first_chain;
            let (point, rest) = records[(chain * draws as usize + draw) * width..][..width].split_at_mut(dimension);
            point
                .iter_mut()
                .zip(M::chain(&mut group.state).position)
                .for_each(|(value, element)| *value = element[lane].to_f64());
            rest.iter_mut()
                .zip(M::reported(&group.state).as_ref())
                .for_each(|(value, reported)| *value = reported[lane].to_f64());
        }
        group.running &= !after.simd_eq(env.lanes.word(first_draw + draws));
        group.answered &= group.running;
    }

    /// Hands a group's candidates to the density.
    #[inline(always)]
    fn offer<S: Simd>(&self, lanes: Lanes<R, S>, group: &mut Group<M, R, S>, slot: usize, source: &mut Source<R, S>) {
        let candidate = M::chain(&mut group.state).candidate;
        match source {
            Source::Graph(workspace) => {
                for (coordinate, &x) in workspace.point(slot).zip(candidate) {
                    *coordinate = if self.chains.chains_per_vector == 1 { lanes.real(x[0]) } else { x };
                }
            }
            Source::Outside(inquiry) => {
                for lane in set_bits(group.answered.to_bitmask()) {
                    inquiry.ask(slot * Lanes::<R, S>::COUNT + lane, candidate.iter().map(|x| x[lane].to_f64()));
                }
            }
        }
    }
}
