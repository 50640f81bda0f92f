//! Whether two models are one, as merging and comparing runs must know.

use super::Model;
use super::data::Column;

fn is_same(a: &Column, b: &Column) -> bool {
    fn numbers(column: &Column) -> Option<&[f64]> {
        match column {
            Column::Numbers { values, .. } => Some(values),
            Column::Text(text) => text.numbers.as_deref().ok(),
        }
    }
    match (a, b) {
        (Column::Text(a), Column::Text(b)) => a.cells == b.cells && a.order == b.order,
        (Column::Numbers { shape: a, .. }, Column::Numbers { shape: b, .. }) if a != b => false,
        _ => numbers(a).zip(numbers(b)).is_some_and(|(a, b)| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || a.is_nan() && b.is_nan())
        }),
    }
}

impl Model {
    /// What tells the two apart, if anything. Blank lines and lines of comment do not, nor do the solvers' steps.
    /// Likelihoods that are functions cannot be compared.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let [lines, other_lines] = [self, other].map(|model| {
            let lines = model.source().lines().map(str::trim);
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).chain([""]).collect::<Vec<_>>()
        });
        if let Some((own, theirs)) = lines.iter().zip(&other_lines).find(|(own, theirs)| own != theirs) {
            let quote = |line: &str| if line.is_empty() { "nothing".into() } else { format!("`{line}`") };
            return Some(format!("one has {} where the other has {}", quote(own), quote(theirs)));
        }
        let (own, theirs) = (&self.recipe.inputs, &other.recipe.inputs);
        for (option, own, theirs) in [("set", &own.constants, &theirs.constants), ("fix", &own.fixed, &theirs.fixed)] {
            if let Some(name) = own.keys().chain(theirs.keys()).find(|&name| own.get(name) != theirs.get(name)) {
                return Some(format!("they differ in `--{option} {name}`"));
            }
        }
        if self.has_function() != other.has_function() {
            return Some("only one has a likelihood function".into());
        }
        let data = self.differing_data(other).map(|name| format!("their data `{name}` differ"));
        data.or((self.column_names() != other.column_names()).then(|| "their parameters' labels differ".into()))
    }

    /// The first name under which both have data, and not the same.
    pub(crate) fn differing_data(&self, other: &Self) -> Option<&str> {
        let differs = |name: &String, own| other.recipe.data.get(name).is_some_and(|theirs| !is_same(own, theirs));
        self.recipe.data.iter().filter(|(name, own)| differs(name, own)).map(|(name, _)| name.as_str()).min()
    }

    /// Whether some of the likelihood is not from observed `~` statements.
    pub(crate) fn has_unobserved_terms(&self) -> bool {
        self.has_function() || self.likelihood.terms.len() > self.observed.len()
    }

    /// Whether some of the likelihood is a function from outside the text.
    pub(crate) fn has_function(&self) -> bool {
        self.black_box().is_some()
    }
}
