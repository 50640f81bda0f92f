//! Sizes dispatches by their measured time. A desktop GPU is reset after about 2 s in one dispatch.

use std::time::Duration;

const TARGET: Duration = Duration::from_millis(30);
/// The most that one measurement may lengthen a dispatch by.
const GROWTH: f64 = 32.0;
/// Operations that the slowest GPU surely does within the target.
const SAFE_WORK: f64 = 3e8;

pub(super) struct Pace {
    /// A number of turns that takes about the target time with `chains` chains.
    turns: f64,
    chains: usize,
    pub max_turns: u32,
}

impl Pace {
    /// `work` is the operations in one turn of one chain. A GPU runs at least 1,024 chains side by side.
    pub fn new(work: usize, max_turns: u32) -> Self {
        Self { turns: SAFE_WORK / (1024.0 * (work + 100) as f64), chains: 1024, max_turns }
    }

    pub fn turns(&self, chains: usize) -> u32 {
        ((self.turns * (self.chains as f64 / chains as f64).min(1.0)) as u32).clamp(1, self.max_turns)
    }

    /// `busy` is the turns in which every chain worked. Only those show that a longer dispatch is
    /// safe, since masked chains cost nothing.
    pub fn observe(&mut self, chains: usize, busy: u32, time: Duration) {
        let (turns, room) = (f64::from(self.turns(chains)), TARGET.div_duration_f64(time));
        let proven = f64::from(busy) * room.min(GROWTH);
        if room < 0.5 {
            (self.turns, self.chains) = (turns * room, chains);
        } else if proven > turns {
            (self.turns, self.chains) = (proven, chains);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settles_at_the_target_and_is_not_misled_by_masked_tails() {
        let (mut pace, per_turn) = (Pace::new(10_000, u32::MAX), Duration::from_micros(10));
        for _ in 0..4 {
            let turns = pace.turns(4096);
            pace.observe(4096, turns, per_turn * turns);
        }
        assert!((2990..=3000).contains(&pace.turns(4096)));
        pace.observe(4096, 0, Duration::from_micros(50));
        assert!((2990..=3000).contains(&pace.turns(4096)));
        assert!(pace.turns(40_960) <= 300);
        pace.observe(4096, 3000, Duration::from_millis(300));
        assert!(pace.turns(4096) <= 300);
    }
}
