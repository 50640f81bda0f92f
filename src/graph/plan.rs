//! Orders a graph into fused loops. Both lowerings follow this one plan.
//!
//! A scalar is always kept. An array is kept only if something reads it out of order; otherwise
//! each loop that needs it computes it element by element.

use super::{Graph, Id, Op, Reduction, ScanId};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) struct Plan {
    pub stages: Vec<Stage>,
    /// The nodes that have a place in memory, which loops fill. Constants and the point are not among them.
    pub stored: BTreeSet<Id>,
}

pub(super) enum Stage {
    /// Computes one scalar.
    Scalar(Id),
    Loop(Loop),
    /// Factors a matrix, or does so backward.
    Factor(Id),
    Repeat {
        scan: ScanId,
        steps: usize,
        body: Vec<Stage>,
    },
}

/// For each element, computes `body` in order and then feeds the sinks.
pub(super) struct Loop {
    pub len: usize,
    pub body: Vec<Id>,
    pub sinks: Vec<Sink>,
}

#[derive(Clone, Copy)]
pub(super) struct Sink {
    pub value: Id,
    pub into: Id,
    pub how: Write,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    /// Element i goes to `at + i`.
    At(usize),
    /// Element i goes to `step * len + i`.
    AtStep(ScanId),
    Reduce(Reduction),
    /// Element i is added to element `table[i]`.
    Scatter(Id),
    /// Element i, times column i of a constant matrix, is added to the whole.
    Weigh(Id),
}

/// A constant matrix with no more rows than this, and more columns, takes its vector element by element.
const WEIGHED_ROWS: usize = 64;

struct Planner<'a> {
    graph: &'a Graph,
    stored: BTreeSet<Id>,
    /// The nodes that a loop builds up, with the array that it loops over.
    accumulated: HashMap<Id, (Id, Write)>,
    /// The nodes that each scan (or the top level) computes, by how many loops must run before them.
    work: HashMap<Option<ScanId>, BTreeMap<usize, Vec<Id>>>,
}

impl Plan {
    /// With `is_shared`, several lanes run each loop, and so cannot add to the same element.
    pub fn new(graph: &Graph, roots: &[Id], is_shared: bool) -> Self {
        let nodes = graph.reachable(roots);
        let accumulation = |id: Id| match *graph.op(id) {
            Op::Reduce(reduction, value) => Some((value, Write::Reduce(reduction))),
            Op::Scatter { of, table } if !is_shared => Some((of, Write::Scatter(table))),
            Op::Product { left, right, inner, columns: 1 }
                if graph.constant(left).is_some() && graph.len(id) <= WEIGHED_ROWS && inner > WEIGHED_ROWS =>
            {
                Some((right, Write::Weigh(left)))
            }
            _ => None,
        };
        let accumulated: HashMap<Id, (Id, Write)> =
            nodes.iter().filter_map(|&id| Some((id, accumulation(id)?))).collect();
        let mut stored = BTreeSet::new();
        let mut keep = |id: Id| {
            if graph.len(id) > 1 && !matches!(graph.op(id), Op::Constant | Op::Point) {
                stored.insert(id);
            }
        };
        roots.iter().copied().for_each(&mut keep);
        for &id in &nodes {
            match *graph.op(id) {
                _ if accumulated.contains_key(&id) => {}
                Op::Gather { from, .. } | Op::Scatter { of: from, .. } => keep(from),
                Op::Product { left, right, .. } => [left, right].into_iter().for_each(&mut keep),
                Op::Cholesky(matrix) => [matrix, id].into_iter().for_each(&mut keep),
                Op::CholeskySlope { lower, slope } => [lower, slope, id].into_iter().for_each(&mut keep),
                // The next state is complete before it overwrites the last.
                Op::Scan { next, .. } => keep(next),
                _ => {}
            }
            // What a scan's steps do not change is computed once.
            for input in graph.op(id).inputs() {
                if graph.owner(id) > graph.owner(input) {
                    keep(input);
                }
            }
        }
        let filled = |id: &&Id| {
            accumulated.contains_key(id) || matches!(graph.op(**id), Op::Concat(_) | Op::Carry(_) | Op::Scan { .. })
        };
        stored.extend(nodes.iter().filter(filled));

        let mut levels: HashMap<Id, usize> = HashMap::new();
        let mut planner = Planner { graph, stored, accumulated, work: HashMap::new() };
        for &id in &nodes {
            let after = |input: Id| levels[&input] + usize::from(planner.stored.contains(&input));
            let level = graph.op(id).inputs().into_iter().map(after).max().unwrap_or(0);
            levels.insert(id, level);
            if (graph.len(id) == 1 || planner.stored.contains(&id))
                && !matches!(graph.op(id), Op::Constant | Op::Carry(_))
            {
                planner.work.entry(graph.owner(id)).or_default().entry(level).or_default().push(id);
            }
        }
        Self { stages: planner.stages(None), stored: planner.stored }
    }
}

