//! A summary for spreadsheets, Markdown and LaTeX. These have every parameter.

use super::cells::{csv_heading, csv_line, csv_text};
use super::{evidences, rows, verdict};
use crate::Summary;
use crate::analysis::Estimate;
use crate::summary::Marginal;

/// The commands that a TeX label may hold, if it is to be typeset. LaTeX has them all without a package.
const SYMBOLS: &str = "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi \
    varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi \
    Psi Omega ell hbar infty odot oplus star ast prime dagger circ cdot times pm sim perp parallel partial nabla langle \
    rangle ln log exp sin cos tan min max sqrt frac hat bar tilde dot ddot vec overline widehat widetilde rm mathrm mathbf \
    mathcal mathit mathsf textrm";

/// A row for each parameter, with every digit. A figure that is not defined is empty.
pub fn csv(summary: &Summary) -> String {
    let row = |(name, marginal): (&String, &Marginal)| {
        let Marginal { mean, sd, q05, q50, q95, mcse, ess, ess_tail, rhat, .. } = *marginal;
        let figures = [mean, sd, q05, q50, q95, mcse, ess, ess_tail, rhat];
        let texts = [name, marginal.label.as_deref().unwrap_or_default()].map(|text| csv_text(text).into_owned());
        csv_line(texts.into_iter().chain(figures.map(|figure| figure.map_or(String::new(), |x| format!("{x:?}")))))
    };
    let heading = ["name", "label", "mean", "sd", "q05", "q50", "q95", "mcse", "ess", "ess_tail", "rhat"];
    csv_heading(heading) + &summary.parameters.iter().map(row).collect::<String>()
}

fn as_markdown(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() => " ".into(),
        _ if "\\`*_[]<>|&$~#@:".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// The evidence, a table, the verdict and the warnings.
pub fn markdown(summary: &Summary) -> String {
    let mut text: String = evidences(summary).map(|(own, source)| format!("ln Z = {own} ({source})\n\n")).collect();
    for (index, mut row) in rows(summary).into_iter().enumerate() {
        row[0] = as_markdown(&row[0]);
        text += &format!("| {} |\n", row.join(" | "));
        if index == 0 {
            text += &format!("|:--|{}\n", "--:|".repeat(row.len() - 1));
        }
    }
    text += &format!("\n{}\n", verdict(summary.trusted, &summary.warnings));
    summary.warnings.iter().fold(text, |text, warning| text + &format!("\n- Warning: {}\n", as_markdown(warning)))
}

fn as_latex(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => r"\textbackslash{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '<' | '>' | '|' => format!("${c}$"),
        _ if c.is_control() => " ".into(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// Whether a label is only mathematics, which can neither end its cell nor run a command.
fn is_plain_tex(label: &str) -> bool {
    let mut depth = 0;
    let mut is_plain = |text: &str| {
        text.chars().all(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth >= 0 && !"$%&#".contains(c) && !c.is_control()
        })
    };
    let mut pieces = label.split('\\');
    let is_known = is_plain(pieces.next().unwrap_or_default())
        && pieces.all(|piece| match piece.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(piece.len()) {
            0 => piece.strip_prefix([',', ';', '!', ' ', '_', '%', '$', '{', '}']).is_some_and(&mut is_plain),
            end => SYMBOLS.split_whitespace().any(|symbol| symbol == &piece[..end]) && is_plain(&piece[end..]),
        });
    // TeX reads `^^5c` as a backslash.
    is_known && depth == 0 && !label.contains("^^") && label.is_ascii()
}

/// A cell of rounded numbers, with any powers of ten written out.
fn as_mathematics(cell: &str) -> String {
    let piece = |piece: &str| {
        let end = piece.trim_end_matches([',', ']']).len();
        match piece[..end].split_once('e') {
            Some((digits, power)) => format!("{digits} \\times 10^{{{power}}}{}", &piece[end..]),
            None => piece.into(),
        }
    };
    format!("${}$", cell.split(' ').map(piece).collect::<Vec<_>>().join(" "))
}

/// A `tabular` that needs no package. A parameter shows as its TeX label, if that is plain mathematics.
pub fn latex(summary: &Summary) -> String {
    let rows = rows(summary);
    let width = rows[0].len();
    let line = |cells: Vec<String>| cells.join(" & ") + " \\\\\n";
    let mut text = format!("\\begin{{tabular}}{{l{}}}\n\\hline\n", "r".repeat(width - 1));
    text += &(line(rows[0].iter().map(|heading| as_latex(heading)).collect()) + "\\hline\n");
    for (row, marginal) in rows[1..].iter().zip(summary.parameters.values()) {
        let label = marginal.label.as_ref().filter(|label| is_plain_tex(label));
        let name = label.map_or_else(|| as_latex(&row[0]), |label| format!("${label}$"));
        text += &line([name].into_iter().chain(row[1..].iter().map(|cell| as_mathematics(cell))).collect());
    }
    let evidence =
        |(own, source): (Estimate, String)| format!("$\\ln Z = {}$ ({source})", own.to_string().replace('±', r"\pm"));
    let distrust = (!summary.trusted).then(|| "Not trusted: a check failed.".into());
    text += "\\hline\n";
    for footnote in evidences(summary).map(evidence).chain(distrust) {
        text += &line(vec![format!("\\multicolumn{{{width}}}{{l}}{{{footnote}}}")]);
    }
    text + "\\end{tabular}\n"
}
