//! Reverse-mode differentiation. It adds ordinary nodes, so both lowerings get gradients for nothing.

use super::expr::Scan;
use super::{Binary, Builder, Expr, Id, Index, Op, Reduction, ScanId, Unary, factor, special};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::f64::consts::FRAC_2_SQRT_PI;
use std::ops::Range;

/// The slope of the result against some consecutive elements of a node.
#[derive(Clone)]
struct Piece<'g> {
    range: Range<usize>,
    /// A scalar stands for every element.
    slope: Expr<'g>,
    /// Whether it may be 0 because a branch was not taken. It then stays 0, even beside a NaN.
    masked: bool,
}

/// A read of an outer array at each step of a scan, and the slope against what was read.
struct SteppedRead<'g> {
    from: Id,
    starts: Id,
    stride: usize,
    piece: Piece<'g>,
}

/// A backward pass over the nodes of one scan's body, or over those outside any scan.
struct Pass<'g> {
    builder: &'g Builder,
    scan: Option<ScanId>,
    pending: BTreeMap<Id, Vec<Piece<'g>>>,
    stepped_reads: Vec<SteppedRead<'g>>,
}

impl<'g> Expr<'g> {
    /// The gradient of a scalar against the point.
    pub fn gradient(self, dimension: usize) -> Self {
        self.back_to(self.builder.point().id, dimension)
    }

    /// The gradient of the elements' sum against an [`Self::unknown`]. Hold it: it has no gradient of its own.
    pub fn slope_against(self, unknown: Self) -> Self {
        self.back_to(unknown.id, unknown.len())
    }

    fn back_to(self, leaf: Id, len: usize) -> Self {
        let mut pass = Pass::new(self.builder, None);
        pass.add(self, self.builder.number(1.0), false);
        let pieces = pass.run(leaf).remove(&leaf).unwrap_or_default();
        join(self.builder, &pieces, len).slope.repeat_to(len)
    }
}

