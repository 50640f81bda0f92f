//! Compiles integrals, root searches and ODEs. Each takes a fixed number of steps, so that all chains keep in
//! step and the gradient is that of what is computed. Each refinement doubles the number.

use super::Compiler;
use super::running::Running;
use crate::graph::Expr;
use crate::model::array::{Array, Value, check_size};
use crate::model::syntax::{Checked, Span, Term};

/// The points of the Gauss-Legendre rule on each panel, and the panels of an infinite range.
pub(super) const POINTS: usize = 16;
const INFINITE_PANELS: usize = 4;
/// Once refined, an infinite range is covered evenly in the logarithm of the distance, this far either way (10^30).
const REACH: f64 = 69.0;
const ROOT_STEPS: usize = 20;
/// No Runge-Kutta step is longer than the whole range over this.
const ODE_STEPS: f64 = 128.0;
/// A state this short is kept as scalars, which need no loops.
const SHORT_STATE: usize = 8;

/// Legendre's polynomials, of each degree up to the rule's.
pub(super) fn legendre(x: f64) -> [f64; POINTS + 1] {
    let mut values = [x; POINTS + 1];
    values[0] = 1.0;
    for k in 2..=POINTS {
        values[k] = ((2 * k - 1) as f64 * x * values[k - 1] - (k - 1) as f64 * values[k - 2]) / k as f64;
    }
    values
}

/// The rule's points on (0, 1) and their weights, by Newton's method on the Legendre polynomial.
pub(super) fn gauss_legendre() -> [(f64, f64); POINTS] {
    let n = POINTS as f64;
    let legendre = |x: f64| {
        let [.., before, last] = legendre(x);
        (last, n * (x * last - before) / (x * x - 1.0))
    };
    std::array::from_fn(|i| {
        let guess = (std::f64::consts::PI * (i as f64 + 0.75) / (n + 0.5)).cos();
        let x = (0..8).fold(guess, |x, _| x - legendre(x).0 / legendre(x).1);
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * legendre(x).1.powi(2)))
    })
}

