//! Rewrites that make a density cheaper and more exact.
//!
//! Constant factors and terms gather in one `Affine` node and move outward through sums. So they
//! combine in f64: a large offset in the data cancels against the prior's centre before f32 sees
//! either, and a density's constant ends up at its root, where the host takes it off.

use super::{Binary, Builder, Expr, Index, Op, Reduction, Unary, squares};

/// Sums and gathers move inward through this many nodes at most, which bounds the stack.
const MAX_DEPTH: usize = 64;

/// A node seen as `of * scale + shift`.
#[derive(Clone, Copy)]
struct Linear<'g> {
    of: Expr<'g>,
    scale: Expr<'g>,
    shift: Expr<'g>,
}

impl<'g> Linear<'g> {
    fn of(expr: Expr<'g>) -> Self {
        let builder = expr.builder;
        match expr.op() {
            Op::Affine { of, scale, shift } => {
                Self { of: builder.expr(of), scale: builder.expr(scale), shift: builder.expr(shift) }
            }
            _ => Self { of: expr, scale: builder.number(1.0), shift: builder.number(0.0) },
        }
    }

    /// None if a constant is not finite, since the rules of algebra then fail.
    fn build(self, len: usize) -> Option<Expr<'g>> {
        let builder = self.of.builder;
        if ![self.scale, self.shift].iter().all(|part| part.values().is_some_and(|v| v.iter().all(|x| x.is_finite()))) {
            return None;
        }
        let compact = |part: Expr<'g>| part.number().map_or(part, |value| builder.number(value + 0.0));
        let (scale, shift) = (compact(self.scale), compact(self.shift));
        if self.of.values().is_some() || matches!(self.of.op(), Op::Affine { .. } | Op::Step { .. }) && len == 1 {
            return Some((self.of * scale + shift).repeat_to(len));
        }
        if matches!(self.of.op(), Op::Affine { .. }) {
            let inner = Self::of(self.of);
            return Self { of: inner.of, scale: inner.scale * scale, shift: inner.shift * scale + shift }.build(len);
        }
        if scale.number() == Some(1.0) && shift.number() == Some(0.0) {
            return Some(self.of.repeat_to(len));
        }
        Some(builder.intern(Op::Affine { of: self.of.id, scale: scale.id, shift: shift.id }, len))
    }

    /// `of * scale`, no longer than it has to be.
    fn unshifted(self) -> Option<Expr<'g>> {
        Self { shift: self.of.builder.number(0.0), ..self }.build(self.of.len().max(self.scale.len()))
    }

    fn is_shifted(self) -> bool {
        self.shift.number() != Some(0.0)
    }
}

impl<'g> Expr<'g> {
    /// Splits a scalar into a part that varies and a constant to add to it.
    pub fn split_constant(self) -> (Self, f64) {
        if let Some(value) = self.number().filter(|value| value.is_finite()) {
            return (self.builder.number(0.0), value);
        }
        let linear = Linear::of(self);
        linear.unshifted().zip(linear.shift.number()).unwrap_or((self, 0.0))
    }
}

/// A simpler node with the same values, if there is one. Not all of the inputs are constant.
pub(super) fn rewrite<'g>(builder: &'g Builder, op: &Op, len: usize) -> Option<Expr<'g>> {
    let expr = |id| builder.expr(id);
    match *op {
        Op::Unary(op, a) => unary(op, expr(a)),
        Op::Binary(op, a, b) => binary(op, expr(a), expr(b), len),
        Op::Select { condition, yes, no } => {
            let values = expr(condition).values()?;
            let taken = values[0] != 0.0;
            values.iter().all(|&x| (x != 0.0) == taken).then(|| expr(if taken { yes } else { no }).repeat_to(len))
        }
        Op::Reduce(_, a) if expr(a).len() == 1 => Some(expr(a)),
        Op::Gather { .. } | Op::Reduce(..) if builder.rewriting.get() > MAX_DEPTH => None,
        Op::Gather { from, index } => gather(expr(from), index, len),
        Op::Reduce(Reduction::Sum, a) => sum(expr(a)),
        Op::Scatter { of, .. } if len == 1 => Some(expr(of).sum()),
        Op::Scatter { of, table } if expr(of).len() == len => {
            let mut sources = vec![None; len];
            expr(table).indices().into_iter().enumerate().for_each(|(source, index)| sources[index] = Some(source));
            Some(expr(of).pick(&sources.into_iter().collect::<Option<Vec<_>>>()?))
        }
        Op::Product { inner: 0, .. } => Some(builder.number(0.0).repeat_to(len)),
        Op::Product { left, right, .. } if len == 1 => Some((expr(left) * expr(right)).sum()),
        Op::Product { left, right, inner: 1, columns } => {
            let spread = |id, place: fn(usize, usize) -> usize| expr(id).pick_by(len, |i| place(i, columns));
            Some(spread(left, |i, columns| i / columns) * spread(right, |i, columns| i % columns))
        }
        _ => None,
    }
}

