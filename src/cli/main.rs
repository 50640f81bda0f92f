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
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let (text, failure) =
        commands::run(arguments::Command::parse()).unwrap_or_else(|error| (String::new(), Some(error)));
    let mut status = ExitCode::SUCCESS;
    // A reader that closed the pipe has all that it wanted.
    if let Some(error) =
        std::io::stdout().write_all(text.as_bytes()).err().filter(|error| error.kind() != ErrorKind::BrokenPipe)
    {
        text::tell("error", format!("cannot write the result: {error}"));
        status = ExitCode::FAILURE;
    }
    if let Some(error) = failure {
        text::tell("error", &error);
        status = ExitCode::from(if error.is_bad_input() { 2 } else { 1 });
    }
    status
}
