//! The array graph that every model compiles to, and its two lowerings.
//!
//! A node is a flat array of known length. Nodes only refer to earlier ones, so their order is
//! topological. Elementwise operands have the node's length, or length 1.

mod budget;
mod evaluate;
mod expr;
pub mod factor;
mod gradient;
mod plan;
mod program;
mod simplify;
pub mod special;
mod squares;
mod subset;
mod wgsl;

pub use budget::{MAX_ELEMENTS, check_size, has_room};
pub use expr::{Builder, Expr, Scan};
pub use program::{Program, WIDE, Workspace};
pub use wgsl::{Density, Layout};

use std::sync::Arc;

/// A node's place in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

/// Names one scan. An inner scan has a higher number than the scans around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScanId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Abs,
    Cos,
    Erf,
    Erfc,
    Exp,
    Expm1,
    Floor,
    Lgamma,
    Log,
    Log1p,
    Logistic,
    Reciprocal,
    Sin,
    Softplus,
    Sqrt,
    Square,
}

/// Comparisons give 1 or 0. `Max` and `Min` pass over a NaN, as C's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Atan2,
    Divide,
    Equal,
    Less,
    LessEqual,
    Max,
    Min,
    Multiply,
    Subtract,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
}

/// Which element of its source a gather's element i is. Tables are constant nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// `start + i * stride`.
    Strided { start: usize, stride: usize },
    /// `table[i]`.
    Table(Id),
    /// `starts[the scan's step] + i * stride`.
    Stepped { scan: ScanId, starts: Id, stride: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant,
    /// The sampler's coordinates.
    Point,
    /// `of * scale + shift`, where the last two are finite constants.
    Affine {
        of: Id,
        scale: Id,
        shift: Id,
    },
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    Select {
        condition: Id,
        yes: Id,
        no: Id,
    },
    Gather {
        from: Id,
        index: Index,
    },
    /// The transpose of a gather: element j is the sum of the `of[i]` for which `table[i]` is j.
    Scatter {
        of: Id,
        table: Id,
    },
    Concat(Vec<Id>),
    Reduce(Reduction, Id),
    /// Row-major `left` (rows by `inner`) times `right` (`inner` by `columns`).
    Product {
        left: Id,
        right: Id,
        inner: usize,
        columns: usize,
    },
    /// The entry of a constant table that `at` names. A place beyond either end takes that end.
    Lookup {
        table: Id,
        at: Id,
    },
    /// The values of `value`, with the gradient of `guide`, which is never computed itself.
    Steered {
        value: Id,
        guide: Id,
    },
    /// The lower factor of a symmetric matrix. Both are packed.
    Cholesky(Id),
    /// The slope against a packed matrix, doubled on its diagonal, from the slope against its factor.
    CholeskySlope {
        lower: Id,
        slope: Id,
    },
    /// Inside a scan: a constant table's entry for this step.
    Step {
        scan: ScanId,
        table: Id,
    },
    /// Inside a scan: the state before this step.
    Carry(ScanId),
    /// Sets `carry` to `first`, then `steps` times to as much of `next` as it holds. Gives the last state,
    /// or each `next` in turn.
    Scan {
        scan: ScanId,
        steps: usize,
        first: Id,
        carry: Id,
        next: Id,
        keep_all: bool,
    },
}

impl Op {
    fn inputs(&self) -> Vec<Id> {
        match *self {
            Self::Constant | Self::Point | Self::Carry(_) => vec![],
            Self::Unary(_, a)
            | Self::Reduce(_, a)
            | Self::Step { table: a, .. }
            | Self::Steered { value: a, .. }
            | Self::Cholesky(a) => vec![a],
            Self::Binary(_, a, b)
            | Self::Scatter { of: a, table: b }
            | Self::Product { left: a, right: b, .. }
            | Self::Lookup { table: a, at: b }
            | Self::CholeskySlope { lower: a, slope: b } => vec![a, b],
            Self::Affine { of: a, scale: b, shift: c }
            | Self::Select { condition: a, yes: b, no: c }
            | Self::Scan { first: a, carry: b, next: c, .. } => vec![a, b, c],
            Self::Gather { from, index: Index::Strided { .. } } => vec![from],
            Self::Gather { from, index: Index::Table(table) | Index::Stepped { starts: table, .. } } => {
                vec![from, table]
            }
            Self::Concat(ref parts) => parts.clone(),
        }
    }

    fn work_per_element(&self, len: usize) -> usize {
        match *self {
            Self::Product { inner, .. } => inner,
            Self::Cholesky(_) => factor::side(len) / 3 + 1,
            Self::CholeskySlope { .. } => 2 * factor::side(len) / 3 + 1,
            _ => 1,
        }
    }