/// The point that `share` of the way through a range stands for, and its slope against the share.
///
/// The usual map of an infinite range suits a scale near 1. The `wide` one sees any, and so shows where that fails.
fn stretch<'g>(low: Expr<'g>, high: Expr<'g>, share: Expr<'g>, wide: bool) -> [Expr<'g>; 2] {
    let [low_sign, high_sign] = [low, high].map(|end| end.number().filter(|end| end.is_infinite()).map(f64::signum));
    let (ahead, behind) = (share / (1.0 - share), (1.0 - share) / share);
    let (ahead_slope, behind_slope) = ((1.0 - share).square().reciprocal(), -share.square().reciprocal());
    let (side, outward) = (share * 2.0 - 1.0, |side: Expr<'g>| (side * REACH).exp());
    match (low_sign, high_sign) {
        (None, None) => [low + (high - low) * share, high - low],
        (None, Some(sign)) if wide => [low + outward(side) * sign, outward(side) * (2.0 * REACH * sign)],
        (Some(sign), None) if wide => [high + outward(side) * sign, outward(side) * (-2.0 * REACH * sign)],
        (Some(from), Some(to)) if wide => {
            let distance = outward(side.abs() * 2.0 - 1.0);
            [side.below(0.0).select(-distance, distance), distance * (2.0 * REACH * (to - from))]
        }
        (None, Some(sign)) => [low + ahead * sign, ahead_slope * sign],
        (Some(sign), None) => [high + behind * sign, behind_slope * sign],
        (Some(from), Some(to)) => [(ahead - behind) * to, (ahead_slope - behind_slope) * ((to - from) / 2.0)],
    }
}

impl<'a, 'g> Compiler<'a, 'g> {
    /// `count` at the recipe's refinement.
    fn refined(&mut self, count: usize, span: Span) -> usize {
        self.discretised.get_or_insert(span);
        count << self.inputs.refinement
    }

    fn ends(&mut self, low: &'a Term, high: &'a Term) -> Checked<[Array<'g>; 2]> {
        let (ends, span) = ([self.array(low)?, self.array(high)?], low.span.to(high.span));
        let both = Array::zip(&[&ends[0], &ends[1]], |_| self.builder.number(0.0)).map_err(|fault| span.slip(fault))?;
        Ok(ends.map(|end| Array { expr: end.across(&both.shape), ..both.clone() }))
    }

    /// Refuses a formula whose first or last element notices where the others are: at `here`, or at `there`.
    fn check_apart(
        &mut self,
        solver: &str,
        formula: &'a Term,
        name: &'a str,
        here: Array<'g>,
        there: Expr<'g>,
    ) -> Checked<()> {
        let (len, builder, own) = (here.expr.len(), self.builder, here.expr);
        if len < 2 {
            return Ok(());
        }
        let mut probe = |x: Expr<'g>| {
            let x = Array { expr: x.unknown(), random: true, ..here.clone() };
            let value = self.with_local(name, x, |compiler| compiler.array(formula))?;
            Ok(self.probe(value.expr).unwrap_or_default())
        };
        let alone = probe(own)?;
        let first = probe(builder.concat(&[own.slice(0, 1, 1), there.slice(1, 1, len - 1)]))?;
        let last = probe(builder.concat(&[there.slice(0, 1, len - 1), own.slice(len - 1, 1, 1)]))?;
        let mut pairs = alone.first().zip(first.first()).into_iter().chain(alone.last().zip(last.last()));
        if pairs.any(|(alone, mixed)| (alone - mixed).abs() > 1e-6 * alone.abs().max(mixed.abs())) {
            return Err(formula.span.slip(format!("`{solver}` takes each element by itself, so `{name}` cannot go into a sum here; write `[{solver}(...) for i in 0..N]`")));
        }
        Ok(())
    }

    pub(super) fn integrate(
        &mut self,
        [formula, variable, low, high]: &'a [Term; 4],
        span: Span,
    ) -> Checked<Array<'g>> {
        let (name, [low, high]) = (variable.as_name().unwrap_or_default(), self.ends(low, high)?);
        let is_infinite = |end: &Array| end.expr.values().is_some_and(|values| values.iter().any(|x| x.is_infinite()));
        if [&low, &high].iter().any(|end| is_infinite(end) && end.expr.number().is_none()) {
            return Err(span.slip("a limit must be infinite for all elements or for none"));
        }
        let (is_endless, wide) = (is_infinite(&low) || is_infinite(&high), self.inputs.refinement > 0);
        let panels = self.refined(if is_endless { INFINITE_PANELS << (2 * u32::from(wide)) } else { 1 }, span);
        let len = low.shape.iter().product();
        let [here, there] =
            [0.3, 0.6].map(|share| stretch(low.expr, high.expr, self.builder.number(share), false)[0].repeat_to(len));
        self.check_apart("integrate", formula, name, low.map(|_| here), there)?;
        if let Some(running) = Running::new(low.expr, high.expr, panels).filter(|_| high.shape.len() == 1)
            && let Some(heights) = self.heights(formula, name, running.nodes())
        {
            return Ok(Array { expr: running.integrals(heights.expr), random: high.random || heights.random, ..high });
        }
        let scan = self.builder.scan(panels);
        let panel = if panels == 1 { self.builder.number(0.0) } else { scan.step(|step| step as f64) };
        let mut total = Array::scalar(self.builder.number(0.0));
        for (point, weight) in gauss_legendre() {
            let [x, slope] = stretch(low.expr, high.expr, (panel + point) / panels as f64, wide);
            let height = self.with_local(name, low.map(|_| x.repeat_to(len)), |compiler| compiler.array(formula))?;
            let width = low.map(|_| (slope * (weight / panels as f64)).repeat_to(len));
            total = Array::zip(&[&total, &height, &width], |x| x[0] + x[1] * x[2]).map_err(|fault| span.slip(fault))?;
        }
        check_size(panels as f64 * total.expr.len() as f64).map_err(|fault| span.slip(fault))?;
        let over_panels = |each: Expr<'g>| scan.last(each.builder.number(0.0), scan.carry(each.len()) + each);
        Ok(if panels == 1 || total.expr.len() == 0 { total } else { total.map(over_panels) })
    }

    /// A formula's values at these nodes, unless it also varies by element, and so gives an array for one node.
    fn heights(&mut self, formula: &'a Term, name: &'a str, nodes: Vec<f64>) -> Option<Array<'g>> {
        let (one, len) = (Array::scalar(self.builder.number(nodes[0])), nodes.len());
        let all = Array::new(self.builder.constant(nodes), &[len], false);
        let mut at = |x| self.with_local(name, x, |compiler| compiler.array(formula)).ok();
        at(one).filter(|height| height.shape.is_empty())?;
        at(all).map(|heights| heights.map(|heights| heights.repeat_to(len)))
    }

    /// Newton's method, which bisects instead where it would leave the bracket or is slow.
    pub(super) fn root(&mut self, [formula, variable, low, high]: &'a [Term; 4], span: Span) -> Checked<Array<'g>> {
        let (name, [low, high]) = (variable.as_name().unwrap_or_default(), self.ends(low, high)?);
        if [&low, &high].iter().any(|end| end.expr.values().is_some_and(|ends| ends.iter().any(|x| !x.is_finite()))) {
            return Err(span.slip("the ends of `root` must be finite"));
        }
        let ends_len = low.shape.iter().product();
        let first =
            self.with_local(name, low.map(|low| low.repeat_to(ends_len)), |compiler| compiler.array(formula))?;
        let like = Array::zip(&[&low, &first], |x| x[1]).map_err(|fault| span.slip(fault))?;
        let (len, builder) = (like.expr.len(), self.builder);
        if len == 0 {
            return Ok(like);
        }
        let [low, high] =
            [low, high].map(|end| if end.expr.len() == 1 { end.expr } else { end.across(&like.shape) }.repeat_to(len));
        self.check_apart("root", formula, name, like.map(|_| low), high)?;
        let steps = self.refined(ROOT_STEPS, span);
        let mut at = |x: Expr<'g>| {
            let x = x.unknown();
            let value =
                self.with_local(name, Array { expr: x, random: true, ..like.map(|x| x) }, |own| own.array(formula))?;
            Ok((value.expr.repeat_to(len), value.expr.slope_against(x).held()))
        };
        let (at_low, at_high) = (like.expr, at(high)?.0);
        let (rises, falls) =
            (at_low.at_most(0.0).and(at_high.at_least(0.0)), at_low.at_least(0.0).and(at_high.at_most(0.0)));

        let scan = builder.scan(steps);
        let [x, under, over, last] = [0, 1, 2, 3].map(|part| scan.carry(4 * len).slice(part * len, 1, len));
        let (value, slope) = at(x)?;
        let (under, over) = (value.below(0.0).select(x, under), value.below(0.0).select(over, x));
        let (step, width) = (value.select(value / slope, 0.0), (high - low).abs());
        // Rounding makes the last steps wander, which must not pass for slowness.
        let is_quick = step.abs().at_most((last * 0.5).max(x.abs() * 1e-5 + width * 1e-7));
        let is_inside = (x - step).at_least(under.min(over)).and((x - step).at_most(under.max(over)));
        let next = is_quick.and(is_inside).select(x - step, (under + over) * 0.5);
        let start = builder.concat(&[(low + high) * 0.5, rises.select(low, high), rises.select(high, low), width]);
        let found = scan.last(start, builder.concat(&[next, under, over, (next - x).abs()])).slice(0, 1, len);

        let found = rises.or(falls).select(found, f64::NAN).held();
        let (value, slope) = at(found)?;
        // A pole changes sign too, but the formula grows toward it.
        let is_pole = value.abs().above(at_low.abs().max(at_high.abs()));
        let found = is_pole.select(f64::NAN, found).steered(-value * slope.reciprocal()).settled();
        if let Some(at) = found.values().and_then(|values| values.iter().position(|value| value.is_nan())) {
            return Err(span.slip(format!("the formula does not change sign between these ends in {}", like.place(at))));
        }
        Ok(like.map(|_| found))
    }

    /// The classical Runge-Kutta method, with steps that end at each of the times.
    pub(super) fn ode(&mut self, [function, start, origin, times]: &'a [Term; 4], span: Span) -> Checked<Array<'g>> {
        let (index, state, builder) = (self.named_function(function, "f(t, z)")?, self.array(start)?, self.builder);
        let (size, (origin_array, times_array)) = (state.expr.len(), (self.array(origin)?, self.array(times)?));
        if state.shape.len() == 2 || size == 0 {
            return Err(start.span.slip("the state of an ODE is a scalar or a vector"));
        }
        let t0 = origin_array.expr.number().filter(|t0| origin_array.shape.is_empty() && t0.is_finite());
        let t0 =
            t0.ok_or_else(|| origin.span.slip("the first time must be one number that does not depend on parameters"))?;
        let wanted = times_array.expr.values().filter(|_| times_array.shape.len() < 2);
        let wanted =
            wanted.ok_or_else(|| times.span.slip("the times must be a vector that does not depend on parameters"))?;
        if let Some(row) = wanted.iter().position(|time| !(t0..f64::INFINITY).contains(time)) {
            return Err(times.span.slip(format!(
                "the times must be finite and not before {t0}, but row {} has {}",
                row + 1,
                wanted[row]
            )));
        }

        let mut stops: Vec<f64> = wanted.iter().copied().chain([t0]).collect();
        stops.sort_by(f64::total_cmp);
        stops.dedup();
        let longest = (stops[stops.len() - 1] - t0) / ODE_STEPS;
        check_size((self.refined(stops.len() + ODE_STEPS as usize, span) * size) as f64)
            .map_err(|fault| span.slip(fault))?;
        let mut grid = vec![t0];
        for ends in stops.windows(2) {
            let count = self.refined(((ends[1] - ends[0]) / longest).ceil() as usize, span);
            grid.extend((1..count).map(|k| ends[0] + (ends[1] - ends[0]) * k as f64 / count as f64).chain([ends[1]]));
        }

        let scan = builder.scan(grid.len() - 1);
        let (t, h, z) = (scan.step(|k| grid[k]), scan.step(|k| grid[k + 1] - grid[k]), scan.carry(size));
        let parts = |whole: Expr<'g>| match size {
            ..=SHORT_STATE => (0..size).map(|i| whole.slice(i, 1, 1)).collect(),
            _ => vec![whole],
        };
        let plus = |a: Expr<'g>, factor: Expr<'g>, b: Expr<'g>| {
            builder.concat(&parts(a).into_iter().zip(parts(b)).map(|(a, b)| a + factor * b).collect::<Vec<_>>())
        };
        let mut rate = |t: Expr<'g>, z: Expr<'g>| {
            let arguments = [Array::scalar(t), Array { expr: z, random: true, ..state.map(|z| z) }].map(Value::Array);
            let found = self.apply(index, arguments.into(), function.span)?;
            match self.as_array(found, function.span)? {
                found if found.shape == state.shape => Ok(found.expr),
                found => Err(function.span.slip(format!(
                    "this gives {}, but the state is {}",
                    found.describe(),
                    state.describe()
                ))),
            }
        };
        let first = rate(t, z)?;
        let second = rate(t + h * 0.5, plus(z, h * 0.5, first))?;
        let third = rate(t + h * 0.5, plus(z, h * 0.5, second))?;
        let fourth = rate(t + h, plus(z, h, third))?;
        let next = [(first, 6.0), (second, 3.0), (third, 3.0), (fourth, 6.0)]
            .into_iter()
            .fold(z, |z, (own, share)| plus(z, h / share, own));

        let path = builder.concat(&[state.expr, scan.all(state.expr, next)]);
        let rows = wanted.iter().map(|time| grid.partition_point(|own| own < time));
        let found = path.pick(&rows.flat_map(|row| row * size..(row + 1) * size).collect::<Vec<_>>());
        Ok(Array::new(
            found,
            &[&times_array.shape[..], &state.shape].concat(),
            state.random || found.depends_on_point(),
        ))
    }
}
