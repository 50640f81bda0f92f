//! Carries out each command.

use crate::arguments::{Command, Common, DeviceChoice, NestedArguments, SampleArguments, Scales, apply};
use crate::progress::Bar;
use crate::report::{self, tell};
use manychain::{
    BUILT_IN_MODELS, Device, DeviceKind, Error, Mcmc, Model, ModelBuilder, Nested, Precision, Precondition, PriorCheck,
    Result, RunFolder, Summary,
};
use std::time::Instant;

/// What to print, and any failure that came after there was something to print.
type Output = (String, Option<Error>);

pub fn run(command: Command) -> Result<Output> {
    let started = Instant::now();
    let text = match command {
        Command::Nested(arguments) => return with_threads(arguments.common.threads, || nested(&arguments, started)),
        Command::Sample(arguments) => return with_threads(arguments.common.threads, || sample(&arguments, started)),
        Command::Flow(arguments) => with_threads(arguments.threads, || crate::flow::run(&arguments))?,
        Command::Check { common } => with_threads(common.threads, || check(&common))?,
        Command::Summary { run, json } => present(&RunFolder::read_summary(run)?, json),
        Command::Devices { json: true } => format!("{:#}\n", serde_json::json!({ "devices": Device::list() })),
        Command::Devices { json: false } => report::devices(&Device::list()),
        Command::Models { name: None } => report::models(),
        Command::Models { name: Some(name) } => match BUILT_IN_MODELS.iter().find(|model| model.name == name) {
            Some(model) => model.source.to_owned(),
            None => {
                return Err(Error::Input(format!(
                    "there is no built-in model `{name}`; they are:\n{}",
                    report::models().trim_end()
                )));
            }
        },
    };
    Ok((text, None))
}

fn with_threads<T: Send>(threads: Option<u16>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0).into()).stack_size(16 << 20).build();
    pool.map_err(|cause| Error::Input(format!("cannot start that many threads: {cause}")))?.install(work)
}

fn load(common: &Common) -> Result<Model> {
    let builder = common.data.iter().fold(ModelBuilder::open(&common.model)?, ModelBuilder::data_file);
    let builder = common.set.iter().fold(builder, |builder, (name, values)| builder.set(name, values));
    common.fix.iter().fold(builder, |builder, (name, values)| builder.fix(name, values)).build()
}

fn open(common: &Common) -> Result<Device> {
    let device = match common.device {
        DeviceChoice::Auto if common.precision != Precision::F64 => Device::auto()?,
        DeviceChoice::Auto | DeviceChoice::Cpu => Device::cpu(),
        DeviceChoice::Gpu => Device::gpu()?,
        DeviceChoice::Index(index) => Device::gpu_at(index)?,
    };
    device.precision(common.precision)
}

/// Opens the device while the model loads.
fn prepare(common: &Common) -> Result<(Model, Device)> {
    let (model, device) = rayon::join(|| load(common), || open(common));
    let (model, device) = (model?, device?);
    let info = device.info();
    if info.software {
        tell("note", format!("{} is a software driver, which is far slower than `--device cpu`", info.name));
    } else if common.device == DeviceChoice::Auto && common.precision != Precision::F64 && info.kind == DeviceKind::Cpu
    {
        tell("note", "no GPU was found, so this runs on the CPU");
    }
    Ok((model, device))
}

fn nested(arguments: &NestedArguments, started: Instant) -> Result<Output> {
    let common = &arguments.common;
    let (model, device) = prepare(common)?;
    let folder = arguments.out.as_ref().map(|path| RunFolder::create(path, &model)).transpose()?;
    let mut settings = Nested::new(&model).refine(arguments.refine);
    apply!(settings: arguments.live, arguments.delete, arguments.steps, arguments.stop, arguments.depth, common.seed);

    let before = started.elapsed().as_secs_f64();
    let (mut state, mut bar) = (settings.start(&device)?, Bar::new());
    while state.step()? {
        bar.update(|| state.progress());
    }
    drop(bar);
    let run = state.finish()?;
    Ok(conclude(run.summary(), folder.map(|folder| folder.save_nested(&run, before)), before, common.json))
}

fn sample(arguments: &SampleArguments, started: Instant) -> Result<Output> {
    let common = &arguments.common;
    let (model, device) = prepare(common)?;
    let SampleArguments { slices, gradients, .. } = arguments;
    let mut settings =
        Mcmc::new(&model).sampler(arguments.sampler).empirical(gradients.empirical).refine(arguments.refine);
    if !slices.block.is_empty() {
        settings = settings.blocks(slices.block.iter().map(|names| names.0.clone()).collect());
    }
    if !slices.moves.is_empty() {
        settings = settings.moves(slices.moves.clone());
    }
    settings = match (&slices.covariance, slices.precondition) {
        (Some(path), _) => settings.precondition(Precondition::from_file(path)?),
        (None, Some(Scales::None)) => settings.precondition(Precondition::None),
        (None, Some(Scales::Warmup)) => settings.precondition(Precondition::Warmup),
        (None, Some(Scales::Pathfinder)) => settings.precondition(Precondition::Pathfinder),
        (None, None) => settings,
    };
    apply!(settings: arguments.chains, arguments.warmup, arguments.draws, arguments.init, common.seed);
    apply!(settings: slices.steps, slices.interval, slices.width, slices.max_expansions, slices.rungs);
    apply!(settings: gradients.metric, gradients.target_acceptance, gradients.acceptance_mean, gradients.step_size);
    apply!(settings: gradients.max_depth, gradients.leapfrogs, gradients.jitter, gradients.criterion, gradients.adam_rate);
    let mut folder = arguments.out.as_ref().map(|path| RunFolder::create(path, &model)).transpose()?;

    let before = started.elapsed().as_secs_f64();
    let (mut state, mut bar) = (settings.start(&device)?, Bar::new());
    while state.step()? {
        if let (Some(folder), Some(block)) = (&mut folder, state.latest()) {
            folder.append(block)?;
        }
        bar.update(|| state.progress());
    }
    drop(bar);
    let run = state.finish()?;
    Ok(conclude(run.summary(), folder.map(|folder| folder.save_chains(&run, before)), before, common.json))
}

/// A run whose files could not be written still prints its results.
fn conclude(summary: &Summary, saved: Option<Result<Summary>>, before: f64, json: bool) -> Output {
    match saved.transpose() {
        Ok(Some(saved)) => (present(&saved, json), None),
        unsaved => {
            let mut summary = summary.clone();
            summary.seconds.setup += before;
            summary.seconds.total += before;
            (present(&summary, json), unsaved.err())
        }
    }
}

fn present(summary: &Summary, json: bool) -> String {
    summary.notes.iter().for_each(|note| tell("note", note));
    summary.warnings.iter().for_each(|warning| tell("warning", warning));
    if json { summary.to_json() + "\n" } else { report::summary(summary) }
}

fn check(common: &Common) -> Result<String> {
    let model = load(common)?;
    if common.device != DeviceChoice::Auto {
        open(common)?;
    }
    let check = PriorCheck::new(&model, common.seed.unwrap_or(0))?;
    model.notes().iter().for_each(|note| tell("note", note));
    check.warnings.iter().for_each(|warning| tell("warning", warning));
    if !common.json {
        return Ok(report::check(&model, &check));
    }
    let object = serde_json::json!({
        "model": model.name(), "dimension": model.dimension(), "parameters": model.column_names(), "prior_check": check, "warnings": check.warnings,
    });
    Ok(format!("{object:#}\n"))
}
