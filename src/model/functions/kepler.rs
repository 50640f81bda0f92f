//! Kepler's equation, M = E - e sin E, for e from 0 up to 1.

use crate::graph::Expr;
use std::f64::consts::{PI, TAU};

/// The eccentric anomaly, its sine and its cosine, by Markley's (1995) cubic and one correction of the fifth
/// order. Their gradients are those that the equation implies.
fn solve<'g>(mean: Expr<'g>, e: Expr<'g>) -> [Expr<'g>; 3] {
    let e = e.at_least(0.0).and(e.below(1.0)).select(e, f64::NAN);
    let turns = (mean / TAU + 0.5).floor() * TAU;
    let (m, sign) = ((mean - turns).abs(), (mean - turns).below(0.0).select(-1.0, 1.0));

    let alpha = (PI - m) * (1.6 * PI / (PI * PI - 6.0) / (e + 1.0)) + 3.0 * PI * PI / (PI * PI - 6.0);
    let d = alpha * e + (1.0 - e) * 3.0;
    let q = alpha * d * ((1.0 - e) * 2.0) - m.square();
    let r = (alpha * d * (d + (e - 1.0)) * 3.0 + m.square()) * m;
    let w = ((r + (q.square() * q + r.square()).sqrt()).log() * (2.0 / 3.0)).exp();
    let below = w * (w + q) + q.square();
    let start = (r * w * 2.0 + m * below) / (below * d);

    let (sin, cos) = (start.sin(), start.cos());
    let (error, slope, bend, twist) = (m - start + e * sin, 1.0 - e * cos, e * sin * 0.5, e * cos / 6.0);
    let step = error * slope / (slope.square() + error * bend);
    let step = error / (slope + step * (bend + step * twist));
    let step = error / (slope + step * (bend + step * (twist - step * bend / 12.0)));
    // The step is under 0.001, so two terms of each series are exact.
    let (along, across) = (1.0 - step.square() * 0.5, step * (1.0 - step.square() / 6.0));
    let (sin, cos) = ((sin * along + cos * across) * sign, cos * along - sin * across);

    let guide = (mean + sin.held() * e) * (1.0 - e * cos).reciprocal().held();
    [((start + step) * sign + turns).steered(guide), sin.steered(cos.held() * guide), cos.steered(-sin.held() * guide)]
}

pub fn eccentric_anomaly<'g>(mean: Expr<'g>, e: Expr<'g>) -> Expr<'g> {
    solve(mean, e)[0]
}

pub fn true_anomaly<'g>(mean: Expr<'g>, e: Expr<'g>) -> Expr<'g> {
    let [_, sin, cos] = solve(mean, e);
    (((1.0 - e) * (1.0 + e)).sqrt() * sin).atan2(cos - e)
}
