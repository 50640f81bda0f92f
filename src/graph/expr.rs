//! Builds graphs with ordinary arithmetic. Equal nodes are shared, and constants fold in f64.

use super::budget::Budget;
use super::{Binary, Graph, Id, Index, Node, Op, Reduction, ScanId, Unary, evaluate, simplify};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Neg, Range, Sub};
use std::sync::Arc;

/// Longer constants are not compared with earlier ones.
const SHARED_CONSTANT_LEN: usize = 64;

#[derive(Default)]
pub struct Builder {
    graph: RefCell<Graph>,
    known_ops: RefCell<HashMap<(Op, usize), Id>>,
    known_constants: RefCell<HashMap<Vec<u64>, Id>>,
    /// How many rewrites are in progress, one inside another.
    pub(super) rewriting: Cell<usize>,
    pub(super) budget: Budget,
}

/// A node of a graph that is being built.
#[derive(Clone, Copy)]
pub struct Expr<'g> {
    pub builder: &'g Builder,
    pub id: Id,
}

impl Builder {
    pub fn finish(self) -> Graph {
        self.graph.into_inner()
    }

    pub fn constant(&self, values: impl Into<Arc<[f64]>>) -> Expr<'_> {
        let values: Arc<[f64]> = values.into();
        let key = (values.len() <= SHARED_CONSTANT_LEN).then(|| values.iter().map(|x| x.to_bits()).collect::<Vec<_>>());
        if let Some(&id) = key.as_ref().and_then(|key| self.known_constants.borrow().get(key).copied()).as_ref() {
            return self.expr(id);
        }
        self.budget.count_constant(values.len());
        let node =
            Node { op: Op::Constant, len: values.len(), values: Some(values), depends_on_point: false, scans: vec![] };
        let added = self.push(node);
        self.known_constants.borrow_mut().extend(key.map(|key| (key, added.id)));
        added
    }

    pub fn number(&self, value: f64) -> Expr<'_> {
        self.constant([value])
    }

    pub(super) fn indices(&self, indices: impl IntoIterator<Item = usize>) -> Id {
        self.constant(indices.into_iter().map(|index| index as f64).collect::<Vec<_>>()).id
    }

    /// The sampler's coordinates in `range`.
    pub fn coordinates(&self, range: Range<usize>) -> Expr<'_> {
        self.point().slice(range.start, 1, range.len())
    }

    /// Its length is not known while parameters are still being declared.
    pub(super) fn point(&self) -> Expr<'_> {
        self.intern(Op::Point, usize::MAX)
    }

    pub fn concat<'g>(&'g self, parts: &[Expr<'g>]) -> Expr<'g> {
        let parts: Vec<_> = parts.iter().filter(|part| part.len() > 0).collect();
        match parts[..] {
            [&only] => only,
            _ => self
                .add(Op::Concat(parts.iter().map(|part| part.id).collect()), parts.iter().map(|part| part.len()).sum()),
        }
    }

    /// Opens a scan. Build its body from [`Scan::step`] and [`Scan::carry`], then close it.
    pub fn scan(&self, steps: usize) -> Scan<'_> {
        Scan { builder: self, id: self.budget.open_scan(), steps }
    }

    pub fn expr(&self, id: Id) -> Expr<'_> {
        Expr { builder: self, id }
    }

    fn push(&self, node: Node) -> Expr<'_> {
        let nodes = &mut self.graph.borrow_mut().nodes;
        nodes.push(node);
        self.budget.count_nodes(nodes.len());
        self.expr(Id(nodes.len() as u32 - 1))
    }

    /// Adds a node in its simplest form.
    pub(super) fn add(&self, op: Op, len: usize) -> Expr<'_> {
        let key = (op, len);
        if let Some(&id) = self.known_ops.borrow().get(&key) {
            return self.expr(id);
        }
        let op = &key.0;
        self.budget.allow_len(len);
        self.rewriting.set(self.rewriting.get() + 1);
        let simplest = self.fold(op, len).or_else(|| simplify::rewrite(self, op, len));
        self.rewriting.set(self.rewriting.get() - 1);
        let simplest = simplest.unwrap_or_else(|| self.intern(op.clone(), len));
        self.known_ops.borrow_mut().insert(key, simplest.id);
        simplest
    }

    /// Adds a node as it stands.
    pub(super) fn intern(&self, op: Op, len: usize) -> Expr<'_> {
        if let Some(&id) = self.known_ops.borrow().get(&(op.clone(), len)) {
            return self.expr(id);
        }
        let is_unknown = matches!(op, Op::Steered { value, guide } if value == guide);
        let (mut scans, mut depends_on_point) = (Vec::new(), op == Op::Point || is_unknown);
        for input in op.sources() {
            let graph = self.graph.borrow();
            scans.extend(&graph.node(input).scans);
            depends_on_point |= graph.node(input).depends_on_point;
        }
        match op {
            Op::Step { scan, .. } | Op::Carry(scan) | Op::Gather { index: Index::Stepped { scan, .. }, .. } => {
                scans.push(scan)
            }
            Op::Scan { scan, .. } => scans.retain(|&open| open != scan),
            _ => {}
        }
        scans.sort();
        scans.dedup();
        let closed = scans.is_empty() && !depends_on_point;
        self.budget.count_work(&op, len, scans.last().copied());
        let mut added = self.push(Node { op: op.clone(), len, values: None, depends_on_point, scans });
        if closed {
            self.budget.allow_values(len);
            let values = self.graph.borrow().evaluate(&[added.id], &[]).remove(0);
            added = self.constant(values);
        }
        self.known_ops.borrow_mut().insert((op, len), added.id);
        added
    }

    /// Computes a node whose inputs are constants, or constants for each step of one scan.
    fn fold(&self, op: &Op, len: usize) -> Option<Expr<'_>> {
        if len == 0 {
            return Some(self.constant([]));
        }
        let graph = self.graph.borrow();
        let mut stepped = None;
        match *op {
            Op::Carry(_) | Op::Step { .. } | Op::Scan { .. } | Op::Gather { index: Index::Stepped { .. }, .. } => {
                return None;
            }
            _ => {}
        }
        for input in op.inputs() {
            match *graph.op(input) {
                Op::Constant => {}
                Op::Step { scan, table } if len == 1 && !op.elementwise_inputs().is_empty() => {
                    if stepped.replace((scan, graph.len(table))).is_some_and(|(other, _)| other != scan) {
                        return None;
                    }
                }
                _ => return None,
            }
        }
        let input = |id| match *graph.op(id) {
            Op::Step { table, .. } => graph.table(table),
            _ => graph.table(id),
        };
        let len = stepped.map_or(len, |(_, steps)| steps);
        self.budget.allow_values(len);
        self.budget.count_work(op, len, None);
        let values = evaluate::apply(op, len, input, |_| 0);
        drop(graph);
        let table = self.constant(values);
        Some(stepped.map_or(table, |(scan, _)| self.intern(Op::Step { scan, table: table.id }, 1)))
    }
}

