//! Every command and option, with its help.

use crate::{AcceptanceMean, Centring, Criterion, Init, Interval, Jitter, Metric, Move, Precision, Sampler};
use clap::{Args, Parser, ValueEnum};
use std::path::PathBuf;
use std::time::Duration;

/// Bayesian sampling with thousands of chains or live points at once, on any GPU or CPU.
#[derive(Parser)]
#[command(name = "manychain", version, max_term_width = 110, after_help = "Try: manychain nested line")]
pub enum Command {
    /// Find the evidence and the posterior by nested sampling
    #[command(allow_negative_numbers = true, after_help = "Example: manychain nested line --live 4096 --out runs/line")]
    Nested(NestedArguments),
    /// Draw from the posterior with many chains
    #[command(allow_negative_numbers = true, after_help = "Example: manychain sample eight_schools --out runs/schools")]
    Sample(Box<SampleArguments>),
    /// Take up a run that was stopped, or take a nested run deeper
    #[command(allow_negative_numbers = true, after_help = "Example: manychain resume runs/line")]
    Resume(ResumeArguments),
    /// Fit a normalising flow to a saved run; draw from it, or take its density
    #[command(allow_negative_numbers = true, after_help = "Example: manychain flow runs/line --draw 1000 > draws.csv")]
    Flow(FlowArguments),
    /// Load a model and its data, and try it at draws from its prior
    #[command(after_help = "Example: manychain check fit.model --data points.csv")]
    Check {
        #[command(flatten)]
        common: Common,
    },
    /// Show the results of a saved run, finished or not
    #[command(after_help = "Example: manychain summary runs/line --format latex > table.tex")]
    Summary {
        /// The folder that --out named
        run: PathBuf,
        /// The form of the results
        #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
        format: Format,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Make one run, with smaller errors, of runs from different seeds; say whether they agree
    #[command(after_help = "Example: manychain merge runs/a runs/b --out runs/both")]
    Merge(MergeArguments),
    /// Compare models: log Bayes factors, probabilities, and leave-one-out cross-validation
    #[command(after_help = "Example: manychain compare runs/line runs/parabola")]
    Compare {
        /// Folders that --out named, of models of the same data
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write a saved run's draws as plain CSV, or as netCDF for ArviZ
    #[command(after_help = "Example: manychain export runs/line > draws.csv")]
    Export(ExportArguments),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example: source <(manychain completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a saved run's verdict, summary and plots to RUN/report.html, which works offline
    #[command(after_help = "Example: manychain report runs/line --show m,c")]
    Report {
        /// The folder that --out named
        run: PathBuf,
        /// The parameters or elements to open with, such as m,b[0]; may be repeated [default: up to six]
        #[arg(long, value_name = "NAMES", value_parser = names)]
        show: Vec<Names>,
    },
    /// Time the GPU against the CPU on this machine, across numbers of chains and of live points
    #[command(after_help = "Example: manychain bench fit.model --plot bench.html")]
    Bench(BenchArguments),
    /// List the devices
    #[command(after_help = "Example: manychain devices")]
    Devices {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// List the built-in models, or print one
    #[command(after_help = "Example: manychain models line > line.model")]
    Models {
        /// The model to print
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct NestedArguments {
    /// Live points. The error of ln Z falls as the root of their number [default: 2048 to 8192, by the model's cost]
    #[arg(long, value_name = "N")]
    pub live: Option<usize>,
    /// Points to delete and replace at a time [default: half]
    #[arg(long, value_name = "K")]
    pub delete: Option<usize>,
    /// Fix the slice steps per replacement [default: from max(5, 3d), growing when the checks ask]
    #[arg(long, value_name = "S")]
    pub steps: Option<usize>,
    /// Stop when the live points hold less than this share of the evidence [default: 0.0498, which is e^-3]
    #[arg(long, value_name = "SHARE")]
    pub stop: Option<f64>,
    /// Go on at least until ln X = -DEPTH, to reach a spike that the stopping rule cannot see
    #[arg(long)]
    pub depth: Option<f64>,
    /// Also find ln Z by importance sampling: a far smaller error, and a check
    #[arg(long)]
    pub refine: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub saving: Saving,
}

#[derive(Args)]
pub struct SampleArguments {
    /// How chains move
    #[arg(long, value_enum, default_value_t, value_name = "NAME")]
    pub sampler: Sampler,
    /// Chains, walkers, ladders or Pathfinder's paths [default: by the sampler, the device and the model's cost]
    #[arg(long, value_name = "N")]
    pub chains: Option<usize>,
    /// Discarded draws per chain [default: 250; 500 for tempering; 100 to 700 for gradients, fewer with more chains]
    #[arg(long, value_name = "N")]
    pub warmup: Option<usize>,
    /// Draws per chain. Without this and --warmup, a run goes on until it converges or its budget is spent
    #[arg(long, value_name = "N")]
    pub draws: Option<usize>,
    /// Where chains start [default: prior, or paths if the prior is vague]
    #[arg(long, value_enum)]
    pub init: Option<Init>,
    /// Whether hierarchical parameters are non-centred where that helps [default: auto]
    #[arg(long, value_enum)]
    pub centring: Option<Centring>,
    /// Also find ln Z, by importance sampling from a fit to the draws
    #[arg(long)]
    pub refine: bool,
    #[command(flatten)]
    pub saving: Saving,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub slices: SliceArguments,
    #[command(flatten)]
    pub gradients: GradientArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Samplers without gradients")]
pub struct SliceArguments {
    /// Steps per draw [default: one per dimension; five for stretch and metropolis]
    #[arg(long, value_name = "S")]
    pub steps: Option<usize>,
    /// How a step finds its bracket [default: stepping-out]
    #[arg(long, value_enum)]
    pub interval: Option<Interval>,
    /// The first bracket's width [default: 4 standard deviations, or 1 without preconditioning]
    #[arg(long)]
    pub width: Option<f64>,
    /// How often one step may grow its bracket [default: 64 steps out, or 10 doublings]
    #[arg(long, value_name = "N")]
    pub max_expansions: Option<u32>,
    /// Where the scales come from [default: warmup]
    #[arg(long, value_enum)]
    pub precondition: Option<Scales>,
    /// Take the scales from the parameters' covariance: a .npy file, or JSON with the key "covariance"
    #[arg(long, value_name = "FILE", conflicts_with = "precondition")]
    pub covariance: Option<PathBuf>,
    /// block: parameters or elements that move together, such as m,c; may be repeated [default: one block per parameter]
    #[arg(long, value_name = "NAMES", value_parser = names)]
    pub block: Vec<Names>,
    /// ensemble: differential, gaussian, kde or global; stretch: stretch or differential. Mix them as differential=0.8,global=0.2
    #[arg(long, value_name = "MOVE[=SHARE]", value_delimiter = ',', value_parser = weighted_move)]
    pub moves: Vec<(Move, f64)>,
    /// tempering: fix the rungs of each ladder [default: as many as the warm-up finds are needed]
    #[arg(long, value_name = "N")]
    pub rungs: Option<usize>,
}

#[derive(Args)]
pub struct Saving {
    /// Save the run in this new or empty folder, with checkpoints as it goes
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub extras: ExtraArguments,
    /// The time between checkpoints [default: 0.5, or 40 times what one takes]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "out")]
    pub checkpoint_every: Option<Duration>,
}

#[derive(Args, Clone, Copy)]
pub struct ExtraArguments {
    /// Also save each observed point's log likelihood at each draw, for ArviZ
    #[arg(long, requires = "out")]
    pub pointwise: bool,
    /// Also save predictive draws of the observed data, for ArviZ
    #[arg(long, requires = "out")]
    pub predictive: bool,
}

impl From<ExtraArguments> for crate::Extras {
    fn from(ExtraArguments { pointwise, predictive }: ExtraArguments) -> Self {
        Self { pointwise, predictive }
    }
}

#[derive(Args)]
pub struct ResumeArguments {
    /// The folder that --out named
    pub run: PathBuf,
    /// Take a nested run on at least until ln X = -DEPTH, also if it had finished
    #[arg(long)]
    pub depth: Option<f64>,
    /// auto, cpu, gpu, or a number from `manychain devices` [default: the one that the run was on]
    #[arg(long)]
    pub device: Option<String>,
    /// CPU threads [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The time between checkpoints [default: 0.5, or 40 times what one takes]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub checkpoint_every: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct MergeArguments {
    /// Folders that --out named, of one model
    #[arg(required = true, num_args = 2.., value_name = "RUN")]
    pub runs: Vec<PathBuf>,
    /// Save the merged run in this new or empty folder
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub extras: ExtraArguments,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ExportArguments {
    /// The folder that --out named
    pub run: PathBuf,
    /// Write this new file: netCDF if its name ends in .nc, and otherwise CSV [default: CSV to standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// CSV: this many equally weighted draws [default: all of chains, or as many as a nested run's weights are worth]
    #[arg(long, value_name = "N")]
    pub draws: Option<usize>,
    /// CSV: every point of a nested run, with a column of weights
    #[arg(long, conflicts_with = "draws")]
    pub weighted: bool,
    #[command(flatten)]
    pub extras: ExtraArguments,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    /// For a terminal, with long vectors folded
    #[default]
    Text,
    /// The same as --json
    Json,
    /// A row for each parameter, with every digit
    Csv,
    /// The evidence, a table and the verdict
    Markdown,
    /// A tabular that needs no package
    Latex,
}

#[derive(Args)]
#[command(mut_arg("model", |model| model.required(false).default_value("eight_schools")))]
#[command(mut_arg("device", |device| device.help("The GPU to time: auto, gpu, a number from `manychain devices`, or cpu for none")))]
pub struct BenchArguments {
    /// Numbers of chains, such as 64,1024. Given alone, no nested runs are timed [default: 16 to 65536]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub chains: Vec<usize>,
    /// Numbers of live points. Given alone, no chains are timed [default: 256 to 262144]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub live: Vec<usize>,
    /// How chains move
    #[arg(long, value_enum, default_value_t, value_name = "NAME")]
    pub sampler: Sampler,
    /// Draws per chain, after as many of warm-up [default: 200]
    #[arg(long, value_name = "N")]
    pub draws: Option<usize>,
    /// Stop a run that has sampled for this long, and estimate its time [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub limit: Option<Duration>,
    /// Also write the times, with plots, to this HTML file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct FlowArguments {
    /// The folder that --out named. Its flow.json is loaded, or else trained and saved
    pub run: PathBuf,
    /// Print this many of the flow's draws as CSV, with their log densities
    #[arg(long, value_name = "N")]
    pub draw: Option<usize>,
    /// Print the log density at each row of a table that has a column for each parameter element
    #[arg(long, value_name = "FILE", conflicts_with = "draw")]
    pub density: Option<PathBuf>,
    /// Make the training and the draws repeatable [default: chosen at random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// CPU threads [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub training: TrainingArguments,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Training")]
pub struct TrainingArguments {
    /// Train again, and replace the saved flow
    #[arg(long)]
    pub retrain: bool,
    /// Affine couplings [default: 4]
    #[arg(long, value_name = "N")]
    pub couplings: Option<usize>,
    /// Units in each of a coupling's two hidden layers [default: 64]
    #[arg(long, value_name = "N")]
    pub hidden: Option<usize>,
    /// Steps of Adam [default: 3000]
    #[arg(long, value_name = "N")]
    pub steps: Option<usize>,
    /// Draws in each step [default: 256]
    #[arg(long, value_name = "N")]
    pub batch: Option<usize>,
    /// Adam's rate [default: 0.001]
    #[arg(long)]
    pub rate: Option<f64>,
}

#[derive(Args)]
#[command(next_help_heading = "Gradient samplers")]
pub struct GradientArguments {
    /// The form of the metric [default: low-rank]
    #[arg(long, value_enum)]
    pub metric: Option<Metric>,
    /// Higher gives smaller steps and fewer divergences [default: 0.8 for nuts; 0.651 for hmc and chees; 0.7 or 0.9 for laps; 0.234 for metropolis]
    #[arg(long, value_name = "RATE")]
    pub target_acceptance: Option<f64>,
    /// How the chains' acceptance rates are pooled [default: harmonic for hmc and chees]
    #[arg(long, value_enum, value_name = "MEAN")]
    pub acceptance_mean: Option<AcceptanceMean>,
    /// Fix the step size, in whitened coordinates
    #[arg(long, value_name = "SIZE")]
    pub step_size: Option<f64>,
    /// nuts: the most doublings of a trajectory [default: 10]
    #[arg(long, value_name = "N")]
    pub max_depth: Option<u32>,
    /// hmc, laps: the steps in the longest trajectory [default: enough to cross the posterior]
    #[arg(long, value_name = "N")]
    pub leapfrogs: Option<usize>,
    /// hmc, chees, laps: how each trajectory's share of the longest is chosen [default: halton]
    #[arg(long, value_enum)]
    pub jitter: Option<Jitter>,
    /// chees: what trajectories are lengthened for [default: chees]
    #[arg(long, value_enum)]
    pub criterion: Option<Criterion>,
    /// chees: draw lengths from those at which the criterion stopped rising in the warm-up
    #[arg(long)]
    pub empirical: bool,
    /// chees: the rate at which the logarithm of the length is learnt [default: 0.025]
    #[arg(long, value_name = "RATE")]
    pub adam_rate: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Scales {
    /// Every direction has length 1
    None,
    /// The covariance of all the chains during the warm-up
    Warmup,
    /// The covariance of Pathfinder's draws, at which the chains then start
    Pathfinder,
}

#[derive(Args)]
pub struct Common {
    /// A model file, or the name of a built-in model
    pub model: PathBuf,
    /// A table, JSON or .npy file for the `data` statements without `from`; may be repeated
    #[arg(long, value_name = "FILE")]
    pub data: Vec<PathBuf>,
    /// Override a `const`; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, Vec<f64>)>,
    /// Replace a parameter's prior with a value, or a vector such as [1, 2]; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub fix: Vec<(String, Vec<f64>)>,
    /// Make the run repeatable on one device [default: chosen at random, and recorded]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// auto, cpu, gpu, or a number from `manychain devices`
    #[arg(long, default_value = "auto")]
    pub device: String,
    /// The floating-point type
    #[arg(long, value_enum, default_value_t)]
    pub precision: Precision,
    /// CPU threads [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone)]
pub struct Names(pub Vec<String>);

/// Commas part the names, but not inside an element's brackets.
fn names(text: &str) -> Result<Names, String> {
    let mut depth = 0;
    let is_between = |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    };
    let names: Vec<String> = text.split(is_between).map(|name| name.trim().to_owned()).collect();
    if names.contains(&String::new()) {
        Err("write names with commas between them, such as m,c".into())
    } else {
        Ok(Names(names))
    }
}

fn weighted_move(text: &str) -> Result<(Move, f64), String> {
    let (name, share) = text.split_once('=').unwrap_or((text, "1"));
    let kind = Move::from_str(name.trim(), true)
        .map_err(|_| "the moves are differential, gaussian, kde, global and stretch")?;
    Ok((kind, share.trim().parse().map_err(|_| "a share is a number, as in global=0.2")?))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be a number of seconds, from 0 up".into())
}

fn assignment(text: &str) -> Result<(String, Vec<f64>), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    // Without brackets, "0,5" could be one number or two.
    let items = value
        .trim()
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .map_or(vec![value], |inside| inside.split(',').collect());
    let values = items.iter().map(|item| item.trim().parse()).collect::<Result<_, _>>();
    Ok((
        name.trim().to_owned(),
        values.map_err(|_| "the value must be a number such as 0.5, or a vector such as [1, 2]")?,
    ))
}

/// Applies each option that was given to a builder's method of the same name.
macro_rules! apply {
    ($builder:ident: $($arguments:ident . $option:ident),*) => {$(
        if let Some(value) = $arguments.$option {
            $builder = $builder.$option(value);
        }
    )*};
}
pub(crate) use apply;
