//! Computes some elements of an array without the rest.

use super::{Expr, Id, Index, Op};
use std::collections::HashMap;

/// A choice moves inward through this many nodes at most, which bounds the stack.
const MAX_DEPTH: usize = 64;

struct Subset<'a, 'g> {
    elements: &'a [usize],
    made: HashMap<Id, Expr<'g>>,
}

impl<'g> Expr<'g> {
    /// The same as [`Self::pick`], but it picks from the inputs, so that the whole array need never be stored.
    pub fn subset(self, elements: &[usize]) -> Self {
        Subset { elements, made: HashMap::new() }.of(self, 0).repeat_to(elements.len())
    }
}

impl<'g> Subset<'_, 'g> {
    /// A scalar stays as it is.
    fn of(&mut self, whole: Expr<'g>, depth: usize) -> Expr<'g> {
        if let Some(&made) = self.made.get(&whole.id) {
            return made;
        }
        let (builder, elements) = (whole.builder, self.elements);
        let mut part = |id| self.of(builder.expr(id), depth + 1);
        let made = match whole.op() {
            _ if whole.len() == 1 => whole,
            _ if depth == MAX_DEPTH => whole.pick(elements),
            Op::Affine { of, scale, shift } => (part(of) * part(scale) + part(shift)).repeat_to(elements.len()),
            Op::Unary(op, a) => builder.add(Op::Unary(op, part(a).id), elements.len()),
            Op::Binary(op, a, b) => part(a).binary(op, part(b)),
            Op::Select { condition, yes, no } => part(condition).select(part(yes), part(no)),
            Op::Gather { from, index: Index::Table(table) } => builder.expr(from).pick(&part(table).indices()),
            Op::Product { left, right, inner, columns: 1 } if builder.expr(left).values().is_some() => {
                let entries: Vec<usize> = elements.iter().flat_map(|row| row * inner..(row + 1) * inner).collect();
                builder.expr(left).pick(&entries).product(builder.expr(right), [elements.len(), inner, 1])
            }
            _ => whole.pick(elements),
        };
        self.made.insert(whole.id, made);
        made
    }
}