/// A scan whose body is being built.
#[derive(Clone, Copy)]
pub struct Scan<'g> {
    builder: &'g Builder,
    pub(super) id: ScanId,
    steps: usize,
}

impl<'g> Scan<'g> {
    /// The scalar that is `value(step)` at each step.
    pub fn step(self, value: impl Fn(usize) -> f64) -> Expr<'g> {
        self.builder.budget.allow_values(self.steps);
        let table = self.builder.constant((0..self.steps).map(value).collect::<Vec<_>>()).id;
        self.builder.add(Op::Step { scan: self.id, table }, 1)
    }

    pub fn carry(self, len: usize) -> Expr<'g> {
        self.builder.add(Op::Carry(self.id), len)
    }

    /// The state after the last step.
    pub fn last(self, first: Expr<'g>, next: Expr<'g>) -> Expr<'g> {
        self.close(first.repeat_to(next.len()), next, false)
    }

    /// Each step's `next`, one after another. The state is as much of it as `first` is long.
    pub fn all(self, first: Expr<'g>, next: Expr<'g>) -> Expr<'g> {
        self.close(first, next, true)
    }

    fn close(self, first: Expr<'g>, next: Expr<'g>, keep_all: bool) -> Expr<'g> {
        let (len, steps) = (next.len(), self.steps);
        let op = Op::Scan {
            scan: self.id,
            steps,
            first: first.id,
            carry: self.carry(first.len()).id,
            next: next.id,
            keep_all,
        };
        self.builder.add(op, if keep_all { len * steps } else { len })
    }
}

/// An operand: a node, or a plain number.
pub trait Operand<'g>: Copy {
    fn into_expr(self, builder: &'g Builder) -> Expr<'g>;
}

impl<'g> Operand<'g> for Expr<'g> {
    fn into_expr(self, _: &'g Builder) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn into_expr(self, builder: &'g Builder) -> Expr<'g> {
        builder.number(self)
    }
}

fn common_len(operands: &[Expr]) -> usize {
    operands.iter().map(|operand| operand.len()).find(|&len| len != 1).unwrap_or(1)
}