impl Planner<'_> {
    fn stages(&self, owner: Option<ScanId>) -> Vec<Stage> {
        let mut stages = Vec::new();
        for nodes in self.work.get(&owner).into_iter().flat_map(BTreeMap::values) {
            let mut loops: BTreeMap<usize, Vec<Sink>> = BTreeMap::new();
            let mut feed = |value: Id, into: Id, how: Write| {
                loops.entry(self.graph.len(value)).or_default().push(Sink { value, into, how })
            };
            let mut scans = Vec::new();
            for &id in nodes {
                match *self.graph.op(id) {
                    Op::Scan { .. } => scans.push(id),
                    Op::Cholesky(_) | Op::CholeskySlope { .. } => stages.push(Stage::Factor(id)),
                    _ if self.accumulated.contains_key(&id) => {
                        feed(self.accumulated[&id].0, id, self.accumulated[&id].1)
                    }
                    Op::Concat(ref parts) => {
                        let mut at = 0;
                        for &part in parts {
                            feed(part, id, Write::At(at));
                            at += self.graph.len(part);
                        }
                    }
                    _ if self.stored.contains(&id) => feed(id, id, Write::At(0)),
                    _ => stages.push(Stage::Scalar(id)),
                }
            }
            stages.extend(loops.into_values().map(|sinks| self.fuse(sinks)));
            stages.extend(scans.into_iter().flat_map(|id| self.scan(id)));
        }
        stages
    }

    fn scan(&self, id: Id) -> Vec<Stage> {
        let Op::Scan { scan, steps, first, carry, next, keep_all } = *self.graph.op(id) else { unreachable!() };
        let copy = |value, into, how| Sink { value, into, how };
        let mut body = self.stages(Some(scan));
        body.extend(keep_all.then(|| self.fuse(vec![copy(next, id, Write::AtStep(scan))])));
        body.push(Stage::Loop(Loop {
            len: self.graph.len(carry),
            ..self.looped(vec![copy(next, carry, Write::At(0))])
        }));
        let mut stages = vec![self.fuse(vec![copy(first, carry, Write::At(0))]), Stage::Repeat { scan, steps, body }];
        stages.extend((!keep_all).then(|| self.fuse(vec![copy(carry, id, Write::At(0))])));
        stages
    }

    fn fuse(&self, sinks: Vec<Sink>) -> Stage {
        Stage::Loop(self.looped(sinks))
    }

    /// One loop that feeds sinks of one length.
    fn looped(&self, sinks: Vec<Sink>) -> Loop {
        let made_here =
            |id: Id| !self.stored.contains(&id) || sinks.iter().any(|sink| sink.value == id && sink.into == id);
        let mut body = BTreeSet::new();
        let mut pending: Vec<Id> = sinks.iter().map(|sink| sink.value).collect();
        while let Some(id) = pending.pop() {
            if self.graph.len(id) > 1 && made_here(id) && body.insert(id) {
                pending.extend(self.graph.op(id).elementwise_inputs());
            }
        }
        Loop { len: self.graph.len(sinks[0].value), body: body.into_iter().collect(), sinks }
    }
}
