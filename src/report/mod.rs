//! A run as one page that works offline. Rust chooses and thins what is shown, and `page/` draws it.

mod chains;
mod columns;
mod fits;
mod nested;
mod packed;
pub(crate) mod page;
mod rows;

use crate::error::ensure;
use crate::{Error, Flow, Result, Run, render};
use serde_json::json;
use std::path::Path;

/// What the libraries and the scripts leave of 5 MB, less a margin.
const DATA_BYTES: usize = 3_600_000;

const SCRIPTS: [&str; 8] = [
    include_str!("page/draws.js"),
    include_str!("page/density.js"),
    include_str!("page/overview.js"),
    include_str!("page/corner.js"),
    include_str!("page/chains.js"),
    include_str!("page/nested.js"),
    include_str!("page/fits.js"),
    include_str!("page/report.js"),
];

/// A run's verdict, summary and plots, as one self-contained HTML page. It never calls a likelihood's closure.
///
/// ```
/// use manychain::{Device, Model, Nested, Report, Run};
///
/// let run = Run::Nested(Nested::new(&Model::load("line")?).run(&Device::cpu())?);
/// let html = Report::new(&run).show(["m", "c"]).html()?;
/// # Ok::<(), manychain::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Report<'a> {
    run: &'a Run,
    flow: Option<&'a Flow>,
    shown: Vec<String>,
}

impl<'a> Report<'a> {
    /// A report that chooses for itself which parameters to show first.
    pub fn new(run: &'a Run) -> Self {
        Self { run, flow: None, shown: vec![] }
    }

    /// Adds a plot of a flow's draws over the posterior.
    pub fn flow(self, flow: &'a Flow) -> Self {
        Self { flow: Some(flow), ..self }
    }

    /// The parameters or elements that the page opens with, such as `m` or `b[0]`. They get the most draws.
    pub fn show(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { shown: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// The page. The same run gives the same text.
    pub fn html(&self) -> Result<String> {
        Ok(page::html(&self.data()?, &SCRIPTS))
    }

    /// Writes the page to a file, in place of any that is there.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        std::fs::write(&path, self.html()?).map_err(|source| Error::Write { path: path.as_ref().into(), source })
    }

    fn data(&self) -> Result<serde_json::Value> {
        let (model, mut summary) = (self.run.model(), self.run.summary().clone());
        ensure!(
            self.flow.is_none_or(|flow| flow.model().column_names() == model.column_names()),
            "the flow is over other parameters than those of the run"
        );
        let ranking = columns::Ranking::new(self.run, &self.shown)?;
        let rows = rows::Rows::new(self.run, self.flow)?;
        let descent = if let Run::Nested(run) = self.run { Some(nested::Descent::new(run)) } else { None };
        let table = render::rows(&summary);
        // The table has these, in far fewer bytes.
        summary.parameters.clear();
        let mut data = json!({
            "summary": summary,
            // JavaScript's numbers cannot hold every seed.
            "seeds": summary.parts().iter().map(|part| part.seed.to_string()).collect::<Vec<_>>(),
            "table": table,
            "labelled": model.variables().filter(|own| own.label.is_some()).map(|own| &own.name).collect::<Vec<_>>(),
            "tex": model.variables().flat_map(|variable| variable.element_tex()).collect::<Vec<_>>(),
            "source": model.source(),
            "has_closure": model.black_box().is_some(),
            "overrides": model.overrides().collect::<Vec<_>>(),
            "evidences": render::evidences(&summary).map(|(own, how)| [own.to_string(), how]).collect::<Vec<_>>(),
            "shown": ranking.shown(),
            "most_shown": columns::MOST_SHOWN,
            "is_named": !self.shown.is_empty(),
            "prior_fault": rows.prior.as_ref().err(),
            "flow_warnings": self.flow.map(|flow| &flow.fit().warnings),
            "descent": descent,
            "fits": fits::all(self.run, &rows),
            "observations": model.observations().count(),
        });
        let room = DATA_BYTES.saturating_sub(page::embedded(&data).len());
        data["columns"] = json!(columns::all(self.run, &rows, descent.as_ref(), &ranking, room));
        Ok(data)
    }
}

#[cfg(test)]
mod tests;