macro_rules! methods {
    (unary $($name:ident $op:ident),*) => {$(
        pub fn $name(self) -> Self {
            self.builder.add(Op::Unary(Unary::$op, self.id), self.len())
        }
    )*};
    (binary $($name:ident $op:ident),*) => {$(
        pub fn $name(self, other: impl Operand<'g>) -> Self {
            self.binary(Binary::$op, other)
        }
    )*};
}

impl<'g> Expr<'g> {
    methods!(unary abs Abs, cos Cos, erf Erf, erfc Erfc, exp Exp, expm1 Expm1, floor Floor, lgamma Lgamma, log Log,
        log1p Log1p, logistic Logistic, reciprocal Reciprocal, sin Sin, softplus Softplus, sqrt Sqrt, square Square);
    methods!(binary atan2 Atan2, equals Equal, below Less, at_most LessEqual, max Max, min Min, and Min, or Max);

    pub fn len(self) -> usize {
        self.builder.graph.borrow().len(self.id)
    }

    pub(super) fn op(self) -> Op {
        self.builder.graph.borrow().op(self.id).clone()
    }

    pub fn values(self) -> Option<Arc<[f64]>> {
        self.builder.graph.borrow().node(self.id).values.clone()
    }

    pub(super) fn indices(self) -> Vec<usize> {
        self.values().unwrap_or_default().iter().map(|&index| index as usize).collect()
    }

    pub fn depends_on_point(self) -> bool {
        self.builder.graph.borrow().node(self.id).depends_on_point
    }

    /// Whether it changes with the steps of some scan that is still open.
    pub fn is_stepped(self) -> bool {
        self.builder.graph.borrow().owner(self.id).is_some()
    }

    pub(super) fn is_inside(self, scan: ScanId) -> bool {
        self.builder.graph.borrow().node(self.id).scans.contains(&scan)
    }

    /// The nodes, in order, that one step of a scan computes on its way to this one, inner scans included.
    pub(super) fn body(self, scan: ScanId) -> Vec<Self> {
        let graph = self.builder.graph.borrow();
        let (mut open, mut body) = (vec![scan], Vec::new());
        for id in graph.reachable_by(&[self.id], Op::sources).into_iter().rev() {
            if graph.node(id).scans.iter().any(|scan| open.contains(scan)) {
                open.extend(if let Op::Scan { scan, .. } = *graph.op(id) { Some(scan) } else { None });
                body.push(self.builder.expr(id));
            }
        }
        body.reverse();
        body
    }

    /// The values at one point, outside any scan.
    pub fn at(self, point: &[f64]) -> Vec<f64> {
        self.builder.graph.borrow().evaluate(&[self.id], point).remove(0)
    }

    /// The value of a constant whose elements are all alike.
    pub fn number(self) -> Option<f64> {
        let values = self.values()?;
        values.first().copied().filter(|&first| values.iter().all(|&x| x == first))
    }

    /// The values of a scalar that is a constant at each step of a scan.
    pub fn step_values(self) -> Option<Arc<[f64]>> {
        let Op::Step { table, .. } = self.op() else { return None };
        self.builder.expr(table).values()
    }

    pub(super) fn binary(self, op: Binary, other: impl Operand<'g>) -> Self {
        let other = other.into_expr(self.builder);
        self.builder.add(Op::Binary(op, self.id, other.id), common_len(&[self, other]))
    }

    pub fn above(self, other: impl Operand<'g>) -> Self {
        other.into_expr(self.builder).below(self)
    }

    pub fn at_least(self, other: impl Operand<'g>) -> Self {
        other.into_expr(self.builder).at_most(self)
    }

    pub fn is_false(self) -> Self {
        self.equals(0.0)
    }

    /// `yes` where this is not 0, else `no`. The one not chosen has no effect, even if it is NaN.
    pub fn select(self, yes: impl Operand<'g>, no: impl Operand<'g>) -> Self {
        let (yes, no) = (yes.into_expr(self.builder), no.into_expr(self.builder));
        self.builder.add(Op::Select { condition: self.id, yes: yes.id, no: no.id }, common_len(&[self, yes, no]))
    }

    /// The same values, with the gradient that `guide` has.
    pub fn steered(self, guide: Self) -> Self {
        if self.values().or(self.step_values()).is_some() && guide.values().or(guide.step_values()).is_some() {
            return self;
        }
        self.builder.intern(Op::Steered { value: self.id, guide: guide.id }, self.len())
    }