/// The sum of pieces, as one that covers a whole node.
fn join<'g>(builder: &'g Builder, pieces: &[Piece<'g>], len: usize) -> Piece<'g> {
    let cuts: BTreeSet<usize> =
        pieces.iter().flat_map(|piece| [piece.range.start, piece.range.end]).chain([0, len]).collect();
    let cuts: Vec<usize> = cuts.into_iter().collect();
    let mut segments = vec![builder.number(0.0); cuts.len() - 1];
    for Piece { range, slope, .. } in pieces {
        for segment in cuts.partition_point(|&cut| cut < range.start)..cuts.partition_point(|&cut| cut < range.end) {
            let part = if slope.len() == 1 {
                *slope
            } else {
                slope.slice(cuts[segment] - range.start, 1, cuts[segment + 1] - cuts[segment])
            };
            segments[segment] = segments[segment] + part;
        }
    }
    let slope = match segments[..] {
        [only] => only,
        _ => builder.concat(
            &segments
                .iter()
                .zip(cuts.windows(2))
                .map(|(segment, ends)| segment.repeat_to(ends[1] - ends[0]))
                .collect::<Vec<_>>(),
        ),
    };
    Piece { range: 0..len, slope, masked: pieces.iter().any(|piece| piece.masked) }
}

impl<'g> Pass<'g> {
    fn new(builder: &'g Builder, scan: Option<ScanId>) -> Self {
        Self { builder, scan, pending: BTreeMap::new(), stepped_reads: vec![] }
    }

    fn add_piece(&mut self, to: Expr<'g>, piece: Piece<'g>) {
        if to.depends_on_point() {
            self.pending.entry(to.id).or_default().push(piece);
        }
    }

    fn add(&mut self, to: Expr<'g>, slope: Expr<'g>, masked: bool) {
        self.add_piece(to, Piece { range: 0..to.len(), slope, masked });
    }

    /// Adds element i of `slope` to element `indices[i]` of `to`.
    fn add_at(&mut self, to: Expr<'g>, indices: &[usize], slope: Expr<'g>, masked: bool) {
        let (first, last) =
            indices.iter().fold((usize::MAX, 0), |(first, last), &index| (first.min(index), last.max(index)));
        let slope = slope.repeat_to(indices.len()).scatter(indices.iter().map(|index| index - first), last + 1 - first);
        self.add_piece(to, Piece { range: first..last + 1, slope, masked });
    }

    /// Works back to `leaf` and to the nodes outside the scan, and gives their pieces.
    fn run(&mut self, leaf: Id) -> BTreeMap<Id, Vec<Piece<'g>>> {
        let mut reached = BTreeMap::new();
        while let Some((id, pieces)) = self.pending.pop_last() {
            let node = self.builder.expr(id);
            if id <= leaf || self.scan.is_some_and(|scan| !node.is_inside(scan)) {
                reached.insert(id, pieces);
            } else {
                self.through(node, join(self.builder, &pieces, node.len()));
            }
        }
        reached
    }

    /// Hands a node's slope on to its inputs.
    fn through(&mut self, node: Expr<'g>, piece: Piece<'g>) {
        let (builder, len, Piece { slope, masked, .. }) = (self.builder, node.len(), piece.clone());
        let expr = |id| builder.expr(id);
        let times = |factor: Expr<'g>| if masked { slope.select(slope * factor, 0.0) } else { slope * factor };
        // A scalar operand collects from every element.
        let mut give = |to: Id, masked: bool, part: &dyn Fn() -> Expr<'g>| {
            let to = expr(to);
            if to.depends_on_point() {
                self.add(to, if to.len() == len { part() } else { part().repeat_to(len).sum() }, masked);
            }
        };
        match node.op() {
            // Nothing passes a constant factor of 0, as in sqrt(rate * time) at time 0.
            Op::Affine { of, scale, .. } if expr(scale).values().is_some_and(|scales| scales.contains(&0.0)) => {
                give(of, masked, &|| expr(scale).select(slope * expr(scale), 0.0));
            }
            Op::Affine { of, scale, .. } => give(of, masked, &|| slope * expr(scale)),
            Op::Unary(Unary::Floor, _) | Op::Binary(Binary::Equal | Binary::Less | Binary::LessEqual, ..) => {}
            Op::Unary(op, a) => give(a, masked, &|| times(derivative(op, expr(a), node))),
            Op::Binary(op @ (Binary::Max | Binary::Min), a, b) => {
                let takes_first = if op == Binary::Max { expr(a).at_least(node) } else { expr(a).at_most(node) };
                give(a, true, &|| takes_first.select(slope, 0.0));
                give(b, true, &|| takes_first.select(0.0, slope));
            }
            Op::Binary(op, first, second) => {
                let (a, b) = (expr(first), expr(second));
                give(first, masked, &|| match op {
                    Binary::Multiply => times(b),
                    Binary::Divide => times(b.reciprocal()),
                    Binary::Atan2 => times(b / (a * a + b * b)),
                    _ => slope,
                });
                give(second, masked, &|| match op {
                    Binary::Multiply => times(a),
                    Binary::Divide => times(-node * b.reciprocal()),
                    Binary::Atan2 => times(-a / (a * a + b * b)),
                    Binary::Subtract => -slope,
                    _ => slope,
                });
            }
            Op::Select { condition, yes, no } => {
                give(yes, true, &|| expr(condition).select(slope, 0.0));
                give(no, true, &|| expr(condition).select(0.0, slope));
            }
            Op::Gather { from, index } => self.through_gather(expr(from), index, piece),
            Op::Scatter { of, table } => {
                self.add(expr(of), slope.repeat_to(len).gather(Index::Table(table), expr(of).len()), masked)
            }
            Op::Concat(parts) => {
                let mut start = 0;
                for part in parts.into_iter().map(expr) {
                    self.add(part, if slope.len() == 1 { slope } else { slope.slice(start, 1, part.len()) }, masked);
                    start += part.len();
                }
            }
            Op::Reduce(Reduction::Sum, a) => self.add(expr(a), slope, masked),
            Op::Reduce(Reduction::Max, a) => {
                let is_largest = expr(a).at_least(node);
                self.add(expr(a), is_largest.select(slope / is_largest.sum(), 0.0), true);
            }
            Op::Product { left, right, inner, columns } => {
                let (left, right, rows, slope) = (expr(left), expr(right), len / columns, slope.repeat_to(len));
                if left.depends_on_point() {
                    self.add(left, slope.product(right.transpose(inner, columns), [rows, columns, inner]), masked);
                }
                if right.depends_on_point() {
                    self.add(right, left.transpose(rows, inner).product(slope, [inner, rows, columns]), masked);
                }
            }
            Op::Scan { .. } => self.through_scan(node, piece),
            Op::Steered { guide, .. } => give(guide, masked, &|| slope),
            Op::Cholesky(matrix) => {
                let slope = slope.repeat_to(len);
                let doubled = builder.add(Op::CholeskySlope { lower: node.id, slope: slope.id }, len);
                let shares = factor::triangle(factor::side(len)).map(|(i, j)| if i == j { 0.5 } else { 1.0 });
                let found = doubled * builder.constant(shares.collect::<Vec<_>>());
                // A factorisation that failed in a branch not taken must not reach the gradient.
                let is_used = || slope.abs().sum();
                self.add(expr(matrix), if masked { is_used().select(found, 0.0) } else { found }, masked);
            }
            Op::CholeskySlope { .. } => unreachable!("slopes are held, and never differentiated again"),
            Op::Constant | Op::Point | Op::Step { .. } | Op::Carry(_) | Op::Lookup { .. } => {}
        }
    }

    fn through_gather(&mut self, from: Expr<'g>, index: Index, piece: Piece<'g>) {
        let (builder, len, Piece { slope, masked, .. }) = (self.builder, piece.range.len(), piece.clone());
        match index {
            Index::Strided { start, stride: 1 } => self.add_piece(from, Piece { range: start..start + len, ..piece }),
            Index::Strided { start, stride } => {
                self.add_at(from, &(0..len).map(|i| start + i * stride).collect::<Vec<_>>(), slope, masked)
            }
            Index::Table(table) => self.add_at(from, &builder.expr(table).indices(), slope, masked),
            Index::Stepped { scan, starts, stride } if Some(scan) == self.scan && !from.is_inside(scan) => {
                self.stepped_reads.push(SteppedRead { from: from.id, starts, stride, piece });
            }
            Index::Stepped { scan, starts, stride } => {
                // The array changes with the step too, so the slope goes back through a matrix of ones and zeros.
                let offsets: Vec<f64> =
                    (0..from.len() * len).map(|i| (i / len) as f64 - (i % len * stride) as f64).collect();
                let placement = builder.constant(offsets).equals(builder.add(Op::Step { scan, table: starts }, 1));
                self.add(from, placement.product(slope.repeat_to(len), [from.len(), len, 1]), true);
            }
        }
    }

    /// Runs a second scan from the last step to the first, over the first one's stored states. At each
    /// step it gives the slope against the state, and against all that the body read from outside.
    fn through_scan(&mut self, node: Expr<'g>, Piece { slope, masked, .. }: Piece<'g>) {
        let builder = self.builder;
        let Op::Scan { scan, steps, first, carry, next, keep_all } = node.op() else { unreachable!() };
        let (first, slope) = (builder.expr(first), slope.repeat_to(node.len()));
        let (len, made) = (first.len(), builder.expr(next).len());
        let all = builder.add(Op::Scan { scan, steps, first: first.id, carry, next, keep_all: true }, steps * made);
        let back = builder.scan(steps);
        let row = back.step(|step| ((steps - 1 - step) * made) as f64);
        let state = builder.concat(&[first, builder.number(0.0).repeat_to(made - len), all]).stepped_slice(row, 1, len);
        let next = Rewind { back, scans: HashMap::from([(scan, back.id)]), copies: HashMap::from([(carry, state.id)]) }
            .copy(builder.expr(next), scan);

        let mut pass = Pass::new(builder, Some(back.id));
        pass.add_piece(next, Piece { range: 0..len, slope: back.carry(len), masked });
        if keep_all {
            pass.add(next, slope.stepped_slice(row, 1, made), masked);
        }
        let mut reached = pass.run(state.id);
        let to_state = join(builder, &reached.remove(&state.id).unwrap_or_default(), len);
        let outer: Vec<(Id, Piece)> =
            reached.into_iter().flat_map(|(id, pieces)| pieces.into_iter().map(move |piece| (id, piece))).collect();
        let pieces = [&to_state]
            .into_iter()
            .chain(outer.iter().map(|read| &read.1))
            .chain(pass.stepped_reads.iter().map(|read| &read.piece));
        let each_step =
            builder.concat(&pieces.map(|piece| piece.slope.repeat_to(piece.range.len())).collect::<Vec<_>>());
        let (width, start) = (each_step.len(), if keep_all { builder.number(0.0).repeat_to(len) } else { slope });
        let found = back.all(start, each_step);

        self.add(first, found.slice((steps - 1) * width, 1, len), masked || to_state.masked);
        let mut column = len;
        let mut hand_out = |to: Id, piece: &Piece, index: &dyn Fn(usize, usize) -> usize| {
            let cells = || (0..steps).flat_map(|step| (0..piece.range.len()).map(move |i| (step, i)));
            let values = found.pick(&cells().map(|(step, i)| step * width + column + i).collect::<Vec<_>>());
            self.add_at(
                builder.expr(to),
                &cells().map(|(step, i)| index(step, i)).collect::<Vec<_>>(),
                values,
                piece.masked,
            );
            column += piece.range.len();
        };
        for (id, piece) in &outer {
            hand_out(*id, piece, &|_, i| piece.range.start + i);
        }
        for SteppedRead { from, starts, stride, piece } in &pass.stepped_reads {
            let starts = builder.expr(*starts).indices();
            hand_out(*from, piece, &|step, i| starts[step] + i * stride);
        }
    }
}

