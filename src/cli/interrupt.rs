//! Ctrl-C and SIGTERM.

use super::text::tell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A run has this long to end its step and save it. After that the process ends, and the last checkpoint stands.
const GRACE: Duration = Duration::from_millis(1600);

static IS_ASKED: AtomicBool = AtomicBool::new(false);

/// `message` says what is kept, if the process has to end without the run's help.
pub fn listen(message: String) {
    // Without a handler a signal ends the process at once, which checkpoints also survive.
    _ = ctrlc::set_handler(move || {
        IS_ASKED.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        tell("error", &message);
        std::process::exit(1);
    });
}

pub fn is_asked() -> bool {
    IS_ASKED.load(Ordering::Relaxed)
}
