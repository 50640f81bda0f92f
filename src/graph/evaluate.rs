//! What each primitive means, in plain f64. It folds constants, finds the line behind a NaN, and is
//! the standard that both lowerings are tested against.

use super::{Binary, Graph, Id, Index, Op, Reduction, ScanId, Unary, broadcast, factor};
use std::collections::HashMap;

impl Unary {
    pub(super) fn apply(self, x: f64) -> f64 {
        match self {
            Self::Abs => x.abs(),
            Self::Cos => x.cos(),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::Exp => x.exp(),
            Self::Expm1 => x.exp_m1(),
            Self::Floor => x.floor(),
            Self::Lgamma => libm::lgamma(x),
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Logistic => (1.0 + (-x).exp()).recip(),
            Self::Reciprocal => x.recip(),
            Self::Sin => x.sin(),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Sqrt => x.sqrt(),
            Self::Square => x * x,
        }
    }
}

impl Binary {
    pub(super) fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Atan2 => a.atan2(b),
            Self::Divide => a / b,
            Self::Equal => f64::from(a == b),
            Self::Less => f64::from(a < b),
            Self::LessEqual => f64::from(a <= b),
            Self::Max => a.max(b),
            Self::Min => a.min(b),
            Self::Multiply => a * b,
            Self::Subtract => a - b,
        }
    }
}

impl Reduction {
    pub(super) fn start(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f64::NEG_INFINITY,
        }
    }
}

/// Applies any primitive but a scan to its inputs' values. `step` gives an open scan's step.
pub(super) fn apply<'a>(
    op: &Op,
    len: usize,
    input: impl Fn(Id) -> &'a [f64],
    step: impl Fn(ScanId) -> usize,
) -> Vec<f64> {
    let each = 0..len;
    match *op {
        Op::Affine { of, scale, shift } => {
            let (of, scale, shift) = (input(of), input(scale), input(shift));
            each.map(|i| broadcast(of, i) * broadcast(scale, i) + broadcast(shift, i)).collect()
        }
        Op::Unary(op, a) => input(a).iter().map(|&x| op.apply(x)).collect(),
        Op::Binary(op, a, b) => {
            let (a, b) = (input(a), input(b));
            each.map(|i| op.apply(broadcast(a, i), broadcast(b, i))).collect()
        }
        Op::Select { condition, yes, no } => {
            let (condition, yes, no) = (input(condition), input(yes), input(no));
            each.map(|i| broadcast(if broadcast(condition, i) != 0.0 { yes } else { no }, i)).collect()
        }
        Op::Gather { from, index } => {
            let from = input(from);
            let (start, stride) = match index {
                Index::Table(table) => return input(table).iter().map(|&at| from[at as usize]).collect(),
                Index::Strided { start, stride } => (start, stride),
                Index::Stepped { scan, starts, stride } => (input(starts)[step(scan)] as usize, stride),
            };
            each.map(|i| from[start + i * stride]).collect()
        }
        Op::Scatter { of, table } => {
            let mut sums = vec![0.0; len];
            input(of).iter().zip(input(table)).for_each(|(value, &at)| sums[at as usize] += value);
            sums
        }
        Op::Concat(ref parts) => parts.iter().flat_map(|&part| input(part)).copied().collect(),
        Op::Reduce(Reduction::Sum, a) => vec![input(a).iter().fold(0.0, |sum, x| sum + x)],
        Op::Reduce(Reduction::Max, a) => vec![input(a).iter().copied().fold(f64::NEG_INFINITY, f64::max)],
        Op::Product { left, right, inner, columns } => {
            let (left, right) = (input(left), input(right));
            each.map(|i| (0..inner).map(|k| left[i / columns * inner + k] * right[k * columns + i % columns]).sum())
                .collect()
        }
        Op::Lookup { table, at } => {
            let table = input(table);
            input(at).iter().map(|&at| table[(at as usize).min(table.len() - 1)]).collect()
        }
        Op::Steered { value, .. } => input(value).to_vec(),
        Op::Cholesky(matrix) => factor::cholesky(input(matrix)),
        Op::CholeskySlope { lower, slope } => factor::cholesky_slope(input(lower), input(slope)),
        Op::Step { scan, table } => vec![input(table)[step(scan)]],
        Op::Constant | Op::Point | Op::Carry(_) | Op::Scan { .. } => unreachable!("these are given, not computed"),
    }
}

struct Evaluation<'a> {
    graph: &'a Graph,
    point: &'a [f64],
    values: HashMap<Id, Vec<f64>>,
    steps: HashMap<ScanId, usize>,
}

impl Evaluation<'_> {
    fn value(&self, id: Id) -> &[f64] {
        match self.graph.op(id) {
            Op::Constant => self.graph.table(id),
            Op::Point => self.point,
            _ => &self.values[&id],
        }
    }

    fn run(&mut self, bodies: &HashMap<Option<ScanId>, Vec<Id>>, owner: Option<ScanId>) {
        for &id in bodies.get(&owner).into_iter().flatten() {
            let values = match *self.graph.op(id) {
                Op::Constant | Op::Point | Op::Carry(_) => continue,
                Op::Scan { scan, steps, first, carry, next, keep_all } => {
                    let (mut state, mut all) = (self.value(first).to_vec(), Vec::new());
                    for step in 0..steps {
                        self.steps.insert(scan, step);
                        self.values.insert(carry, state);
                        self.run(bodies, Some(scan));
                        state = self.value(next).to_vec();
                        if keep_all {
                            all.extend(&state);
                        }
                        state.truncate(self.graph.len(carry));
                    }
                    if keep_all { all } else { state }
                }
                ref op => apply(op, self.graph.len(id), |input| self.value(input), |scan| self.steps[&scan]),
            };
            self.values.insert(id, values);
        }
    }
}

impl Graph {
    /// The values of `roots` at one point.
    pub fn evaluate(&self, roots: &[Id], point: &[f64]) -> Vec<Vec<f64>> {
        let mut bodies: HashMap<_, Vec<Id>> = HashMap::new();
        for id in self.reachable(roots) {
            bodies.entry(self.owner(id)).or_default().push(id);
        }
        let mut evaluation = Evaluation { graph: self, point, values: HashMap::new(), steps: HashMap::new() };
        evaluation.run(&bodies, None);
        roots.iter().map(|&root| evaluation.value(root).to_vec()).collect()
    }
}