    /// The same values, through which no gradient passes.
    pub fn held(self) -> Self {
        self.steered(self.builder.number(0.0))
    }

    /// The same values, as a node for [`Self::slope_against`]. Nothing made from it folds until it is [`Self::settled`].
    pub fn unknown(self) -> Self {
        self.builder.intern(Op::Steered { value: self.id, guide: self.id }, self.len())
    }

    /// A constant in place of a node that nothing can change.
    pub fn settled(self) -> Self {
        let graph = self.builder.graph.borrow();
        let is_fixed = !self.is_stepped()
            && graph.reachable_by(&[self.id], Op::sources).into_iter().all(|id| *graph.op(id) != Op::Point);
        drop(graph);
        if is_fixed { self.builder.constant(self.at(&[])) } else { self }
    }

    /// The entries of `table` at these places, which are rounded down.
    pub fn look_up(self, table: &[f64]) -> Self {
        self.builder.add(Op::Lookup { table: self.builder.constant(table).id, at: self.id }, self.len())
    }

    pub fn sum(self) -> Self {
        self.builder.add(Op::Reduce(Reduction::Sum, self.id), 1)
    }

    pub fn largest(self) -> Self {
        self.builder.add(Op::Reduce(Reduction::Max, self.id), 1)
    }

    pub(super) fn gather(self, index: Index, len: usize) -> Self {
        self.builder.add(Op::Gather { from: self.id, index }, len)
    }

    pub fn slice(self, start: usize, stride: usize, len: usize) -> Self {
        self.gather(Index::Strided { start, stride: if len == 1 { 1 } else { stride } }, len)
    }

    /// A slice whose start is a scalar with [`Self::step_values`].
    pub fn stepped_slice(self, start: Self, stride: usize, len: usize) -> Self {
        let Op::Step { scan, table } = start.op() else { unreachable!("the caller has seen the step values") };
        self.gather(Index::Stepped { scan, starts: table, stride }, len)
    }

    pub fn pick(self, indices: &[usize]) -> Self {
        let stride = if let [first, second, ..] = *indices { second.saturating_sub(first) } else { 1 };
        if indices.windows(2).all(|pair| pair[1] == pair[0] + stride) {
            return self.slice(indices.first().copied().unwrap_or(0), stride, indices.len());
        }
        self.builder.budget.allow_values(indices.len());
        self.gather(Index::Table(self.builder.indices(indices.iter().copied())), indices.len())
    }

    /// The `len` elements that are at `place(i)`.
    pub fn pick_by(self, len: usize, place: impl Fn(usize) -> usize) -> Self {
        self.builder.budget.allow_values(len);
        self.pick(&(0..len).map(place).collect::<Vec<_>>())
    }

    /// `len` sums, with element i of this in sum number `indices[i]`.
    pub(super) fn scatter(self, indices: impl IntoIterator<Item = usize>, len: usize) -> Self {
        self.builder.add(Op::Scatter { of: self.id, table: self.builder.indices(indices) }, len)
    }

    /// Repeats a scalar; leaves an array of that length alone.
    pub fn repeat_to(self, len: usize) -> Self {
        if self.len() == len { self } else { self.slice(0, 0, len) }
    }

    /// This `rows` by `inner` matrix times an `inner` by `columns` one.
    pub fn product(self, right: Self, [rows, inner, columns]: [usize; 3]) -> Self {
        self.builder.add(Op::Product { left: self.id, right: right.id, inner, columns }, rows * columns)
    }

    /// The sum of each row of a matrix.
    pub fn row_sums(self, columns: usize) -> Self {
        self.product(self.builder.number(1.0).repeat_to(columns), [self.len() / columns.max(1), columns, 1])
    }

    /// Each element `times` over, one after another.
    pub fn stretch(self, times: usize) -> Self {
        self.pick_by(self.len() * times, |i| i / times)
    }

    /// The whole array over and over, up to `len` elements.
    pub fn cycle(self, len: usize) -> Self {
        let period = self.len();
        self.pick_by(len, |i| i % period)
    }

    pub fn transpose(self, rows: usize, columns: usize) -> Self {
        self.pick_by(rows * columns, |i| i % rows * columns + i / rows)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'g, T: Operand<'g>> $trait<T> for Expr<'g> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl<'g> $trait<Expr<'g>> for f64 {
            type Output = Expr<'g>;
            fn $method(self, other: Expr<'g>) -> Expr<'g> {
                other.builder.number(self).binary(Binary::$op, other)
            }
        }
    )*};
}

arithmetic!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1.0
    }
}