/// Copies a scan's body into one that takes the steps in reverse.
struct Rewind<'g> {
    back: Scan<'g>,
    /// The new name of the scan, and of each scan inside it.
    scans: HashMap<ScanId, ScanId>,
    copies: HashMap<Id, Id>,
}

impl<'g> Rewind<'g> {
    fn copy(mut self, root: Expr<'g>, scan: ScanId) -> Expr<'g> {
        let builder = root.builder;
        let body = root.body(scan);
        // Inner scans keep their order, outermost first.
        let inner: BTreeSet<(ScanId, usize)> = body
            .iter()
            .filter_map(|node| if let Op::Scan { scan, steps, .. } = node.op() { Some((scan, steps)) } else { None })
            .collect();
        self.scans.extend(inner.into_iter().map(|(old, steps)| (old, builder.scan(steps).id)));
        for node in body {
            if self.copies.contains_key(&node.id) {
                continue;
            }
            let mut op = node.op();
            op.rename(
                |id| self.copies.get(&id).copied().unwrap_or(id),
                |scan| self.scans.get(&scan).copied().unwrap_or(scan),
            );
            if let Op::Step { scan, table } | Op::Gather { index: Index::Stepped { scan, starts: table, .. }, .. } =
                &mut op
                && *scan == self.back.id
            {
                *table = builder
                    .constant(
                        builder.expr(*table).values().unwrap_or_default().iter().rev().copied().collect::<Vec<_>>(),
                    )
                    .id;
            }
            self.copies.insert(node.id, builder.intern(op, node.len()).id);
        }
        builder.expr(self.copies.get(&root.id).copied().unwrap_or(root.id))
    }
}

/// The derivative of `result`, which is `op(x)`.
fn derivative<'g>(op: Unary, x: Expr<'g>, result: Expr<'g>) -> Expr<'g> {
    match op {
        Unary::Abs => x.below(0.0).select(-1.0, 1.0),
        Unary::Cos => -x.sin(),
        Unary::Erf => (-x.square()).exp() * FRAC_2_SQRT_PI,
        Unary::Erfc => (-x.square()).exp() * -FRAC_2_SQRT_PI,
        Unary::Exp => result,
        Unary::Expm1 => x.exp(),
        Unary::Floor => x.builder.number(0.0),
        Unary::Lgamma => special::digamma(x),
        Unary::Log => x.reciprocal(),
        Unary::Log1p => (x + 1.0).reciprocal(),
        Unary::Logistic => result * (-x).logistic(),
        Unary::Reciprocal => -result.square(),
        Unary::Sin => x.cos(),
        Unary::Softplus => x.logistic(),
        Unary::Sqrt => result.reciprocal() * 0.5,
        Unary::Square => x * 2.0,
    }
}
