//! Writes docs/reference.md from the tables that define the functions and the distributions.

use super::distributions::{COMPOUNDS, DISTRIBUTIONS, Distribution, Domain};
use super::functions::{FUNCTIONS, Form};

const INTRODUCTION: &str = "# Functions and distributions

[language.md](language.md) shows them in use. All have gradients, and run on the CPU and on GPUs. Their names are not
reserved, so `gamma ~ gamma(2, 1)` is legal.

This page is generated from the tables in `src/model`, by `UPDATE_REFERENCE=1 cargo test --release --lib reference`.
";

fn table(title: &str, columns: &[&str], rows: impl Iterator<Item = String>) -> String {
    let rows: String = rows.map(|row| format!("| {row} |\n")).collect();
    format!("\n### {title}\n\n| {} |\n{}|\n{rows}", columns.join(" | "), "|---".repeat(columns.len()))
}

fn functions(title: &str, belongs: fn(Form) -> bool) -> String {
    let rows = FUNCTIONS.iter().filter(|function| belongs(function.3));
    table(
        title,
        &["Function", "Gives"],
        rows.map(|(name, arguments, about, _)| format!("`{name}({arguments})` | {about}")),
    )
}

fn distributions(title: &str, is_continuous: bool) -> String {
    let row = |Distribution { name, arguments, about, observed, log_tails, continuous, .. }: &Distribution| {
        let names: Vec<&str> = arguments.iter().map(|argument| argument.0).collect();
        let limited = arguments.iter().filter(|argument| argument.1 != Domain::Real);
        let limits: Vec<String> = limited.map(|(name, domain)| format!("`{name}` is {}.", domain.describe())).collect();
        let is_bounded = continuous.as_ref().is_some_and(|own| own.bounded_by_arguments);
        let values = if is_bounded { "between `lo` and `hi`" } else { observed.describe() };
        let tails = if log_tails.is_some() { "yes" } else { "no" };
        format!("`{name}({})` | {about} | {values} | {} | {tails}", names.join(", "), limits.join(" "))
    };
    let rows = DISTRIBUTIONS.iter().filter(|own| own.continuous.is_some() == is_continuous).map(row);
    table(title, &["Distribution", "Meaning", "A value is", "Arguments", "Tails"], rows)
}

fn page() -> String {
    let compounds = COMPOUNDS.iter().map(|own| format!("`{}({})` | {}", own.name, own.arguments.join(", "), own.about));
    [
        INTRODUCTION,
        "\n## Functions\n",
        &functions("Of each element", |form| matches!(form, Form::Each(_) | Form::Pair(_))),
        &functions("Of a whole array", |form| matches!(form, Form::Whole(_) | Form::WholeOrPair(..))),
        &functions("Of vectors and matrices", |form| matches!(form, Form::Arrays(..))),
        &functions("Of formulas, functions and distributions", |form| matches!(form, Form::Special(_))),
        "\n## Distributions\n\nArguments go in this order, or by these names. Every density keeps its constant. One with tails can be truncated
with `in`, censored, and given to `logcdf` and `logccdf`.\n",
        &distributions("Continuous", true),
        &distributions("Discrete, for observations", false),
        &table("Of vectors and matrices, and made from others", &["Distribution", "Meaning"], compounds),
    ]
    .concat()
}

#[test]
fn the_reference_page_is_that_of_the_tables() {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(written == page(), "docs/reference.md is out of date; run this test with UPDATE_REFERENCE=1");
}
