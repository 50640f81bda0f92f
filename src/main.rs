//! The `manychain` command.

fn main() -> std::process::ExitCode {
    manychain::cli::run(std::env::args_os()).into()
}
