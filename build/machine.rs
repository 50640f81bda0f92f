//! Writes a machine's Rust module: its settings, its state and its `Machine` implementation.
//!
//! One Rust value holds a WGSL value of every SIMD lane, and a mask stands for the lanes that a
//! branch leaves running. Only a subset of WGSL is taken; anything else is an error.

use crate::body::Functions;
use naga::{AddressSpace, ArraySize, Handle, Module, ScalarKind, Type, TypeInner, valid};

pub type Result<T = String> = std::result::Result<T, String>;

/// In a type, `LENGTH` stands for `N`, which is known only at run time.
const LENGTH: u32 = 2;
const PRELUDE: &str = "alias Real = f32; override N: u32; alias Vector = array<Real, LENGTH>;
fn is_finite(x: Real) -> bool { return abs(x) < 1e38; }";
const ALONE: &str = include_str!("../shaders/machine/alone.wgsl");

/// The type of a WGSL value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Real,
    Word,
    Truth,
    /// This many Vectors in a row.
    Vectors(u32),
}

impl Kind {
    pub fn of(inner: &TypeInner) -> Result<Self> {
        match inner {
            TypeInner::Scalar(scalar) if scalar.kind == ScalarKind::Float => Ok(Self::Real),
            TypeInner::Scalar(scalar) if scalar.kind == ScalarKind::Uint => Ok(Self::Word),
            TypeInner::Scalar(scalar) if scalar.kind == ScalarKind::Bool => Ok(Self::Truth),
            TypeInner::Array { size: ArraySize::Constant(size), .. } => Ok(Self::Vectors(size.get() / LENGTH)),
            other => Err(format!("the type {other:?}; use Real, u32, bool or Vector")),
        }
    }

    pub fn of_type(module: &Module, ty: Handle<Type>) -> Result<Self> {
        Self::of(&module.types[ty].inner)
    }

    /// The Rust type of one value for all lanes (`uniform`), or of one for each.
    pub fn rust(self, uniform: bool) -> &'static str {
        match (self, uniform) {
            (Self::Real, true) => "R",
            (Self::Word, true) => "u32",
            (Self::Truth, true) => "bool",
            (Self::Real, false) => "Reals<R, S>",
            (Self::Word, false) => "Words<R, S>",
            (Self::Truth, false) => "Mask<R, S>",
            (Self::Vectors(_), _) => "Vec<Reals<R, S>>",
        }
    }

    /// Copies a uniform value to every lane.
    pub fn spread(self, code: &str) -> String {
        match self {
            Self::Real => format!("lanes.real({code})"),
            Self::Word => format!("lanes.word({code})"),
            Self::Truth => format!("lanes.truth({code})"),
            Self::Vectors(count) => format!("vec![lanes.real({code}); {count} * dimension]"),
        }
    }
}

