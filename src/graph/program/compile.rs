//! Turns a plan into instructions, and gives each value its place.

use super::{Action, Block, CHUNK, Instruction, Lookup, Numbers, Place, Program, ROW_BLOCK};
use crate::graph::factor::side;
use crate::graph::plan::{Loop, Plan, Sink, Stage, Write};
use crate::graph::{Binary, Graph, Id, Index, Op, Reduction, ScanId, Unary};
use crate::simd::Real;
use std::collections::HashMap;

pub(super) struct Compiler<'a, R> {
    /// The lanes that one point's long sums are spread across.
    pub lanes: usize,
    pub graph: &'a Graph,
    pub program: Program<R>,
    /// The first row of each scalar and stored array.
    homes: HashMap<Id, usize>,
    numbers: HashMap<Id, usize>,
    counters: HashMap<ScanId, usize>,
    /// Where the current loop has put its arrays.
    pub local: HashMap<Id, Place>,
    free_chunks: Vec<usize>,
}

pub(super) fn compile<R: Real>(graph: &Graph, outputs: &[Id], dimension: usize, lanes: usize) -> Program<R> {
    let program = Program {
        blocks: vec![],
        numbers: vec![],
        indices: vec![],
        preset: vec![],
        preset_by_lane: vec![],
        is_spread: false,
        outputs: vec![],
        counters: 0,
        dimension,
        rows: dimension,
    };
    let mut compiler = Compiler {
        lanes,
        graph,
        program,
        homes: HashMap::new(),
        numbers: HashMap::new(),
        counters: HashMap::new(),
        local: HashMap::new(),
        free_chunks: vec![],
    };
    compiler.stages(&Plan::new(graph, outputs, false).stages);
    for &output in outputs {
        let home = compiler.home(output);
        compiler.program.outputs.extend(home..home + graph.len(output));
    }
    compiler.program
}

/// Joins each sum of softpluses in a loop to its slope, a logistic that takes the same exponential.
pub(super) fn share_exponentials(mut instructions: Vec<Instruction>) -> Vec<Instruction> {
    for sum in (0..instructions.len()).rev() {
        let Action::SumSoftplus(of) = instructions[sum].action else { continue };
        // Before it was last written, the place held another value.
        let mut since = instructions[..sum].iter().enumerate().rev().take_while(|(_, earlier)| earlier.into != of);
        let is_slope = |action: &Action| matches!(*action, Action::Unary(Unary::Logistic, x) if x == of);
        if let Some((slope, _)) = since.find(|(_, earlier)| is_slope(&earlier.action)) {
            let total = instructions.remove(sum).into;
            instructions[slope].action = Action::LogisticAndSumSoftplus { of, total };
        }
    }
    instructions
}

