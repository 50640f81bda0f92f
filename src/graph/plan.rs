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
}

struct Planner<'a> {
    graph: &'a Graph,
    stored: BTreeSet<Id>,
    /// The nodes that each scan (or the top level) computes, by how many loops must run before them.
    work: HashMap<Option<ScanId>, BTreeMap<usize, Vec<Id>>>,
}

impl Plan {
    pub fn new(graph: &Graph, roots: &[Id]) -> Self {
        let nodes = graph.reachable(roots);
        let mut stored = BTreeSet::new();
        let mut keep = |id: Id| {
            if graph.len(id) > 1 && !matches!(graph.op(id), Op::Constant | Op::Point) {
                stored.insert(id);
            }
        };
        roots.iter().copied().for_each(&mut keep);
        for &id in &nodes {
            match *graph.op(id) {
                Op::Gather { from, .. } => keep(from),
                Op::Product { left, right, .. } => [left, right].into_iter().for_each(&mut keep),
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
        let filled =
            |id: &&Id| matches!(graph.op(**id), Op::Concat(_) | Op::Reduce(..) | Op::Carry(_) | Op::Scan { .. });
        stored.extend(nodes.iter().filter(filled));

        let mut levels: HashMap<Id, usize> = HashMap::new();
        let mut planner = Planner { graph, stored, work: HashMap::new() };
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
                    Op::Reduce(reduction, value) => feed(value, id, Write::Reduce(reduction)),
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
        let mut sinks = vec![copy(next, carry, Write::At(0))];
        sinks.extend(keep_all.then(|| copy(next, id, Write::AtStep(scan))));
        body.push(self.fuse(sinks));
        let mut stages = vec![self.fuse(vec![copy(first, carry, Write::At(0))]), Stage::Repeat { scan, steps, body }];
        stages.extend((!keep_all).then(|| self.fuse(vec![copy(carry, id, Write::At(0))])));
        stages
    }

    /// One loop that feeds sinks of one length.
    fn fuse(&self, sinks: Vec<Sink>) -> Stage {
        let made_here =
            |id: Id| !self.stored.contains(&id) || sinks.iter().any(|sink| sink.value == id && sink.into == id);
        let mut body = BTreeSet::new();
        let mut pending: Vec<Id> = sinks.iter().map(|sink| sink.value).collect();
        while let Some(id) = pending.pop() {
            if self.graph.len(id) > 1 && made_here(id) && body.insert(id) {
                pending.extend(self.graph.op(id).elementwise_inputs());
            }
        }
        Stage::Loop(Loop { len: self.graph.len(sinks[0].value), body: body.into_iter().collect(), sinks })
    }
}