fn unary(op: Unary, a: Expr) -> Option<Expr> {
    let builder = a.builder;
    match (op, a.op()) {
        (Unary::Log, Op::Unary(Unary::Exp, x)) => Some(builder.expr(x)),
        (Unary::Reciprocal, Op::Unary(Unary::Exp, x)) => Some((-builder.expr(x)).exp()),
        (Unary::Cos | Unary::Sin, _) => {
            let ([cos, sin], turn) = direction(a)?;
            Some(if op == Unary::Cos {
                cos * turn.cos() - sin * turn.sin()
            } else {
                sin * turn.cos() + cos * turn.sin()
            })
        }
        (Unary::Log1p, Op::Affine { .. }) => {
            let Op::Unary(Unary::Exp, x) = negated(a)?.op() else { return None };
            let x = builder.expr(x);
            // One less a sigmoid is the mirrored sigmoid, and any other log(1 - e^x) keeps its digits as x nears 0.
            Some(match negated(x).map(Expr::op) {
                Some(Op::Unary(Unary::Softplus, y)) => -(-builder.expr(y)).softplus(),
                _ => x.above(-1.0).select((-x.expm1()).log(), builder.intern(Op::Unary(op, a.id), a.len())),
            })
        }
        _ => None,
    }
}

/// For an `atan2` plus a scalar: the cosine and the sine of the first, which need no angle, and the scalar.
fn direction(angle: Expr) -> Option<([Expr; 2], Expr)> {
    let expr = |id| angle.builder.expr(id);
    let unit = |angle: Expr<'_>| {
        let Op::Binary(Binary::Atan2, y, x) = angle.op() else { return None };
        let square = expr(x).square() + expr(y).square();
        let inverse = square.sqrt().reciprocal();
        Some([square.select(expr(x) * inverse, 1.0), square.select(expr(y) * inverse, 0.0)])
    };
    let Op::Binary(Binary::Add, a, b) = angle.op() else { return Some((unit(angle)?, angle.builder.number(0.0))) };
    [(a, b), (b, a)]
        .into_iter()
        .filter(|&(_, turn)| expr(turn).len() == 1)
        .find_map(|(own, turn)| Some((unit(expr(own))?, expr(turn))))
}

/// x, if the node is -x.
fn negated(expr: Expr) -> Option<Expr> {
    let linear = Linear::of(expr);
    (linear.scale.number() == Some(-1.0) && !linear.is_shifted() && linear.of.len() == expr.len()).then_some(linear.of)
}

fn binary<'g>(op: Binary, a: Expr<'g>, b: Expr<'g>, len: usize) -> Option<Expr<'g>> {
    let (left, right) = (Linear::of(a), Linear::of(b));
    match (op, a.values().is_some(), b.values().is_some()) {
        (Binary::Add | Binary::Multiply, true, _) => Some(b.binary(op, a)),
        (Binary::Add, _, true) => Linear { shift: left.shift + b, ..left }.build(len),
        (Binary::Subtract, _, true) => Linear { shift: left.shift - b, ..left }.build(len),
        (Binary::Subtract, true, _) => Linear { of: right.of, scale: -right.scale, shift: a - right.shift }.build(len),
        (Binary::Multiply, _, true) => Linear { of: left.of, scale: left.scale * b, shift: left.shift * b }.build(len),
        (Binary::Divide, _, true) => Linear { of: left.of, scale: left.scale / b, shift: left.shift / b }.build(len),
        (Binary::Add | Binary::Subtract, ..) => combine(op, left, right, len),
        (Binary::Multiply, ..) if a.id == b.id => Some(a.square()),
        (Binary::Divide, true, _) => Some(b.reciprocal() * a),
        (Binary::Divide, ..) if b.len() < len => Some(a * b.reciprocal()),
        (Binary::Min, true, _) if a.number() == Some(f64::INFINITY) => Some(b.repeat_to(len)),
        (Binary::Less | Binary::LessEqual, _, true) if left.is_shifted() => {
            Some(left.unshifted()?.binary(op, b - left.shift).repeat_to(len))
        }
        (Binary::Less | Binary::LessEqual, true, _) if right.is_shifted() => {
            Some((a - right.shift).binary(op, right.unshifted()?).repeat_to(len))
        }
        _ => None,
    }
}