impl<R: Real> Compiler<'_, R> {
    pub fn reserve(&mut self, rows: usize) -> usize {
        self.program.rows += rows;
        self.program.rows - rows
    }

    pub fn home(&mut self, id: Id) -> usize {
        if let Some(&home) = self.homes.get(&id) {
            return home;
        }
        let home = match self.alias(id) {
            Some(home) => home,
            None if *self.graph.op(id) == Op::Point => 0,
            None => self.reserve(self.graph.len(id)),
        };
        let values = self.graph.constant(id).unwrap_or_default();
        self.program.preset.extend(values.iter().enumerate().map(|(i, &value)| (home + i, R::from_f64(value))));
        self.homes.insert(id, home);
        home
    }

    /// A contiguous slice of the point is read where it lies.
    fn alias(&self, id: Id) -> Option<usize> {
        match *self.graph.op(id) {
            Op::Gather { from, index: Index::Strided { start, stride: 1 } } if *self.graph.op(from) == Op::Point => {
                Some(start)
            }
            _ => None,
        }
    }

    pub fn place(&mut self, id: Id) -> Place {
        match self.local.get(&id) {
            Some(&place) => place,
            None if self.graph.len(id) == 1 => Place::scalar(self.home(id)),
            None => Place::array(self.home(id)),
        }
    }

    fn numbers(&mut self, id: Id) -> Numbers {
        let (values, numbers) = (self.graph.table(id), &mut self.program.numbers);
        let at = *self.numbers.entry(id).or_insert_with(|| {
            numbers.extend(values.iter().map(|&value| R::from_f64(value)));
            numbers.len() - values.len()
        });
        Numbers { at, stride: usize::from(values.len() > 1) }
    }

    pub fn indices(&mut self, id: Id) -> usize {
        let at = self.program.indices.len();
        self.program.indices.extend(self.graph.table(id).iter().map(|&index| index as u32));
        at
    }

    fn push(&mut self, elements: std::ops::Range<usize>, instructions: Vec<Instruction>) {
        match self.program.blocks.last_mut() {
            Some(Block::Loop { elements: earlier, instructions: scalars })
                if *earlier == (0..1) && elements == (0..1) =>
            {
                scalars.extend(instructions)
            }
            _ => self.program.blocks.push(Block::Loop { elements, instructions }),
        }
    }

    fn stages(&mut self, stages: &[Stage]) {
        for stage in stages {
            match stage {
                Stage::Scalar(id) if self.alias(*id).is_some() => {}
                Stage::Scalar(id) | Stage::Factor(id) => {
                    let instruction = Instruction { action: self.action(*id), into: self.place(*id) };
                    self.push(0..1, vec![instruction]);
                }
                Stage::Loop(fused) => {
                    let first = self.spread(fused);
                    self.fused_loop(fused, first);
                }
                Stage::Repeat { scan, steps, body } => {
                    let counter = self.program.counters;
                    self.program.counters += 1;
                    self.counters.insert(*scan, counter);
                    self.program.blocks.push(Block::Begin { counter });
                    let from = self.program.blocks.len();
                    self.stages(body);
                    self.program.blocks.push(Block::Again { counter, steps: *steps, from });
                }
            }
        }
    }

    /// Compiles a loop's elements from `first` on.
    fn fused_loop(&mut self, Loop { len, body, sinks }: &Loop, first: usize) {
        let graph = self.graph;
        let mut uses: HashMap<Id, usize> = HashMap::new();
        let inputs = body.iter().flat_map(|&id| graph.op(id).elementwise_inputs());
        inputs.chain(sinks.iter().map(|sink| sink.value)).for_each(|id| *uses.entry(id).or_default() += 1);
        let used_once = |id: Id| uses.get(&id) == Some(&1) && body.binary_search(&id).is_ok();

        // These nodes are computed by the instruction that uses them.
        let summed = |sink: &&Sink| {
            let fusable = matches!(
                graph.op(sink.value),
                Op::Unary(Unary::Square | Unary::Softplus | Unary::Log | Unary::Log1p, _)
                    | Op::Binary(Binary::Multiply, ..)
            );
            sink.how == Write::Reduce(Reduction::Sum) && fusable && used_once(sink.value)
        };
        let scaled_term = |id: Id| {
            let orders = match *graph.op(id) {
                Op::Binary(Binary::Add, a, b) => vec![(a, b), (b, a)],
                Op::Binary(Binary::Subtract, a, b) if matches!(graph.op(b), Op::Binary(..)) => vec![(b, a)],
                _ => return None,
            };
            orders.into_iter().find(|&(scaled, _)| match *graph.op(scaled) {
                Op::Affine { shift, .. } => used_once(scaled) && graph.table(shift) == [0.0],
                Op::Binary(Binary::Multiply, ..) => used_once(scaled),
                _ => false,
            })
        };
        let mut absorbed: Vec<Id> = sinks.iter().filter(summed).map(|sink| sink.value).collect();
        absorbed.extend(body.iter().filter_map(|&id| Some(scaled_term(id)?.0)));

        let mut instructions = Vec::new();
        let mut chunks = Vec::new();
        let mut remaining = uses.clone();
        for &id in body.iter().filter(|id| !absorbed.contains(id) && self.alias(**id).is_none()).collect::<Vec<_>>() {
            let (action, read) = match scaled_term(id).map(|(scaled, term)| (graph.op(scaled), term)) {
                Some((&Op::Affine { of, scale, .. }, term)) => (
                    Action::ScaleAdd { of: self.place(of), scale: self.numbers(scale), term: self.place(term) },
                    vec![of, term],
                ),
                Some((&Op::Binary(_, a, b), term)) => {
                    let is_sum = matches!(graph.op(id), Op::Binary(Binary::Add, ..));
                    let action = if is_sum { Action::MulAdd } else { Action::MulSubtractFrom };
                    (action(self.place(a), self.place(b), self.place(term)), vec![a, b, term])
                }
                _ => (self.action(id), graph.op(id).elementwise_inputs()),
            };
            for input in read {
                remaining.entry(input).and_modify(|count| *count -= 1);
                if let Some(place) = self.local.get(&input).filter(|_| remaining[&input] == 0) {
                    chunks.retain(|&at| at != place.at);
                    self.free_chunks.push(place.at);
                }
            }
            if !sinks.iter().any(|sink| sink.value == id && sink.into == id) {
                let at = self.free_chunks.pop().unwrap_or_else(|| self.reserve(CHUNK));
                chunks.push(at);
                self.local.insert(id, Place::chunk(at));
            }
            instructions.push(Instruction { action, into: self.place(id) });
        }
        for sink in sinks.iter().filter(|sink| sink.value != sink.into) {
            instructions.push(self.sink(sink, *len, summed(&sink)));
        }
        self.local.clear();
        self.free_chunks.extend(chunks);
        if !instructions.is_empty() {
            self.push(first..*len, share_exponentials(instructions));
        }
    }

    pub fn sink(&mut self, sink: &Sink, len: usize, absorbs_value: bool) -> Instruction {
        let home = self.home(sink.into);
        let (action, into) = match (sink.how, self.graph.op(sink.value)) {
            (Write::At(at), _) => (Action::Copy(self.place(sink.value)), Place::array(home + at)),
            (Write::AtStep(scan), _) => (
                Action::CopyToStep { from: self.place(sink.value), counter: self.counters[&scan], len },
                Place::array(home),
            ),
            (Write::Scatter(table), _) => (
                Action::Scatter {
                    from: self.place(sink.value),
                    indices: self.indices(table),
                    len: self.graph.len(sink.into),
                },
                Place::scalar(home),
            ),
            (Write::Weigh(matrix), _) => {
                let matrix = self.pack(self.graph.table(matrix), len).0;
                (
                    Action::Weigh { from: self.place(sink.value), matrix, inner: len, len: self.graph.len(sink.into) },
                    Place::scalar(home),
                )
            }
            (Write::Reduce(reduction), op) => {
                let action = match *op {
                    _ if !absorbs_value => Action::Reduce(reduction, self.place(sink.value)),
                    Op::Unary(Unary::Softplus, a) => Action::SumSoftplus(self.place(a)),
                    Op::Unary(op @ (Unary::Log | Unary::Log1p), a) => {
                        Action::SumLogs(self.place(a), op == Unary::Log1p)
                    }
                    Op::Unary(_, a) => Action::SumProducts(self.place(a), self.place(a)),
                    Op::Binary(_, a, b) => Action::SumProducts(self.place(a), self.place(b)),
                    _ => unreachable!("no other node is absorbed into a sum"),
                };
                (action, Place::scalar(home))
            }
        };
        Instruction { action, into }
    }

    pub fn action(&mut self, id: Id) -> Action {
        match *self.graph.op(id) {
            Op::Constant => {
                Action::Numbers { at: self.numbers(id).at, lookup: Lookup::Strided { start: 0, stride: 1 } }
            }
            Op::Affine { of, scale, shift } => {
                Action::Affine { of: self.place(of), scale: self.numbers(scale), shift: self.numbers(shift) }
            }
            Op::Unary(op, a) => Action::Unary(op, self.place(a)),
            Op::Binary(op, a, b) => Action::Binary(op, self.place(a), self.place(b)),
            Op::Select { condition, yes, no } => {
                Action::Select { condition: self.place(condition), yes: self.place(yes), no: self.place(no) }
            }
            Op::Gather { from, index } => {
                let lookup = match index {
                    Index::Strided { start, stride } => Lookup::Strided { start, stride },
                    Index::Table(table) => Lookup::Table(self.indices(table)),
                    Index::Stepped { scan, starts, stride } => {
                        Lookup::Stepped { counter: self.counters[&scan], starts: self.indices(starts), stride }
                    }
                };
                match self.graph.constant(from) {
                    Some(_) => Action::Numbers { at: self.numbers(from).at, lookup },
                    None => Action::Gather { at: self.home(from), lookup },
                }
            }
            Op::Step { scan, table } => {
                let starts = self.program.indices.len();
                self.program.indices.extend(0..self.graph.len(table) as u32);
                Action::Numbers {
                    at: self.numbers(table).at,
                    lookup: Lookup::Stepped { counter: self.counters[&scan], starts, stride: 0 },
                }
            }
            Op::Product { left, right, inner, columns } => match self.graph.constant(left) {
                Some(matrix) if columns == 1 => {
                    let (matrix, spans) = self.pack(matrix, inner);
                    Action::MatrixVector { matrix, spans, inner, vector: self.home(right) }
                }
                _ => Action::Product { left: self.home(left), right: self.home(right), inner, columns },
            },
            Op::Lookup { table, at } => {
                let first = self.numbers(table).at;
                Action::Lookup { table: first..first + self.graph.len(table), at: self.place(at) }
            }
            Op::Steered { value, .. } => Action::Copy(self.place(value)),
            Op::Cholesky(matrix) => Action::Cholesky { matrix: self.home(matrix), size: side(self.graph.len(id)) },
            Op::CholeskySlope { lower, slope } => Action::CholeskySlope {
                lower: self.home(lower),
                slope: self.home(slope),
                size: side(self.graph.len(id)),
            },
            Op::Point | Op::Scatter { .. } | Op::Concat(_) | Op::Reduce(..) | Op::Carry(_) | Op::Scan { .. } => {
                unreachable!("sinks fill these")
            }
        }
    }

    /// Stores a matrix by blocks of rows, and gives its place and each block's non-zero columns.
    fn pack(&mut self, matrix: &[f64], inner: usize) -> (usize, Vec<std::ops::Range<usize>>) {
        let at = self.program.numbers.len();
        let mut spans = Vec::new();
        for block in matrix.chunks(ROW_BLOCK * inner) {
            let entry = |row: usize, column: usize| block.get(row * inner + column).copied().unwrap_or(0.0);
            let packed = (0..inner).flat_map(|column| (0..ROW_BLOCK).map(move |row| R::from_f64(entry(row, column))));
            self.program.numbers.extend(packed);
            let used = |&column: &usize| (0..ROW_BLOCK).any(|row| entry(row, column) != 0.0);
            spans.push((0..inner).find(used).unwrap_or(0)..(0..inner).rfind(used).map_or(0, |last| last + 1));
        }
        (at, spans)
    }
}
