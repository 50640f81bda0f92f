//! The line fit under two sets of priors, and a flow of each posterior.

use crate::plot::Panel;
use crate::{Result, heading};
use manychain::analysis::Estimate;
use manychain::{Device, FlowTraining, Model, Nested};

const SHOWN: usize = 200;

pub fn line(device: &Device) -> Result<Vec<Panel>> {
    heading(&["Model", "ln Z", "Refined", "Slope", "The flow's slope", "Error of the flow's log density"]);
    let panel = |name: &str| {
        let model = Model::load(name)?;
        let run = Nested::new(&model).refine(true).seed(1).run(device)?;
        let flow = FlowTraining::new(&model).seed(1).fit(run.columns(), Some(run.weights()))?;
        let (slope, draws) = (&run.summary().parameters["m"], flow.draw(100_000, 1)?);
        let moment = |power| draws.iter().map(|row| row[0].powi(power)).sum::<f64>() / draws.len() as f64;
        let refined = run.summary().refined_log_evidence.ok_or("the refined evidence was withheld")?;
        println!(
            "| `{name}` | {} | {} | {:.3} ± {:.3} | {:.3} ± {:.3} | {:.3} |",
            run.log_evidence(),
            Estimate { mean: refined.mean, sd: refined.sd },
            slope.mean.unwrap_or(f64::NAN),
            slope.sd.unwrap_or(f64::NAN),
            moment(1),
            (moment(2) - moment(1).powi(2)).sqrt(),
            flow.fit().log_ratio_sd.unwrap_or(f64::NAN)
        );
        let mut panel = Panel::new(name, ["slope", "noise"]);
        for (name, rows) in [("prior", run.prior_draws()), ("posterior", run.posterior_draws(SHOWN)), ("flow", draws)] {
            let rows = rows.iter().step_by(rows.len() / SHOWN);
            panel.clouds.push((name.into(), rows.map(|row| (row[0], row[2])).filter(|point| point.1 < 4.0).collect()));
        }
        Ok(panel)
    };
    ["line", "line_informed"].into_iter().map(panel).collect()
}
