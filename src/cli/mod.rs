//! The `manychain` command: arguments in, text out.

mod arguments;
mod bench;
mod commands;
mod flow;
mod interrupt;
mod progress;
mod report;
mod saved;
mod text;

use clap::Parser;
use std::ffi::OsString;
use std::io::{ErrorKind, Write};

/// Runs the command, whose own name comes first, and gives its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let (text, failure) =
        commands::run(arguments::Command::parse_from(arguments)).unwrap_or_else(|error| (String::new(), Some(error)));
    let mut status = 0;
    let written = std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
    // A reader that closed the pipe has all that it wanted.
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        text::tell("error", format!("cannot write the result: {error}"));
        status = 1;
    }
    if let Some(error) = failure {
        text::tell("error", &error);
        status = if error.is_bad_input() { 2 } else { 1 };
    }
    status
}
