//! Carries out each command.

use super::arguments::{Command, Common, NestedArguments, ResumeArguments, SampleArguments, Saving, Scales, apply};
use super::interrupt;
use super::progress::Bar;
use super::saved;
use super::text::{self, present, tell};
use crate::{
    BUILT_IN_MODELS, Device, Error, Mcmc, Model, ModelBuilder, Nested, Precondition, PriorCheck, Result, RunFolder,
    Sampling, Settings,
};
use std::path::Path;
use std::time::{Duration, Instant};

/// What to print, and any failure that came after there was something to print.
type Output = (String, Option<Error>);

pub fn run(command: Command) -> Result<Output> {
    let started = Instant::now();
    let text = match command {
        Command::Nested(arguments) => return with_threads(arguments.common.threads, || nested(&arguments, started)),
        Command::Sample(arguments) => return with_threads(arguments.common.threads, || sample(&arguments, started)),
        Command::Resume(arguments) => return with_threads(arguments.threads, || resume(&arguments, started)),
        Command::Bench(own) => {
            return with_threads(own.common.threads, || super::bench::run(&own, &load(&own.common)?));
        }
        Command::Flow(arguments) => with_threads(arguments.threads, || super::flow::run(&arguments))?,
        Command::Report { run, show } => with_threads(None, || super::report::run(&run, &show))?,
        Command::Check { common } => with_threads(common.threads, || check(&common))?,
        Command::Summary { run, json: true, .. } => present(&RunFolder::read_summary(run)?, true),
        Command::Summary { run, format, .. } => text::present_as(&RunFolder::read_summary(run)?, format),
        Command::Compare { runs, json } => with_threads(None, || saved::compare(&runs, json))?,
        Command::Export(arguments) => with_threads(None, || saved::export(&arguments)).map(|()| String::new())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut <Command as clap::CommandFactory>::command(), "manychain", &mut script);
            String::from_utf8_lossy(&script).into_owned()
        }
        Command::Merge(arguments) => with_threads(None, || saved::merge(&arguments))?,
        Command::Devices { json: true } => format!("{:#}\n", serde_json::json!({ "devices": Device::list() })),
        Command::Devices { json: false } => text::devices(&Device::list()),
        Command::Models { name: None } => text::models(),
        Command::Models { name: Some(name) } => match BUILT_IN_MODELS.iter().find(|model| model.name == name) {
            Some(model) => model.source.to_owned(),
            None => {
                return Err(Error::Input(format!(
                    "there is no built-in model `{name}`; they are:\n{}",
                    text::models().trim_end()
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

/// Opens the device while the model loads.
fn prepare(common: &Common) -> Result<(Model, Device)> {
    let (model, device) = rayon::join(|| load(common), || Device::named(&common.device)?.precision(common.precision));
    let (model, device) = (model?, device?);
    let info = device.info();
    if info.software {
        tell("note", format!("{} is a software driver, which is far slower than `--device cpu`", info.name));
    }
    Ok((model, device))
}

fn nested(arguments: &NestedArguments, started: Instant) -> Result<Output> {
    let common = &arguments.common;
    let (model, device) = prepare(common)?;

    let mut settings = Nested::new(&model).refine(arguments.refine);
    apply!(settings: arguments.live, arguments.delete, arguments.steps, arguments.stop, arguments.depth, common.seed);

    begin(settings.into(), &model, &device, &arguments.saving, common.json, started)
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
    apply!(settings: arguments.chains, arguments.warmup, arguments.draws, arguments.init, arguments.centring, common.seed);
    apply!(settings: slices.steps, slices.interval, slices.width, slices.max_expansions, slices.rungs);
    apply!(settings: gradients.metric, gradients.target_acceptance, gradients.acceptance_mean, gradients.step_size);
    apply!(settings: gradients.max_depth, gradients.leapfrogs, gradients.jitter, gradients.criterion, gradients.adam_rate);
    begin(settings.into(), &model, &device, &arguments.saving, common.json, started)
}

fn begin(
    settings: Settings,
    model: &Model,
    device: &Device,
    saving: &Saving,
    json: bool,
    started: Instant,
) -> Result<Output> {
    let (out, extras) = (saving.out.as_deref(), saving.extras.into());
    interrupt::listen(stopped(out));
    let folder = out.map(|path| RunFolder::create(path, model)).transpose()?.map(|folder| folder.with(extras));
    let before = started.elapsed();
    drive(Sampling::start(settings, device, folder)?, out, saving.checkpoint_every, before, json)
}

fn resume(arguments: &ResumeArguments, started: Instant) -> Result<Output> {
    let ResumeArguments { run, depth, device, checkpoint_every, json, .. } = arguments;
    if RunFolder::is_finished(run) && depth.is_none() {
        tell("note", "this run has already finished");
        return Ok((present(&RunFolder::read_summary(run)?, *json), None));
    }
    interrupt::listen(stopped(Some(run)));
    let (folder, model) = (RunFolder::reopen(run)?, RunFolder::read_model(run)?);
    let device = device.as_deref().map(Device::named).transpose()?;
    let before = started.elapsed();
    drive(Sampling::resume(folder, &model, device.as_ref(), *depth)?, Some(run), *checkpoint_every, before, *json)
}

fn stopped(out: Option<&Path>) -> String {
    out.map_or("the run was stopped; with `--out` it could have been resumed".into(), |path| {
        format!("the run was stopped; `manychain resume {}` takes it up from its last checkpoint", path.display())
    })
}

/// A run that is stopped without a folder, or whose files cannot be written, still prints its results.
fn drive(
    mut sampling: Sampling,
    out: Option<&Path>,
    interval: Option<Duration>,
    before: Duration,
    json: bool,
) -> Result<Output> {
    interval.into_iter().for_each(|interval| sampling.checkpoint_every(interval));
    sampling.device_note().into_iter().for_each(|note| tell("note", note));
    sampling.size_note().into_iter().for_each(|note| tell("note", note));
    let advise = |_: &Error| out.filter(|path| path.exists()).into_iter().for_each(|_| tell("note", stopped(out)));
    let mut bar = Bar::new();
    while sampling.step().inspect_err(advise)? {
        if interrupt::is_asked() {
            drop(bar);
            sampling.checkpoint().inspect_err(advise)?;
            let so_far = out.is_none().then(|| sampling.stop().ok()).flatten();
            return Ok((
                so_far.map(|run| present(run.summary(), json)).unwrap_or_default(),
                Some(Error::Stopped(stopped(out))),
            ));
        }
        bar.update(|| sampling.progress());
    }
    drop(bar);
    let (run, unsaved) = sampling.finish(before)?;
    unsaved.iter().for_each(advise);
    Ok((present(run.summary(), json), unsaved))
}

fn check(common: &Common) -> Result<String> {
    let model = load(common)?;
    Device::named(&common.device)?.precision(common.precision)?;
    let check = PriorCheck::new(&model, common.seed.unwrap_or(0))?;
    text::tell_all(&model.notes(), &check.warnings);
    if !common.json {
        return Ok(text::check(&model, &check));
    }
    let object = serde_json::json!({
        "model": model.name(), "dimension": model.dimension(), "parameters": model.column_names(), "prior_check": check, "warnings": check.warnings,
    });
    Ok(format!("{object:#}\n"))
}
