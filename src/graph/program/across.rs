//! Spreads one point's long sums across the SIMD lanes, for runs with too few chains to fill them.
//!
//! Every lane then holds the same point, and repeats the rest of the work. In a spread loop, lane l
//! takes elements l, l + lanes, ..., so its constants are rows of the workspace that differ by lane.

use super::compile::{Compiler, share_exponentials};
use super::{Action, Block, CHUNK, Instruction, Place, ROW_BLOCK};
use crate::graph::plan::{Loop, Write};
use crate::graph::{Id, Index, Op, Reduction, Unary};
use crate::simd::Real;

/// A shorter loop gains less than adding up the lanes costs.
const SHORTEST: usize = 128;

impl<R: Real> Compiler<'_, R> {
    fn can_spread(&self, Loop { len, body, sinks }: &Loop) -> bool {
        let graph = self.graph;
        let is_at_hand = |id: Id| graph.len(id) == 1 || body.contains(&id);
        let is_simple = |&id: &Id| match *graph.op(id) {
            Op::Product { left, columns, .. } => columns == 1 && graph.constant(left).is_some(),
            Op::Gather { index, .. } => matches!(index, Index::Table(_)),
            ref op => op.elementwise_inputs().into_iter().all(is_at_hand),
        };
        let accumulates =
            sinks.iter().all(|sink| !matches!(sink.how, Write::At(_) | Write::AtStep(_)) && is_at_hand(sink.value));
        self.lanes > 1 && *len >= SHORTEST && accumulates && body.iter().all(is_simple)
    }

    /// Compiles as much of a loop as fills the lanes, if it can be spread. Gives the elements that it covers.
    pub(super) fn spread(&mut self, fused: &Loop) -> usize {
        if !self.can_spread(fused) {
            return 0;
        }
        let covered = fused.len - fused.len % self.lanes.max(ROW_BLOCK);
        let mut instructions = Vec::new();
        for &id in &fused.body {
            let into = Place::chunk(self.reserve(CHUNK));
            let is_summed = matches!(self.graph.op(id), Op::Unary(Unary::Softplus | Unary::Log | Unary::Log1p, _))
                && !fused.body.iter().any(|&user| self.graph.op(user).elementwise_inputs().contains(&id))
                && fused.sinks.iter().all(|sink| sink.value != id || sink.how == Write::Reduce(Reduction::Sum));
            let action = match *self.graph.op(id) {
                _ if is_summed => continue,
                Op::Constant => Action::Copy(self.by_lane(id, covered)),
                Op::Affine { of, scale, shift } => {
                    Action::MulAdd(self.place(of), self.by_lane(scale, covered), self.by_lane(shift, covered))
                }
                Op::Gather { from, index: Index::Table(table) } => {
                    Action::GatherByLane { at: self.home(from), indices: self.indices(table) }
                }
                Op::Product { left, right, inner, .. } => {
                    let values = self.graph.table(left);
                    Action::RowsByLane {
                        matrix: self.rows_by_lane(covered, inner, |row, k| values[row * inner + k]),
                        inner,
                        vector: self.home(right),
                    }
                }
                _ => self.action(id),
            };
            self.local.insert(id, into);
            instructions.push(Instruction { action, into });
        }

        let mut totals = Vec::new();
        for sink in &fused.sinks {
            let (into, len) = (Place::scalar(self.home(sink.into)), self.graph.len(sink.into));
            let action = match sink.how {
                Write::Scatter(table) => {
                    Action::ScatterByLane { from: self.place(sink.value), indices: self.indices(table), len }
                }
                Write::Weigh(matrix) => {
                    let values = self.graph.table(matrix);
                    Action::WeighByLane {
                        from: self.place(sink.value),
                        matrix: self.rows_by_lane(covered, len, |row, k| values[k * fused.len + row]),
                        len,
                    }
                }
                _ => self.sink(sink, fused.len, !self.local.contains_key(&sink.value)).action,
            };
            instructions.push(Instruction { action, into });
            let reduction = if let Write::Reduce(reduction) = sink.how { reduction } else { Reduction::Sum };
            totals.push(Instruction { action: Action::AcrossLanes { reduction, len }, into });
        }
        self.local.clear();
        let instructions = share_exponentials(instructions);
        self.program.blocks.push(Block::Loop { elements: 0..covered / self.lanes, instructions });
        self.program.blocks.push(Block::Loop { elements: 0..1, instructions: totals });
        self.program.is_spread = true;
        covered
    }

    fn by_lane(&mut self, constant: Id, covered: usize) -> Place {
        match self.graph.table(constant) {
            [_] => self.place(constant),
            values => Place::array(self.rows_by_lane(covered, 1, |row, _| values[row])),
        }
    }

    /// Stores `width` rows of the workspace for each vector of elements. A matrix and its transpose share theirs.
    fn rows_by_lane(&mut self, covered: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> usize {
        let lanes = self.lanes;
        let values: Vec<R> = (0..covered * width)
            .map(|i| R::from_f64(entry(i / (lanes * width) * lanes + i % lanes, i / lanes % width)))
            .collect();
        if let Some((at, _)) = self.program.preset_by_lane.iter().find(|(_, earlier)| *earlier == values) {
            return *at;
        }
        let at = self.reserve(values.len() / lanes);
        self.program.preset_by_lane.push((at, values));
        at
    }
}
