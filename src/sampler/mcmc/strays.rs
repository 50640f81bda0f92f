//! A few chains that lie far from the rest. Among thousands they are too few to move a diagnostic of ranks.

/// Shorter chains show too little of the posterior's range to be judged one by one.
const SHORTEST: usize = 40;

/// Whether a chain's first two draws lie far outside all the chains' second halves, which inflates the sd.
pub(super) fn arrives_late(column: &[f64], length: usize) -> bool {
    let settled = column.chunks(length).flat_map(|chain| &chain[length / 2..]);
    let (low, high) = settled.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &x| (low.min(x), high.max(x)));
    let is_stray = |x: &f64| (x - low.midpoint(high)).abs() > high - low;
    length >= SHORTEST && column.chunks(length).any(|chain| chain[..2].iter().all(is_stray))
}

/// How many chains keep to a region that the rest never enter, as in a mode that few have found.
/// Its mass may be any multiple of their share. A tail differs in that most of its visitors soon leave.
pub(super) fn count_apart(column: &[f64], length: usize) -> Option<usize> {
    let on_side = |sign: f64| {
        let least = |chain: &[f64]| chain.iter().fold(f64::INFINITY, |least, x| least.min(sign * x));
        let border = column.chunks(length).map(least).fold(f64::NEG_INFINITY, f64::max);
        let stays = column.chunks(length).map(|chain| chain.iter().filter(|&x| sign * x >= border).count());
        let (visitors, draws) = stays.fold((0, 0), |(visitors, draws), stay| (visitors + stay.min(1), draws + stay));
        (2 * visitors * length <= column.len() && 2 * draws > visitors * length).then_some(visitors)
    };
    [1.0, -1.0].into_iter().filter(|_| length >= SHORTEST).find_map(on_side)
}

#[cfg(test)]
mod tests {
    fn mixed() -> Vec<f64> {
        (0..1600).map(|i| f64::from(i).sin()).collect()
    }

    #[test]
    fn a_late_chain_is_seen_and_one_stray_draw_is_not() {
        let mut column = mixed();
        column[300] = 9.0;
        assert!(!super::arrives_late(&column, 100));
        column[301] = 5.0;
        assert!(super::arrives_late(&column, 100));
    }

    #[test]
    fn chains_in_another_mode_are_seen_and_a_long_stay_in_a_tail_is_not() {
        let mut column = mixed();
        assert_eq!(super::count_apart(&column, 100), None);
        column[270..400].iter_mut().for_each(|x| *x -= 9.0);
        assert_eq!(super::count_apart(&column, 100), Some(2));
        (5..9).for_each(|chain| column[100 * chain..][..5].fill(-9.0));
        assert_eq!(super::count_apart(&column, 100), None);
    }
}
