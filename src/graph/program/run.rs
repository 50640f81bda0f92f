//! Runs a program on one or several SIMD vectors of points at once.

use super::factor::Matrices;
use super::{Action, Block, CHUNK, Instruction, Lookup, Numbers, Place, Program, ROW_BLOCK};
use crate::graph::{Binary, Reduction, Unary};
use crate::simd::{Lanes, Real, Reals};
use fearless_simd::{Simd, prelude::*};
use std::ops::Range;

type Row<R, S, const GROUPS: usize> = [Reals<R, S>; GROUPS];

/// Vectors side by side in a wide workspace: enough to pay for decoding each instruction.
pub const WIDE: usize = 4;

/// Vectors of elements that a spread loop weighs at a time.
const WEIGHED_BLOCK: usize = 8;

/// A program's memory. Each row holds `groups` vectors, which is 1 or [`WIDE`].
pub struct Workspace<'a, R: Real, S: Simd> {
    program: &'a Program<R>,
    lanes: Lanes<R, S>,
    groups: usize,
    vectors: Vec<Reals<R, S>>,
    counters: Vec<usize>,
}

impl<'a, R: Real, S: Simd> Workspace<'a, R, S> {
    #[inline(always)]
    pub fn new(program: &'a Program<R>, lanes: Lanes<R, S>, wide: bool) -> Self {
        let groups = if wide { WIDE } else { 1 };
        let mut vectors = vec![lanes.number(0.0); program.rows * groups];
        for &(at, value) in &program.preset {
            vectors[at * groups..][..groups].fill(lanes.real(value));
        }
        for (at, values) in &program.preset_by_lane {
            for (vector, values) in vectors[*at..].iter_mut().zip(values.chunks(Lanes::<R, S>::COUNT)) {
                vector.as_mut_slice().copy_from_slice(values);
            }
        }
        Self { program, lanes, groups, vectors, counters: vec![0; program.counters] }
    }

    /// One group's vector for each coordinate.
    #[inline(always)]
    pub fn point(&mut self, group: usize) -> impl Iterator<Item = &mut Reals<R, S>> {
        self.vectors[..self.program.dimension * self.groups]
            .chunks_exact_mut(self.groups)
            .map(move |row| &mut row[group])
    }

    /// One group's vector for element `i` of all the outputs together.
    #[inline(always)]
    pub fn output(&self, i: usize, group: usize) -> &Reals<R, S> {
        &self.vectors[self.program.outputs[i] * self.groups + group]
    }

    #[inline(always)]
    pub fn run(&mut self) {
        if self.groups == 1 { self.run_groups::<1>() } else { self.run_groups::<WIDE>() }
    }

    /// Not inlined, so that every machine shares one copy.
    #[inline(never)]
    fn run_groups<const GROUPS: usize>(&mut self) {
        let (program, lanes) = (self.program, self.lanes);
        let (rows, counters) = (self.vectors.as_chunks_mut::<GROUPS>().0, &mut self.counters[..]);
        lanes.simd.vectorize(
            #[inline(always)]
            move || {
                let mut next = 0;
                while let Some(block) = program.blocks.get(next) {
                    next += 1;
                    match *block {
                        Block::Loop { ref elements, ref instructions } => {
                            let (mut first, len) = (elements.start, elements.end);
                            while first < len {
                                let count = CHUNK.min(len - first);
                                for instruction in instructions {
                                    Chunk { program, lanes, rows: &mut *rows, counters, first, count }
                                        .execute(instruction);
                                }
                                first += CHUNK;
                            }
                        }
                        Block::Begin { counter } => counters[counter] = 0,
                        Block::Again { counter, steps, from } => {
                            counters[counter] += 1;
                            if counters[counter] < steps {
                                next = from;
                            }
                        }
                    }
                }
            },
        );
    }
}

