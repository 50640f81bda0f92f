//! The built-in models, which are ordinary model files.

/// A model that ships with manychain.
#[derive(Clone, Copy, Debug)]
pub struct BuiltIn {
    /// The name that stands for it in place of a path.
    pub name: &'static str,
    /// Its text.
    pub source: &'static str,
}

impl BuiltIn {
    /// The comment on its first line.
    pub fn description(&self) -> &'static str {
        self.source.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

macro_rules! models {
    ($($name:literal),*) => {
        &[$(BuiltIn { name: $name, source: include_str!(concat!("../../models/", $name, ".model")) }),*]
    };
}

/// Every built-in model.
pub const BUILT_IN_MODELS: &[BuiltIn] = models![
    "line",
    "line_informed",
    "funnel",
    "ridge",
    "gaussian",
    "banana",
    "eight_schools",
    "eggbox",
    "shells",
    "loggamma",
    "rosenbrock",
    "correlated_gaussian",
    "two_modes",
    "spike_slab",
    "wedding_cake",
    "excluded"
];
