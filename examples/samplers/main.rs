//! Samplers side by side on small problems, each as a table and a plot. docs/choosing.md discusses them.
//!
//! `cargo run --release --example samplers -- NAME [FOLDER]`

mod lengths;
mod modes;
mod plot;
mod slices;
mod surrogate;

use manychain::analysis::Convergence;
use manychain::{ChainRun, Device};
use plot::Panel;
use std::path::Path;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Prints a table, and gives the panels of a plot.
type Example = fn(&Device) -> Result<Vec<Panel>>;

const EXAMPLES: [(&str, Example); 6] = [
    ("funnel", slices::funnel),
    ("ridge", slices::ridge),
    ("brackets", slices::brackets),
    ("line", surrogate::line),
    ("modes", modes::two_modes),
    ("lengths", lengths::lengths),
];

fn ess(run: &ChainRun, draws: &[f64]) -> Result<f64> {
    Ok(Convergence::new(draws, run.chains(), None)?.ess_mean)
}

fn verdict(is_trusted: bool) -> &'static str {
    if is_trusted { "trusted" } else { "not trusted" }
}

fn heading(cells: &[&str]) {
    println!("| {} |\n|{}", cells.join(" | "), "---|".repeat(cells.len()));
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let found = EXAMPLES.iter().find(|(name, _)| arguments.first().is_some_and(|wanted| wanted == name));
    let (name, example) = found.ok_or(format!("name an example: {}", EXAMPLES.map(|(name, _)| name).join(", ")))?;
    let folder = Path::new(arguments.get(1).map_or("target/plots", String::as_str));
    std::fs::create_dir_all(folder)?;
    let file = folder.join(format!("{name}.svg"));
    plot::save(&file, &example(&Device::auto()?)?)?;
    eprintln!("The plot is in {}", file.display());
    Ok(())
}
