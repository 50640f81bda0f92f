//! The `flow` command.

use super::arguments::{FlowArguments, TrainingArguments, apply};
use super::text::{self, tell};
use crate::render::csv_heading;
use crate::{Error, Flow, FlowTraining, Result, RunFolder};

pub fn run(arguments: &FlowArguments) -> Result<String> {
    let flow = load_or_train(arguments)?;
    flow.fit().warnings.iter().for_each(|warning| tell("warning", warning));
    let (model, heading) = (flow.model(), String::from("log_density"));
    let (names, rows): (Vec<String>, Vec<Vec<f64>>) = match (arguments.draw, &arguments.density) {
        (Some(count), _) => {
            let mut rows = flow.draw(count, arguments.seed.unwrap_or_else(rand::random))?;
            let values: Vec<f64> = rows.iter().flat_map(|row| &row[..model.dimension()]).copied().collect();
            rows.iter_mut().zip(flow.log_densities(&values)?).for_each(|(row, density)| row.push(density));
            (model.column_names().into_iter().chain([heading]).collect(), rows)
        }
        (None, Some(path)) => (vec![heading], flow.log_densities_in(path)?.into_iter().map(|one| vec![one]).collect()),
        (None, None) if arguments.json => return Ok(format!("{:#}\n", serde_json::json!(flow.fit()))),
        (None, None) => return Ok(text::flow(flow.fit())),
    };
    if arguments.json {
        return Ok(format!("{}\n", serde_json::json!({ "columns": names, "rows": rows })));
    }
    let line = |row: &Vec<f64>| row.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(",") + "\n";
    Ok(csv_heading(&names) + &rows.iter().map(line).collect::<String>())
}

fn load_or_train(arguments: &FlowArguments) -> Result<Flow> {
    let FlowArguments { run, training, .. } = arguments;
    if !training.retrain
        && let Some(flow) = RunFolder::read_flow(run)?
    {
        if *training != TrainingArguments::default() {
            return Err(Error::Input(format!("{} already has a flow; add `--retrain` to replace it", run.display())));
        }
        return Ok(flow);
    }
    let (folder, model) = (RunFolder::reopen(run)?, RunFolder::read_final_model(run)?);
    let run = RunFolder::read_run(run)?;
    if !run.summary().trusted {
        tell("warning", "the run itself is not trusted, and its flow can be no better; `manychain summary` says why");
    }
    let mut settings = FlowTraining::new(&model);
    apply!(settings: training.couplings, training.hidden, training.steps, training.batch, training.rate, arguments.seed);
    let flow = settings.fit(run.columns(), run.weights())?;
    folder.save_flow(&flow)?;
    Ok(flow)
}
