//! Integrals of one function from one start to many known ends, as distances to many redshifts are.
//!
//! The function is taken only at the nodes of a few panels. Each end then gets the whole panels before it, and the
//! integral of the polynomial through its own panel's nodes. Panels double in length, so an early end is as exact as a late one.

use super::solvers::{POINTS, gauss_legendre, legendre};
use crate::graph::Expr;
use crate::graph::special::cumsum;

/// With fewer ends than this, each takes its own nodes.
const FEWEST_ENDS: usize = 64;
const MOST_DOUBLINGS: f64 = 20.0;

pub(super) struct Running {
    start: f64,
    /// From the start: to each end, and to each panel's edges.
    distances: Vec<f64>,
    edges: Vec<f64>,
}

impl Running {
    /// None unless the limits are known, and the ends are many and lie ahead. Each panel is cut in `parts`.
    pub fn new(low: Expr, high: Expr, parts: usize) -> Option<Self> {
        let start = low.number()?;
        let distances: Vec<f64> = high.values()?.iter().map(|end| end - start).collect();
        let ahead = || distances.iter().copied().filter(|&distance| distance > 0.0);
        let (nearest, farthest) = (ahead().reduce(f64::min)?, ahead().reduce(f64::max)?);
        let doublings = (farthest / nearest).log2().ceil();
        let is_ahead = distances.iter().all(|distance| distance.is_finite() && *distance >= 0.0);
        if !is_ahead || distances.len() < FEWEST_ENDS || doublings > MOST_DOUBLINGS {
            return None;
        }
        let mut edges = vec![0.0];
        for halvings in (0..=doublings as i32).rev() {
            let (from, to) = (edges[edges.len() - 1], farthest * 0.5f64.powi(halvings));
            edges.extend((1..=parts).map(|part| from + (to - from) * (part as f64 / parts as f64)));
        }
        Some(Self { start, distances, edges })
    }

    fn at_nodes(&self, each: impl Fn(f64, f64, (f64, f64)) -> f64) -> Vec<f64> {
        let rule = gauss_legendre();
        self.edges.windows(2).flat_map(|panel| rule.map(|node| each(panel[0], panel[1] - panel[0], node))).collect()
    }

    pub fn nodes(&self) -> Vec<f64> {
        self.at_nodes(|from, width, (point, _)| self.start + from + width * point)
    }

    /// Each end's integral, from the function's values at [`Self::nodes`].
    pub fn integrals<'g>(&self, heights: Expr<'g>) -> Expr<'g> {
        let (builder, count) = (heights.builder, self.edges.len() - 1);
        let areas = heights * builder.constant(self.at_nodes(|_, width, (_, weight)| width * weight));
        let before = builder.concat(&[builder.number(0.0), cumsum(areas.row_sums(POINTS))]);
        let panel_of = |distance: &f64| self.edges[1..count].partition_point(|edge| edge < distance);
        let panels: Vec<usize> = self.distances.iter().map(panel_of).collect();
        let at_nodes = gauss_legendre().map(|(point, _)| legendre(2.0 * point - 1.0));
        // A node's Lagrange polynomial is a sum of Legendre's, each of which integrates to the difference of two.
        let shares = |(distance, &panel): (&f64, &usize)| {
            let reached = (distance - self.edges[panel]) / (self.edges[panel + 1] - self.edges[panel]);
            let end = legendre(2.0 * reached - 1.0);
            at_nodes.map(|node| reached + 0.5 * (1..POINTS).map(|m| node[m] * (end[m + 1] - end[m - 1])).sum::<f64>())
        };
        let shares: Vec<[f64; POINTS]> = self.distances.iter().zip(&panels).map(shares).collect();
        (0..POINTS).fold(before.pick(&panels), |total, node| {
            let own = areas.pick_by(panels.len(), |end| panels[end] * POINTS + node);
            total + own * builder.constant(shares.iter().map(|shares| shares[node]).collect::<Vec<_>>())
        })
    }
}
