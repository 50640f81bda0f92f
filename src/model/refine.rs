//! Checks the steps of integrals, ODEs and root searches against finer ones.

use super::builder::Recipe;
use super::{EXCLUDED, Model};
use crate::Result;
use statrs::statistics::Statistics;

/// The steps are compared with those that are doubled this many times more.
const AHEAD: u32 = 2;
/// They are doubled at most this often.
const MAX_REFINEMENT: u32 = 8;
/// The largest root mean square error in the log density, and in a derived value beside its sd.
const TOLERANCE: f64 = 0.01;
/// A derived value that hardly varies need be exact only to this share of itself.
const DIGITS: f64 = 1e-6;
/// At most this many of the points are used.
const POINTS: usize = 128;

/// The log density at each point, and then each derived column.
type Columns = Vec<Vec<f64>>;

impl Model {
    /// None if the model's steps are fine enough at these rows of its coordinates, which should be posterior
    /// draws. Otherwise the model with steps that are, and a sentence that says so. An error if none are.
    pub(crate) fn finer(&self, points: &[f64]) -> Result<Option<(Self, String)>> {
        let Some(span) = self.discretised.filter(|_| !points.is_empty()) else { return Ok(None) };
        let rows = points.chunks(self.dimension);
        let points: Vec<f64> = rows.clone().step_by(rows.len().div_ceil(POINTS)).flatten().copied().collect();
        let own = self.recipe.inputs.refinement;
        let mut levels = vec![self.discretised_columns(&points)];
        let (mut first_fault, mut last_fault) = (None, String::new());
        for level in own..=MAX_REFINEMENT {
            let here = (level - own) as usize;
            while levels.len() <= here + AHEAD as usize {
                let finer = self.at_refinement(own + levels.len() as u32)?;
                levels.push(finer.discretised_columns(&points));
            }
            match (self.disagreement(&levels[here], &levels[here + AHEAD as usize]), first_fault.take()) {
                (None, None) => return Ok(None),
                (None, Some(fault)) => {
                    let sentence = format!(
                        "the steps of the model's integrals, ODEs or root searches were too coarse ({fault}), so the run took {} times as many",
                        1 << here
                    );
                    return Ok(Some((self.at_refinement(level)?, sentence)));
                }
                (Some(fault), first) => (first_fault, last_fault) = (first.or(Some(fault.clone())), fault),
            }
        }
        if !levels.iter().flat_map(|level| &level[0]).any(|density| density.is_finite()) {
            // No steps give these points a density, so the steps are not what is wrong with them.
            return Ok(None);
        }
        Err(self.error(span, format!(
            "the model's integrals, ODEs or root searches do not settle with {} times their usual steps ({last_fault}); split an integral at a jump or a peak, change its variable at a pole, or rescale a stiff ODE",
            1 << MAX_REFINEMENT
        )))
    }

    pub(crate) fn refinement(&self) -> u32 {
        self.recipe.inputs.refinement
    }

    pub(crate) fn at_refinement(&self, refinement: u32) -> Result<Self> {
        if refinement == self.refinement() {
            return Ok(self.clone());
        }
        let mut recipe = Recipe::clone(&self.recipe);
        recipe.inputs.refinement = refinement;
        self.recompiled(&recipe.into(), self.form.clone())
    }

    fn discretised_columns(&self, points: &[f64]) -> Columns {
        let outputs = [self.prior, self.likelihood.varying].into_iter().chain(self.derived.iter().map(|own| own.node));
        let program = self.program(&outputs.collect::<Vec<_>>());
        let (table, offset) = (program.evaluate(points), self.prior_offset + self.likelihood.offset);
        let density = |row: &[f64]| if row[0] + row[1] > EXCLUDED { row[0] + row[1] + offset } else { f64::NAN };
        let rows = || table.chunks(program.width());
        let derived = (2..program.width()).map(|column| rows().map(|row| row[column]).collect());
        std::iter::once(rows().map(density).collect()).chain(derived).collect()
    }

    /// What the coarse steps get wrong, if it matters.
    fn disagreement(&self, coarse: &Columns, fine: &Columns) -> Option<String> {
        coarse.iter().zip(fine).enumerate().find_map(|(column, (coarse, fine))| {
            let name = || match column {
                0 => "the log density".to_owned(),
                _ => format!("`{}`", self.column_names()[self.dimension() + column - 1]),
            };
            if column == 0 && !fine.iter().any(|density| density.is_finite()) {
                return Some("the log density is not finite with them".to_owned());
            }
            if coarse.iter().zip(fine).any(|(coarse, fine)| coarse.is_finite() != fine.is_finite()) {
                return Some(format!("finer ones change where {} is finite", name()));
            }
            let (squares, values): (Vec<f64>, Vec<f64>) = coarse
                .iter()
                .zip(fine)
                .filter(|(_, fine)| fine.is_finite())
                .map(|(a, b)| ((a - b).powi(2), *b))
                .unzip();
            let allowed = match column {
                // Far from the posterior the log density is so large that rounding moves it.
                0 => TOLERANCE.max(1e-12 * values.iter().mean().abs()),
                _ => (TOLERANCE * values.iter().std_dev()).max(DIGITS * values.iter().mean().abs()),
            };
            let error = squares.mean().sqrt();
            (error > allowed).then(|| format!("finer ones move {} by {error:.2e}", name()))
        })
    }
}
