//! The coordinates in which samplers move: `value = shift + scale * warp(coordinate)`.
//!
//! The shift lets f32 spend its digits where the prior is, and the scale keeps tiny and huge units
//! within its range.

use super::distributions::Warp;
use crate::graph::{Expr, broadcast, special};

/// A prior further from 0 than this many widths is shifted. A nearer one keeps f32's fine grid at 0.
const FAR: f64 = 8.0;
/// Widths beyond this factor from 1 are scaled.
const EXTREME: f64 = 1e6;

#[derive(Clone, Debug)]
pub struct Coordinate {
    pub warp: Warp,
    shift: Vec<f64>,
    scale: Vec<f64>,
}

impl Coordinate {
    /// `bulk` is the prior's centre and width, where they are constants.
    pub fn new(warp: Warp, bulk: Option<[Expr; 2]>) -> Self {
        let known = |[centre, width]: [Expr; 2]| {
            centre.values().zip(width.values()).filter(|(c, w)| c.iter().chain(&**w).all(|x| x.is_finite()))
        };
        let (Some((centre, width)), Warp::None | Warp::Asinh) = (bulk.and_then(known), warp) else {
            return Self { warp, shift: vec![0.0], scale: vec![1.0] };
        };
        let place = |i| {
            let (centre, width) = (broadcast(&centre, i), broadcast(&width, i));
            let shift = if warp == Warp::Asinh || centre.abs() > FAR * width { centre } else { 0.0 };
            let ordinary = warp == Warp::None && (1.0 / EXTREME..EXTREME).contains(&width);
            (shift, if ordinary { 1.0 } else { width.log2().round().exp2() })
        };
        let len = if centre.len() == 1 { width.len() } else { centre.len() };
        let (shift, scale) = (0..len).map(place).unzip();
        Self { warp, shift, scale }
    }

    /// The same for one element of a vector.
    pub fn element(&self, i: usize) -> Self {
        Self { warp: self.warp, shift: vec![broadcast(&self.shift, i)], scale: vec![broadcast(&self.scale, i)] }
    }

    pub fn value<'g>(&self, coordinate: Expr<'g>) -> Expr<'g> {
        let warped = match self.warp {
            Warp::None => coordinate,
            Warp::Log => coordinate.exp(),
            Warp::Logit => special::sigmoid(coordinate),
            Warp::Asinh => special::sinh(coordinate),
        };
        warped * coordinate.builder.constant(&self.scale[..]) + coordinate.builder.constant(&self.shift[..])
    }

    pub fn of_value<'g>(&self, value: Expr<'g>) -> Expr<'g> {
        let x = (value - value.builder.constant(&self.shift[..])) / value.builder.constant(&self.scale[..]);
        match self.warp {
            Warp::None => x,
            Warp::Log => x.log(),
            Warp::Logit => x.log() - (-x).log1p(),
            Warp::Asinh => special::asinh(x),
        }
    }

    /// The logarithm of the value's slope.
    pub fn log_jacobian<'g>(&self, u: Expr<'g>) -> Expr<'g> {
        let warped = match self.warp {
            Warp::None => u.builder.number(0.0),
            Warp::Log => u,
            Warp::Logit => -u.softplus() - (-u).softplus(),
            Warp::Asinh => special::logaddexp(u, -u) - std::f64::consts::LN_2,
        };
        (warped + u.builder.constant(&self.scale[..]).log()).repeat_to(u.len())
    }
}