/// The elements `first..first + count` of a loop.
struct Chunk<'a, R: Real, S: Simd, const GROUPS: usize> {
    program: &'a Program<R>,
    lanes: Lanes<R, S>,
    rows: &'a mut [Row<R, S, GROUPS>],
    counters: &'a [usize],
    first: usize,
    count: usize,
}

/// Sets `into` to an expression of the operands, for each element `i` and each group.
/// A macro, since a closure that was not inlined would lose the instruction set.
macro_rules! map {
    ($chunk:ident, $into:expr, $i:ident, |$($name:ident),*| $value:expr) => {
        for $i in 0..$chunk.count {
            $(let $name = $chunk.read($name, $i);)*
            let row = &mut $chunk.rows[$into.row($chunk.first, $i)];
            for group in 0..GROUPS {
                $(let $name = $name[group];)*
                row[group] = $value;
            }
        }
    };
}

/// Folds the operands into `total`, for each group.
macro_rules! fold {
    ($chunk:ident, $total:ident, |$($name:ident),*| $value:expr) => {
        for i in 0..$chunk.count {
            $(let $name = $chunk.read($name, i);)*
            for group in 0..GROUPS {
                $(let $name = $name[group];)*
                $total[group] = { let $total = $total[group]; $value };
            }
        }
    };
}

impl Place {
    #[inline(always)]
    fn row(self, first: usize, i: usize) -> usize {
        self.at + self.whole * first + self.stride * i
    }
}

