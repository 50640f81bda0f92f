//! The progress bar. It shows only on a terminal, and only for a run long enough to need one.

use crate::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::time::{Duration, Instant};

const TICKS: f64 = 1000.0;
const REDRAW: Duration = Duration::from_millis(150);

pub struct Bar {
    bar: ProgressBar,
    drawn: Instant,
}

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {wide_msg}").expect("the template is valid");
        Self { bar: ProgressBar::new(TICKS as u64).with_style(style), drawn: Instant::now() }
    }

    pub fn update(&mut self, progress: impl FnOnce() -> Progress) {
        if self.bar.is_hidden() || self.drawn.elapsed() < REDRAW {
            return;
        }
        self.drawn = Instant::now();
        let Progress { fraction, warming_up, log_evidence, .. } = progress();
        let left = Duration::try_from_secs_f64(self.bar.elapsed().as_secs_f64() * (1.0 - fraction) / fraction)
            .unwrap_or_default();
        let stage = match log_evidence {
            Some(so_far) => format!("ln Z so far {so_far:.2}"),
            None => if warming_up { "warming up" } else { "sampling" }.into(),
        };
        self.bar.set_message(format!("about {} left; {stage}", HumanDuration(left)));
        self.bar.set_position((fraction * TICKS) as u64);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