/// A sum or difference, with the constant terms and any common factor taken outside.
fn combine<'g>(op: Binary, left: Linear<'g>, right: Linear<'g>, len: usize) -> Option<Expr<'g>> {
    let shift = left.shift.binary(op, right.shift);
    let one = shift.builder.number(1.0);
    if left.scale.id == right.scale.id && left.scale.id != one.id {
        return Linear { of: left.of.binary(op, right.of), scale: left.scale, shift }.build(len);
    }
    if right.scale.number() == Some(-1.0) {
        let opposite = if op == Binary::Add { Binary::Subtract } else { Binary::Add };
        return Linear { of: left.unshifted()?.binary(opposite, right.of), scale: one, shift }.build(len);
    }
    if left.is_shifted() || right.is_shifted() {
        return Linear { of: left.unshifted()?.binary(op, right.unshifted()?), scale: one, shift }.build(len);
    }
    None
}

fn sum(a: Expr) -> Option<Expr> {
    let (builder, len) = (a.builder, a.len());
    let total = |part| {
        let part: Expr = builder.expr(part);
        if part.len() == 1 { part * len as f64 } else { part.sum() }
    };
    let is_scalar = |id| builder.expr(id).len() == 1;
    match a.op() {
        Op::Affine { of, scale, shift } if is_scalar(of) => Some(builder.expr(of) * total(scale) + total(shift)),
        Op::Affine { of, scale, shift } if is_scalar(scale) => Some(total(of) * builder.expr(scale) + total(shift)),
        Op::Affine { shift, .. } if Linear::of(a).is_shifted() => Some(Linear::of(a).unshifted()?.sum() + total(shift)),
        Op::Binary(op @ (Binary::Add | Binary::Subtract), x, y) if is_scalar(x) || is_scalar(y) => {
            Some(total(x).binary(op, total(y)))
        }
        Op::Gather { from, index: Index::Strided { start, stride: 0 } } => {
            Some(builder.expr(from).slice(start, 1, 1) * len as f64)
        }
        Op::Unary(Unary::Square, of) => squares::folded(builder.expr(of)),
        _ => None,
    }
}

fn gather(from: Expr, index: Index, len: usize) -> Option<Expr> {
    let builder = from.builder;
    match (from.op(), index) {
        (_, Index::Strided { start: 0, stride: 1 }) if len == from.len() => Some(from),
        (_, Index::Table(_) | Index::Stepped { .. }) if from.len() == 1 => Some(from.repeat_to(len)),
        (Op::Constant, Index::Stepped { scan, starts, .. }) if len == 1 => {
            let table = from.gather(Index::Table(starts), builder.expr(starts).len());
            Some(builder.intern(Op::Step { scan, table: table.id }, 1))
        }
        (Op::Affine { .. }, Index::Strided { .. } | Index::Table(_)) => {
            let part = |part: Expr<'_>| if part.len() == 1 { part.id } else { part.gather(index, len).id };
            let Linear { of, scale, shift } = Linear::of(from);
            let [of, scale, shift] = [of, scale, shift].map(|whole| builder.expr(part(whole)));
            Linear { of, scale, shift }.build(len)
        }
        (Op::Gather { from: source, index: Index::Strided { start: base, stride: step } }, _) => {
            let moved = |table| (builder.expr(table) * step as f64 + base as f64).id;
            let index = match index {
                Index::Strided { start, stride } => {
                    return Some(builder.expr(source).slice(base + start * step, stride * step, len));
                }
                Index::Table(table) => Index::Table(moved(table)),
                Index::Stepped { scan, starts, stride } => {
                    Index::Stepped { scan, starts: moved(starts), stride: stride * step }
                }
            };
            Some(builder.expr(source).gather(index, len))
        }
        (Op::Concat(parts), Index::Strided { mut start, stride }) => {
            for part in parts.into_iter().map(|part| builder.expr(part)) {
                if start < part.len() {
                    return (start + (len - 1) * stride < part.len()).then(|| part.slice(start, stride, len));
                }
                start -= part.len();
            }
            None
        }
        _ => None,
    }
}