/// The settings, and the rest.
pub fn translate(machine: &str) -> Result<[String; 2]> {
    let source = format!("const LENGTH = {LENGTH}u; {PRELUDE}\n{ALONE}{machine}");
    let module = naga::front::wgsl::parse_str(&source).map_err(|error| error.emit_to_string(&source))?;
    let info = valid::Validator::new(valid::ValidationFlags::all(), valid::Capabilities::empty())
        .validate(&module)
        .map_err(|error| error.emit_to_string(&source))?;

    let mut functions = Functions::new(&module, &info);
    let restart = functions.entry("restart")?;
    let advance = functions.entry("advance")?;
    let functions = functions.code;
    let settings = settings(&module)?;

    let mut variables = Vec::new();
    for (_, global) in module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::Private) {
        if global.init.is_some() {
            return Err("a private variable with an initial value; set it in restart()".into());
        }
        variables.push((global.name.as_deref().unwrap_or_default(), Kind::of_type(&module, global.ty)?));
    }
    let fields = each(&variables, |(name, kind)| format!("r#{name}: {},\n", kind.rust(false)));
    let zeros = each(&variables, |(name, kind)| format!("r#{name}: {},\n", kind.spread("Default::default()")));
    let listed = each(&variables, |(name, kind)| format!("({name:?}, Variable::{kind:?}),  "));
    let counts: Vec<&str> = variables.iter().filter_map(|(name, _)| name.strip_prefix("count_")).collect();
    let count_names = each(&counts, |name| format!("{name:?}, "));
    let count_values = each(&counts, |name| format!("state.r#count_{name}, "));
    let count_fields = each(&counts, |name| format!("pub {name}: u64, "));
    let count_reads = each(&counts, |name| format!("{name}: totals.next().unwrap_or(0), "));

    let stats: Vec<&str> = variables.iter().filter_map(|(name, _)| name.strip_prefix("stat_")).collect();
    let stat_names = each(&stats, |name| format!("{name:?}, "));
    let stat_values = each(&stats, |name| format!("state.r#stat_{name}, "));
    let uses_gradient = variables.iter().any(|(name, _)| *name == "gradient");
    let gradient = if uses_gradient { "&mut state.gradient" } else { "&mut []" };

    Ok([settings, format!("#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {{ {count_fields} }}

pub struct State<R: Real, S: Simd> {{\n{fields}}}

pub struct Generated;

impl Machine for Generated {{
const SOURCE: &'static str = {machine:?};
const VARIABLES: &'static [(&'static str, Variable)] = &[{listed}];
const COUNTS: &'static [&'static str] = &[{count_names}];
const STATS: &'static [&'static str] = &[{stat_names}];
const USES_GRADIENT: bool = {uses_gradient};
type Settings = Settings;
type Counts = Counts;
type State<R: Real, S: Simd> = State<R, S>;

fn settings_words(settings: &Settings) -> Vec<u32> {{ settings.words() }}

fn name_counts(totals: &[u64]) -> Counts {{ let mut totals = totals.iter().copied(); Counts {{ {count_reads} }} }}

#[inline(always)]
fn new_state<R: Real, S: Simd>(lanes: Lanes<R, S>, dimension: usize) -> State<R, S> {{ State {{\n{zeros}}} }}

#[inline(always)]
fn chain<R: Real, S: Simd>(state: &mut State<R, S>) -> Chain<'_, R, S> {{
Chain {{ chain: &mut state.chain, draws: &mut state.draws, position: &mut state.position, candidate: &state.candidate,
gradient: {gradient} }}
}}

#[inline(always)]
fn reported<R: Real, S: Simd>(state: &State<R, S>) -> impl AsRef<[Reals<R, S>]> {{ [state.log_likelihood, {stat_values}] }}

#[inline(always)]
fn counts<R: Real, S: Simd>(state: &State<R, S>) -> Vec<Words<R, S>> {{ vec![{count_values}] }}

#[inline(always)]
fn restart<R: Real, S: Simd>(state: &mut State<R, S>, env: Env<R, S, Settings>, mask: Mask<R, S>) {{
state.{restart}(env, mask)
}}

#[inline(always)]
fn advance<R: Real, S: Simd>(state: &mut State<R, S>, env: Env<R, S, Settings>, mask: Mask<R, S>,
prior: Reals<R, S>, likelihood: Reals<R, S>) {{
state.{advance}(env, mask, prior, likelihood)
}}
}}

impl<R: Real, S: Simd> State<R, S> {{\n{functions}}}\n"
)])
}

/// The Rust twin of the WGSL struct `Settings`, so that the two cannot drift.
fn settings(module: &Module) -> Result {
    let found = module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some("Settings"));
    let Some(TypeInner::Struct { members, .. }) = found.map(|(_, ty)| &ty.inner) else {
        return Err("no struct Settings".into());
    };
    let (mut fields, mut words) = (String::new(), String::new());
    for member in members {
        let name = member.name.as_deref().unwrap_or_default();
        let real = Kind::of_type(module, member.ty)? == Kind::Real;
        fields += &format!("pub {name}: {}, ", if real { "f64" } else { "u32" });
        words += &if real { format!("(self.{name} as f32).to_bits(), ") } else { format!("self.{name}, ") };
    }
    Ok(format!(
        "#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]\npub struct Settings {{ {fields} }}
impl Settings {{ pub fn words(&self) -> Vec<u32> {{ vec![{words}] }} }}"
    ))
}

fn each<T>(items: &[T], write: impl Fn(&T) -> String) -> String {
    items.iter().map(write).collect()
}