    /// The inputs, and any node that only the gradient reads.
    fn sources(&self) -> Vec<Id> {
        if let Self::Steered { value, guide } = *self { vec![value, guide] } else { self.inputs() }
    }

    /// Replaces the inputs and the scans that this refers to.
    fn rename(&mut self, id: impl Fn(Id) -> Id, scan: impl Fn(ScanId) -> ScanId) {
        let inputs: Vec<&mut Id> = match self {
            Self::Constant | Self::Point | Self::Carry(_) | Self::Step { .. } => vec![],
            Self::Unary(_, a)
            | Self::Reduce(_, a)
            | Self::Affine { of: a, .. }
            | Self::Gather { from: a, .. }
            | Self::Scatter { of: a, .. }
            | Self::Lookup { at: a, .. }
            | Self::Cholesky(a) => vec![a],
            Self::Binary(_, a, b)
            | Self::Product { left: a, right: b, .. }
            | Self::Steered { value: a, guide: b }
            | Self::CholeskySlope { lower: a, slope: b } => vec![a, b],
            Self::Select { condition: a, yes: b, no: c } | Self::Scan { first: a, carry: b, next: c, .. } => {
                vec![a, b, c]
            }
            Self::Concat(parts) => parts.iter_mut().collect(),
        };
        inputs.into_iter().for_each(|input| *input = id(*input));
        if let Self::Step { scan: name, .. }
        | Self::Carry(name)
        | Self::Scan { scan: name, .. }
        | Self::Gather { index: Index::Stepped { scan: name, .. }, .. } = self
        {
            *name = scan(*name);
        }
    }

    /// The inputs that element i reads only at i, and so can share this node's loop.
    fn elementwise_inputs(&self) -> Vec<Id> {
        match *self {
            Self::Affine { of, .. } | Self::Lookup { at: of, .. } | Self::Steered { value: of, .. } => vec![of],
            Self::Unary(..) | Self::Binary(..) | Self::Select { .. } => self.inputs(),
            _ => vec![],
        }
    }
}

#[derive(Clone, Debug)]
struct Node {
    op: Op,
    len: usize,
    /// The values of a constant.
    values: Option<Arc<[f64]>>,
    depends_on_point: bool,
    /// The open scans that the node depends on, outermost first.
    scans: Vec<ScanId>,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    fn node(&self, id: Id) -> &Node {
        &self.nodes[id.0 as usize]
    }

    fn op(&self, id: Id) -> &Op {
        &self.node(id).op
    }

    pub fn len(&self, id: Id) -> usize {
        self.node(id).len
    }

    pub fn constant(&self, id: Id) -> Option<&[f64]> {
        self.node(id).values.as_deref()
    }

    /// The values of a node that its user requires to be constant.
    fn table(&self, id: Id) -> &[f64] {
        self.constant(id).expect("tables, scales and shifts are built as constants")
    }

    /// The innermost scan whose steps change the node.
    fn owner(&self, id: Id) -> Option<ScanId> {
        self.node(id).scans.last().copied()
    }

    /// Roughly the operations in one evaluation of the roots, and the length of the longest array.
    pub fn work(&self, roots: &[Id]) -> (usize, usize) {
        // A scan's node follows its body, and runs all of it at each step of the scans around that node.
        let mut repeats = std::collections::HashMap::<ScanId, usize>::new();
        let nodes = self.reachable(roots).into_iter().rev();
        nodes.filter(|&id| !matches!(self.op(id), Op::Constant | Op::Point)).fold((1, 1), |(work, longest), id| {
            let times = self.node(id).scans.last().map_or(1, |scan| repeats[scan]);
            if let Op::Scan { scan, steps, .. } = *self.op(id) {
                repeats.insert(scan, times.saturating_mul(steps));
            }
            let cost = (self.op(id).work_per_element(self.len(id)) * self.len(id)).saturating_mul(times);
            (work.saturating_add(cost), longest.max(self.len(id)))
        })
    }

    /// The roots and all that they depend on, in order.
    fn reachable(&self, roots: &[Id]) -> Vec<Id> {
        self.reachable_by(roots, Op::inputs)
    }

    fn reachable_by(&self, roots: &[Id], links: fn(&Op) -> Vec<Id>) -> Vec<Id> {
        let mut seen = std::collections::BTreeSet::new();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                pending.extend(links(self.op(id)));
            }
        }
        seen.into_iter().collect()
    }
}

/// Element `i` of an operand, where a scalar stands for every element.
#[inline(always)]
pub fn broadcast<T: Copy>(values: &[T], i: usize) -> T {
    values[if values.len() == 1 { 0 } else { i }]
}
