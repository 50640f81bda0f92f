//! The slice machine against Neal's figures 3 to 6 written as plain loops, on the same random numbers.

use super::*;
use crate::backend::Job;
use crate::sampler::plain_random::DrawStream;

/// The machine draws one more number before each evaluation outside the acceptance test, and uses it only to shrink.
fn slice_step(log_density: impl Fn(f64) -> f64, moves: Moves, random: &mut DrawStream) -> f64 {
    let level = log_density(0.0) + random.uniform().ln();
    let inside = |t: f64| log_density(t) > level;
    let mut left = -random.uniform();
    let mut right = left + 1.0;
    if moves.interval == Interval::Doubling {
        _ = [random.uniform(), random.uniform()];
        for _ in 0..moves.max_expansions {
            if !inside(left) && !inside(right) {
                break;
            }
            if random.uniform() < 0.5 {
                left -= right - left
            } else {
                right += right - left
            }
            random.uniform();
        }
    } else {
        let leftward = random.below(moves.max_expansions + 1);
        for (end, sign, budget) in [(&mut left, -1.0, leftward), (&mut right, 1.0, moves.max_expansions - leftward)] {
            for _ in 0..budget {
                random.uniform();
                if !inside(*end) {
                    break;
                }
                *end += sign;
            }
        }
    }

    let bracket = (left, right);
    let is_acceptable = |t: f64| {
        let ((mut left, mut right), mut parted) = (bracket, false);
        while moves.interval == Interval::Doubling && right - left > 1.1 {
            let middle = 0.5 * (left + right);
            parted |= (0.0 < middle) != (t < middle);
            if t < middle {
                right = middle
            } else {
                left = middle
            }
            if parted && !inside(left) && !inside(right) {
                return false;
            }
        }
        true
    };
    loop {
        let t = left + random.uniform() * (right - left);
        if inside(t) && is_acceptable(t) {
            return t;
        }
        if t < 0.0 { left = t } else { right = t }
    }
}

#[test]
fn the_machine_matches_plain_loops_draw_for_draw() {
    const SEED: u64 = 0x1234_5678_9abc;
    let model = Model::builder("x ~ normal(0, 3)\nloglike += 3 * sin(4 * x)").build().unwrap();
    let log_density = |x: f64| -x * x / 18.0 + 3.0 * (4.0 * x).sin();
    for (interval, max_expansions) in [(Interval::Doubling, 10), (Interval::Doubling, 2), (Interval::SteppingOut, 4)] {
        let moves = Moves { directions: Directions::Axes, width: 0.7, interval, max_expansions, steps: 1 };
        let mut lines: Lines = Lines::new(&Device::cpu(), &model, 21, SEED).unwrap();
        lines.set_moves(moves, &[Spread::unit(1)], &mut crate::random::stream(0, []));
        lines.target_posterior();
        lines.chains.set_points(&[0.5; 21]).unwrap();
        let (routes, mut records) = ((0..21).map(|chain| [chain; 2]).collect::<Vec<_>>(), vec![0.0; 21 * 200 * 2]);
        lines.chains.run(Job { routes: &routes, first_draw: 0, draws: 200 }, &mut records).unwrap();
        for (chain, records) in (0..).zip(records.chunks(400)) {
            let mut x = 0.5;
            for (draw, record) in (0..).zip(records.chunks(2)) {
                let mut random = DrawStream::new(SEED, chain, draw);
                // The draw's entry into the schedule.
                random.uniform();
                x += 0.7 * slice_step(|t| log_density(x + 0.7 * t), moves, &mut random);
                assert!(
                    (record[0] - x).abs() < 1e-9,
                    "{interval:?}, chain {chain}, draw {draw}: {} against {x}",
                    record[0]
                );
            }
        }
    }
}
