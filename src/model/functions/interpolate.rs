//! Straight lines between the points of a table, which keeps its end values beyond its ends.

use crate::graph::Expr;
use crate::model::array::Array;

/// An uneven table is searched from an even grid with this many cells for each knot.
const CELLS_PER_KNOT: usize = 4;

pub fn interp<'g>(x: &Array<'g>, knots: &Array<'g>, heights: &Array<'g>) -> Result<Array<'g>, String> {
    if knots.shape != heights.shape || !matches!(knots.shape[..], [(2..)]) {
        return Err("`interp` needs `xs` and `ys` to be vectors of one length, which is at least 2".into());
    }
    let expr = match knots.expr.values() {
        None => by_segments(x.expr, knots.expr, heights.expr),
        Some(places) => {
            let mut order: Vec<usize> = (0..places.len()).collect();
            order.sort_by(|&a, &b| places[a].total_cmp(&places[b]));
            if let Some(pair) = order.windows(2).find(|pair| !(places[pair[1]] - places[pair[0]]).is_normal()) {
                let [first, second] = [pair[0], pair[1]].map(|row| format!("{} in row {}", places[row], row + 1));
                return Err(format!("`xs` of `interp` must be finite and distinct, but has {first} and {second}"));
            }
            let (sorted, heights) =
                (order.iter().map(|&row| places[row]).collect::<Vec<_>>(), heights.expr.pick(&order));
            match (x.expr.values(), heights.values()) {
                (Some(x), _) => at_constants(&x, &sorted, heights),
                (None, Some(heights)) => in_constants(x.expr, &sorted, &heights),
                (None, None) => by_segments(x.expr, knots.expr.pick(&order), heights),
            }
        }
    };
    Ok(Array { random: x.random || knots.random || heights.random, ..x.map(|_| expr) })
}

fn segment(knots: &[f64], x: f64) -> usize {
    knots.partition_point(|&knot| knot <= x).clamp(1, knots.len() - 1) - 1
}

fn at_constants<'g>(x: &[f64], knots: &[f64], heights: Expr<'g>) -> Expr<'g> {
    let segments: Vec<usize> = x.iter().map(|&x| segment(knots, x)).collect();
    let share = |(&x, &i): (&f64, &usize)| ((x - knots[i]) / (knots[i + 1] - knots[i])).clamp(0.0, 1.0);
    let shares = heights.builder.constant(x.iter().zip(&segments).map(share).collect::<Vec<_>>());
    heights.pick(&segments) * (1.0 - shares) + heights.slice(1, 1, knots.len() - 1).pick(&segments) * shares
}

fn in_constants<'g>(x: Expr<'g>, knots: &[f64], heights: &[f64]) -> Expr<'g> {
    let count = knots.len() - 1;
    let in_cells = |cells: usize| {
        let scale = cells as f64 / (knots[count] - knots[0]);
        let place = (x - knots[0]) * scale;
        // Unlike `min` and `max`, this keeps a NaN.
        let place = place.below(0.0).select(0.0, place.above(cells as f64).select(cells as f64, place));
        (place, knots.iter().map(|knot| (knot - knots[0]) * scale).collect::<Vec<_>>())
    };
    let (mut place, mut edges) = in_cells(count);
    let (index, start) = if edges.iter().enumerate().all(|(i, edge)| (edge - i as f64).abs() < 1e-9) {
        let index = place.floor().min(count as f64 - 1.0).held();
        (index, index)
    } else {
        (place, edges) = in_cells(CELLS_PER_KNOT * count);
        let firsts: Vec<f64> = (0..=CELLS_PER_KNOT * count).map(|cell| segment(&edges, cell as f64) as f64).collect();
        let crowd = firsts.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0);
        let mut index = place.look_up(&firsts);
        for bit in (0..usize::BITS - crowd.leading_zeros()).rev() {
            let further = (index + f64::from(bit).exp2()).min(count as f64 - 1.0);
            index = further.look_up(&edges).at_most(place).select(further, index);
        }
        (index, index.look_up(&edges))
    };
    let slopes: Vec<f64> = (0..count).map(|i| (heights[i + 1] - heights[i]) / (edges[i + 1] - edges[i])).collect();
    index.look_up(heights) + index.look_up(&slopes) * (place - start)
}

/// Adds up every segment's rise, for when no search can be made in advance. NaN unless the knots ascend.
fn by_segments<'g>(x: Expr<'g>, knots: Expr<'g>, heights: Expr<'g>) -> Expr<'g> {
    let count = knots.len() - 1;
    let [widths, rises] = [knots, heights].map(|ends| ends.slice(1, 1, count) - ends.slice(0, 1, count));
    let scan = x.builder.scan(count);
    let [start, width, slope] = [knots, widths, widths.above(0.0).select(rises / widths, f64::NAN)]
        .map(|each| each.stepped_slice(scan.step(|step| step as f64), 1, 1));
    let along = x - start;
    let rise = along.below(0.0).select(0.0, along.at_least(width).select(width, along)) * slope;
    scan.last(heights.slice(0, 1, 1), scan.carry(x.len()) + rise)
}