impl<R: Real, S: Simd, const GROUPS: usize> Chunk<'_, R, S, GROUPS> {
    #[inline(always)]
    fn read(&self, place: Place, i: usize) -> Row<R, S, GROUPS> {
        self.rows[place.row(self.first, i)]
    }

    #[inline(always)]
    fn look_up(&self, lookup: Lookup, i: usize) -> usize {
        let (indices, i) = (&self.program.indices, self.first + i);
        match lookup {
            Lookup::Strided { start, stride } => start + i * stride,
            Lookup::Table(at) => indices[at + i] as usize,
            Lookup::Stepped { counter, starts, stride } => {
                indices[starts + self.counters[counter]] as usize + i * stride
            }
        }
    }

    #[inline(always)]
    fn execute(mut self, instruction: &Instruction) {
        let (into, lanes, first) = (instruction.into, self.lanes, self.first);
        let numbers = &self.program.numbers[..];
        let number = |of: Numbers, i: usize| numbers[of.at + (first + i) * of.stride];
        let zero = lanes.number(0.0);
        match instruction.action {
            Action::Copy(from) => map!(self, into, i, |from| from),
            Action::CopyToStep { from, counter, len } => {
                let into = Place::array(into.at + self.counters[counter] * len);
                map!(self, into, i, |from| from)
            }
            Action::Numbers { at, lookup } => {
                for i in 0..self.count {
                    self.rows[into.row(first, i)] = [lanes.real(numbers[at + self.look_up(lookup, i)]); GROUPS];
                }
            }
            Action::Gather { at, lookup } => {
                for i in 0..self.count {
                    self.rows[into.row(first, i)] = self.rows[at + self.look_up(lookup, i)];
                }
            }
            Action::Affine { of, scale, shift } => {
                map!(self, into, i, |of| of.mul_add(lanes.real(number(scale, i)), lanes.real(number(shift, i))))
            }
            Action::ScaleAdd { of, scale, term } => {
                map!(self, into, i, |of, term| of.mul_add(lanes.real(number(scale, i)), term))
            }
            Action::Unary(op, x) => self.unary(op, x, into),
            Action::Binary(op, a, b) => self.binary(op, a, b, into),
            Action::Select { condition, yes, no } => {
                map!(self, into, i, |condition, yes, no| condition.simd_eq(zero).select(no, yes))
            }
            Action::MatrixVector { matrix, ref spans, inner, vector } => {
                for block in 0..self.count.div_ceil(ROW_BLOCK) {
                    let index = first / ROW_BLOCK + block;
                    let span = spans[index].clone();
                    let columns = numbers[matrix + index * ROW_BLOCK * inner..].as_chunks::<ROW_BLOCK>().0;
                    let sums = self.multiply_block(&columns[span.clone()], &self.rows[vector..][span]);
                    for (i, sum) in (block * ROW_BLOCK..self.count).zip(sums) {
                        self.rows[into.row(first, i)] = sum;
                    }
                }
            }
            Action::Product { left, right, inner, columns } => {
                for i in 0..self.count {
                    let (row, column) = ((first + i) / columns, (first + i) % columns);
                    let mut sum = [zero; GROUPS];
                    for k in 0..inner {
                        let (a, b) = (&self.rows[left + row * inner + k], &self.rows[right + k * columns + column]);
                        for group in 0..GROUPS {
                            sum[group] = a[group].mul_add(b[group], sum[group]);
                        }
                    }
                    self.rows[into.row(first, i)] = sum;
                }
            }
            Action::Lookup { ref table, at } => {
                let (table, last) = (&numbers[table.clone()], lanes.number(table.len() as f64 - 1.0));
                let all = lanes.truth(true);
                map!(self, into, i, |at| lanes.gather(table, R::to_words::<S>(at.max_precise(zero).min(last)), all))
            }
            Action::Cholesky { matrix, size } => {
                (0..GROUPS).for_each(|group| self.matrices(group, size).cholesky(matrix, into.at))
            }
            Action::CholeskySlope { lower, slope, size } => {
                (0..GROUPS).for_each(|group| self.matrices(group, size).cholesky_slope(lower, slope, into.at))
            }
            Action::Reduce(reduction, x) => {
                let mut total = [lanes.number(reduction.start()); GROUPS];
                match reduction {
                    Reduction::Sum => fold!(self, total, |x| total + x),
                    Reduction::Max => fold!(self, total, |x| total.max_precise(x)),
                }
                self.accumulate(reduction, total, into);
            }
            Action::Scatter { from, indices, len } => {
                self.clear_at_first(into, len);
                for (i, &index) in self.program.indices[indices + first..][..self.count].iter().enumerate() {
                    self.add_to(into.at + index as usize, self.read(from, i));
                }
            }
            Action::Weigh { from, matrix, inner, len } => {
                self.clear_at_first(into, len);
                for block in (0..len).step_by(ROW_BLOCK) {
                    let columns = &numbers[matrix + block * inner..].as_chunks::<ROW_BLOCK>().0[first..][..self.count];
                    for (row, sum) in (block..len).zip(self.multiply_block(columns, &self.rows[from.row(first, 0)..])) {
                        self.add_to(into.at + row, sum);
                    }
                }
            }
            Action::MulAdd(a, b, c) => map!(self, into, i, |a, b, c| a.mul_add(b, c)),
            Action::MulSubtractFrom(a, b, c) => map!(self, into, i, |a, b, c| (-a).mul_add(b, c)),
            Action::GatherByLane { .. }
            | Action::ScatterByLane { .. }
            | Action::RowsByLane { .. }
            | Action::WeighByLane { .. }
            | Action::AcrossLanes { .. } => {
                if GROUPS == 1 {
                    self.execute_by_lane(instruction);
                }
            }
            Action::SumProducts(a, b) => {
                let mut total = [zero; GROUPS];
                fold!(self, total, |a, b| a.mul_add(b, total));
                self.accumulate(Reduction::Sum, total, into);
            }
            Action::SumLogs(x, is_shifted) => self.sum_logs(x, is_shifted, into),
            Action::SumSoftplus(x) => self.sum_softplus(x, None, into),
            Action::LogisticAndSumSoftplus { of, total } => self.sum_softplus(of, Some(into), total),
        }
    }

    /// The sum of log(1 + e^-|x|) is the logarithm of a product of factors between 1 and 2.
    #[inline(always)]
    fn sum_softplus(mut self, x: Place, logistics: Option<Place>, into: Place) {
        let (zero, one) = (self.lanes.number(0.0), self.lanes.number(1.0));
        let (mut total, mut product) = ([zero; GROUPS], [one; GROUPS]);
        for i in 0..self.count {
            for group in 0..GROUPS {
                let x = self.rows[x.row(self.first, i)][group];
                let tail = R::exp::<S>(-x.abs());
                total[group] += x.max(zero);
                product[group] = product[group].mul_add(tail, product[group]);
                if let Some(logistics) = logistics {
                    self.rows[logistics.row(self.first, i)][group] = x.simd_lt(zero).select(tail, one) / (one + tail);
                }
            }
        }
        for group in 0..GROUPS {
            total[group] += R::log::<S>(product[group]);
        }
        self.accumulate(Reduction::Sum, total, into);
    }

    /// Takes one logarithm of the chunk's product, in the lanes where no partial product can have left the range.
    #[inline(always)]
    fn sum_logs(mut self, x: Place, is_shifted: bool, into: Place) {
        let (lanes, zero) = (self.lanes, self.lanes.number(0.0));
        let (mut product, mut least) = ([lanes.number(f64::from(!is_shifted)); GROUPS], [lanes.number(1.0); GROUPS]);
        let floor = if is_shifted {
            // This is the product less 1, which keeps the digits of small terms.
            fold!(self, product, |x| product.mul_add(x, product + x));
            zero
        } else {
            fold!(self, product, |x| product * x);
            lanes.number(if size_of::<R>() == 4 { 5e-3 } else { 1e-19 })
        };
        fold!(self, least, |x| least.min(x));
        let function = if is_shifted { log1p::<R, S> } else { log::<R, S> };
        let mut total = [zero; GROUPS];
        for group in 0..GROUPS {
            let is_safe = least[group].simd_ge(floor) & product[group].simd_lt(lanes.number(f64::INFINITY));
            total[group] = function(product[group]);
            if !is_safe.all_true() {
                let mut sum = zero;
                for i in 0..self.count {
                    sum += function(self.rows[x.row(self.first, i)][group]);
                }
                total[group] = is_safe.select(total[group], sum);
            }
        }
        self.accumulate(Reduction::Sum, total, into);
    }

    #[inline(always)]
    fn matrices(&mut self, group: usize, size: usize) -> Matrices<'_, R, S, GROUPS> {
        Matrices { lanes: self.lanes, rows: &mut *self.rows, group, size }
    }

    /// The actions of src/graph/program/across.rs, whose workspace has one group.
    #[inline(always)]
    fn execute_by_lane(mut self, &Instruction { ref action, into }: &Instruction) {
        let (lanes, first, count) = (Lanes::<R, S>::COUNT, self.first, self.count);
        let indices =
            |at: usize| self.program.indices[at + first * lanes..][..count * lanes].chunks_exact(lanes).enumerate();
        let zero = self.lanes.number(0.0);
        match *action {
            Action::GatherByLane { at, indices: table } => {
                for (i, indices) in indices(table) {
                    let mut gathered = zero;
                    for (value, &index) in gathered.as_mut_slice().iter_mut().zip(indices) {
                        *value = self.rows[at + index as usize][0][0];
                    }
                    self.rows[into.row(first, i)][0] = gathered;
                }
            }
            Action::ScatterByLane { from, indices: table, len } => {
                let indices = indices(table);
                self.clear_at_first(into, len);
                for (i, indices) in indices {
                    let terms = self.read(from, i)[0];
                    for (lane, &index) in indices.iter().enumerate() {
                        self.rows[into.at + index as usize][0][lane] += terms[lane];
                    }
                }
            }
            Action::RowsByLane { matrix, inner, vector } => {
                // Several sums at once, so that no addition waits for the last. Those past the end repeat the last.
                for start in (0..count).step_by(ROW_BLOCK) {
                    let rows: [_; ROW_BLOCK] = std::array::from_fn(|j| {
                        &self.rows[matrix + (first + (start + j).min(count - 1)) * inner..][..inner]
                    });
                    let mut sums = [zero; ROW_BLOCK];
                    for (k, element) in self.rows[vector..][..inner].iter().enumerate() {
                        for j in 0..ROW_BLOCK {
                            sums[j] = rows[j][k][0].mul_add(element[0], sums[j]);
                        }
                    }
                    for (i, sum) in (start..count).zip(sums) {
                        self.rows[into.row(first, i)][0] = sum;
                    }
                }
            }
            Action::WeighByLane { from, matrix, len } => {
                self.clear_at_first(into, len);
                for start in (0..count).step_by(WEIGHED_BLOCK) {
                    let last = |j: usize| (start + j).min(count - 1);
                    let mut weights = [zero; WEIGHED_BLOCK];
                    for (weight, i) in weights.iter_mut().zip(start..count) {
                        *weight = self.read(from, i)[0];
                    }
                    let rows: [usize; WEIGHED_BLOCK] = std::array::from_fn(|j| matrix + (first + last(j)) * len);
                    let [sums, block] = self
                        .rows
                        .get_disjoint_mut([into.at..into.at + len, rows[0]..rows[WEIGHED_BLOCK - 1] + len])
                        .expect("constants have rows of their own");
                    let rows = rows.map(|at| &block[at - rows[0]..][..len]);
                    for (k, sum) in sums.iter_mut().enumerate() {
                        let mut total = sum[0];
                        for j in 0..WEIGHED_BLOCK {
                            total = rows[j][k][0].mul_add(weights[j], total);
                        }
                        sum[0] = total;
                    }
                }
            }
            Action::AcrossLanes { reduction, len } => {
                for row in &mut self.rows[into.at..][..len] {
                    row[0] = self.lanes.real(if reduction == Reduction::Sum {
                        row[0].reduce_sum()
                    } else {
                        row[0].reduce_max_precise()
                    });
                }
            }
            _ => unreachable!("`execute` has the others"),
        }
    }

    #[inline(always)]
    fn multiply_block(
        &self,
        columns: &[[R; ROW_BLOCK]],
        vector: &[Row<R, S, GROUPS>],
    ) -> [Row<R, S, GROUPS>; ROW_BLOCK] {
        let mut sums = [[self.lanes.number(0.0); GROUPS]; ROW_BLOCK];
        // Before AVX-512, x86 has 16 registers, which hold the sums of only half the groups.
        let first = if cfg!(target_arch = "x86_64") && size_of::<Reals<R, S>>() < 64 { GROUPS / 2 } else { 0 };
        self.add_products(&mut sums, 0..first, columns, vector);
        self.add_products(&mut sums, first..GROUPS, columns, vector);
        sums
    }

    #[inline(always)]
    fn add_products(
        &self,
        sums: &mut [Row<R, S, GROUPS>; ROW_BLOCK],
        groups: Range<usize>,
        columns: &[[R; ROW_BLOCK]],
        vector: &[Row<R, S, GROUPS>],
    ) {
        for (column, element) in columns.iter().zip(vector) {
            for row in 0..ROW_BLOCK {
                for group in groups.clone() {
                    sums[row][group] = element[group].mul_add(self.lanes.real(column[row]), sums[row][group]);
                }
            }
        }
    }

    #[inline(always)]
    fn clear_at_first(&mut self, into: Place, len: usize) {
        if self.first == 0 {
            self.rows[into.at..][..len].fill([self.lanes.number(0.0); GROUPS]);
        }
    }

    #[inline(always)]
    fn add_to(&mut self, row: usize, terms: Row<R, S, GROUPS>) {
        for (sum, term) in self.rows[row].iter_mut().zip(terms) {
            *sum += term;
        }
    }

    /// Joins this chunk's total to those before it.
    #[inline(always)]
    fn accumulate(&mut self, reduction: Reduction, total: Row<R, S, GROUPS>, into: Place) {
        for (so_far, total) in self.rows[into.at].iter_mut().zip(total) {
            *so_far = match reduction {
                _ if self.first == 0 => total,
                Reduction::Sum => *so_far + total,
                Reduction::Max => so_far.max_precise(total),
            };
        }
    }

    #[inline(always)]
    fn unary(mut self, op: Unary, x: Place, into: Place) {
        let (zero, one) = (self.lanes.number(0.0), self.lanes.number(1.0));
        match op {
            Unary::Abs => map!(self, into, i, |x| x.abs()),
            Unary::Exp => map!(self, into, i, |x| R::exp::<S>(x)),
            Unary::Floor => map!(self, into, i, |x| x.floor()),
            Unary::Log => map!(self, into, i, |x| R::log::<S>(x)),
            Unary::Logistic => map!(self, into, i, |x| one / (one + R::exp::<S>(-x))),
            Unary::Reciprocal => map!(self, into, i, |x| one / x),
            Unary::Sqrt => map!(self, into, i, |x| x.sqrt()),
            Unary::Square => map!(self, into, i, |x| x * x),
            Unary::Cos => self.apart(x, into, cos::<R, S>),
            Unary::Expm1 => self.apart(x, into, expm1::<R, S>),
            Unary::Log1p => self.apart(x, into, log1p::<R, S>),
            Unary::Sin => self.apart(x, into, sin::<R, S>),
            Unary::Softplus => map!(self, into, i, |x| x.max(zero) + log1p::<R, S>(R::exp::<S>(-x.abs()))),
            Unary::Erfc => self.apart(x, into, erfc::<R, S>),
            Unary::Erf | Unary::Lgamma => {
                map!(self, into, i, |x| by_lane::<R, S>(x, x, &|x, _| op.apply(x)))
            }
        }
    }

    #[inline(always)]
    fn apart(&mut self, x: Place, into: Place, function: fn(Reals<R, S>) -> Reals<R, S>) {
        map!(self, into, i, |x| function(x));
    }

    #[inline(always)]
    fn binary(self, op: Binary, a: Place, b: Place, into: Place) {
        let (zero, one) = (self.lanes.number(0.0), self.lanes.number(1.0));
        match op {
            Binary::Add => map!(self, into, i, |a, b| a + b),
            Binary::Atan2 => map!(self, into, i, |a, b| by_lane::<R, S>(a, b, &f64::atan2)),
            Binary::Divide => map!(self, into, i, |a, b| a / b),
            Binary::Equal => map!(self, into, i, |a, b| a.simd_eq(b).select(one, zero)),
            Binary::Less => map!(self, into, i, |a, b| a.simd_lt(b).select(one, zero)),
            Binary::LessEqual => map!(self, into, i, |a, b| a.simd_le(b).select(one, zero)),
            Binary::Max => map!(self, into, i, |a, b| a.max_precise(b)),
            Binary::Min => map!(self, into, i, |a, b| a.min_precise(b)),
            Binary::Multiply => map!(self, into, i, |a, b| a * b),
            Binary::Subtract => map!(self, into, i, |a, b| a - b),
        }
    }
}

/// Long functions get one copy each, which keeps the interpreter small and quick to compile.
macro_rules! compiled_apart {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name<R: Real, S: Simd>(x: Reals<R, S>) -> Reals<R, S> {
            x.token().vectorize(#[inline(always)] || R::$name::<S>(x))
        }
    )*};
}

compiled_apart!(cos, erfc, expm1, log, log1p, sin);

/// For the functions whose SIMD forms are no faster than scalar ones.
#[inline(never)]
fn by_lane<R: Real, S: Simd>(mut a: Reals<R, S>, b: Reals<R, S>, function: &dyn Fn(f64, f64) -> f64) -> Reals<R, S> {
    for (a, b) in a.as_mut_slice().iter_mut().zip(b.as_slice()) {
        *a = R::from_f64(function(a.to_f64(), b.to_f64()));
    }
    a
}
