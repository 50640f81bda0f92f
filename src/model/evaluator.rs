//! Evaluates a model on the host, in f64: its graph, and then its black box where the graph allows the point.

use super::black_box::{BlackBox, Calls, Rows};
use super::{EXCLUDED, Form, LogDensity, Model, Parameter};
use crate::error::ensure;
use crate::graph::Program;
use crate::{Error, Result};
use std::sync::Arc;

/// From coordinates to a row of the log prior, the log likelihood and, if it is wanted, the gradient of their sum.
/// Neither has the model's offsets.
pub(crate) struct Evaluator {
    /// After those it gives the black box's arguments.
    program: Program<f64>,
    dimension: usize,
    width: usize,
    function: Option<Arc<dyn BlackBox>>,
    /// The lowest and the highest value of each argument.
    limits: Vec<[f64; 2]>,
    /// From a point and the gradient against the arguments, the gradient against the point.
    pullback: Option<Program<f64>>,
}

/// One point's log density, up to a constant, and its gradient.
pub(crate) struct Slope {
    /// -inf where the density or its gradient is not finite.
    pub log_density: f64,
    pub gradient: Vec<f64>,
}

impl Model {
    pub(crate) fn evaluator(&self) -> Evaluator {
        self.evaluator_with(None, None)
    }

    /// For an unconstrained model.
    pub(crate) fn gradient_evaluator(&self) -> Result<Evaluator> {
        let pullback = |_| {
            let model = self.reformed(Form { pulls_back: true, ..self.form.clone() })?;
            Ok(Program::new(&model.graph, model.gradient.as_slice(), self.dimension + self.dimension()))
        };
        Ok(self.evaluator_with(self.gradient, self.black_box().map(pullback).transpose()?))
    }

    fn evaluator_with(&self, gradient: Option<crate::graph::Id>, pullback: Option<Program<f64>>) -> Evaluator {
        let function = self.likelihood.outside.as_ref().and_then(|outside| outside.function.clone());
        let arguments = if function.is_some() { &self.parameters[..] } else { &[] };
        let outputs = self.device_outputs().into_iter().chain(gradient);
        // A value far out in its coordinate rounds onto its bound, where the function may not be defined.
        let limits = |Parameter { variable, sticks, .. }: &Parameter| {
            let [low, high] = variable.bounds;
            vec![if sticks.is_some() { [low, high] } else { [low.next_up(), high.next_down()] }; variable.size()]
        };
        Evaluator {
            program: self.program(&outputs.chain(arguments.iter().map(|own| own.variable.node)).collect::<Vec<_>>()),
            dimension: self.dimension,
            width: 2 + gradient.map_or(0, |_| self.dimension),
            function,
            limits: arguments.iter().flat_map(limits).collect(),
            pullback,
        }
    }
}

impl Evaluator {
    /// None if the graph is all there is.
    pub fn inquiry(&self, tickets: usize) -> Option<Inquiry<'_>> {
        Some(Inquiry {
            evaluator: self,
            calls: self.function.as_ref()?.open(self.pullback.is_some()),
            points: vec![0.0; tickets * self.dimension],
            rows: vec![0.0; tickets * self.width],
            fresh: vec![],
            unsent: Rows::default(),
            is_awaited: vec![false; tickets],
            sent: 0,
        })
    }

    fn rows(&self, points: &[f64]) -> Result<Vec<f64>> {
        let mut left = points.len() / self.dimension;
        let Some(mut inquiry) = self.inquiry(left) else { return Ok(self.program.evaluate(points)) };
        points.chunks(self.dimension).enumerate().for_each(|(row, point)| inquiry.ask(row, point.iter().copied()));
        while left > 0 {
            left -= inquiry.wait()?.len();
        }
        Ok(inquiry.rows)
    }

    pub fn densities(&self, points: &[f64]) -> Result<Vec<LogDensity>> {
        Ok(self.rows(points)?.chunks(self.width).map(|row| LogDensity { prior: row[0], likelihood: row[1] }).collect())
    }

    pub fn slopes(&self, points: &[f64]) -> Result<Vec<Slope>> {
        let slope = |row: &[f64]| {
            let is_usable = row.iter().all(|x| x.is_finite()) && row[0].min(row[1]) > EXCLUDED;
            Slope {
                log_density: if is_usable { row[0] + row[1] } else { f64::NEG_INFINITY },
                gradient: row[2..].to_vec(),
            }
        };
        Ok(self.rows(points)?.chunks(self.width).map(slope).collect())
    }
}

/// Points that await their rows, each under a ticket.
pub(crate) struct Inquiry<'a> {
    evaluator: &'a Evaluator,
    calls: Calls<'a>,
    points: Vec<f64>,
    rows: Vec<f64>,
    /// The tickets that the graph has yet to see, and the arguments that the black box has yet to see.
    fresh: Vec<usize>,
    unsent: Rows,
    is_awaited: Vec<bool>,
    /// The points that the black box has been given.
    pub sent: u64,
}

impl Inquiry<'_> {
    pub fn ask(&mut self, ticket: usize, point: impl Iterator<Item = f64>) {
        self.points[ticket * self.evaluator.dimension..].iter_mut().zip(point).for_each(|(own, x)| *own = x);
        self.fresh.push(ticket);
    }

    pub fn row(&self, ticket: usize) -> &[f64] {
        &self.rows[ticket * self.evaluator.width..][..self.evaluator.width]
    }

    fn point(&self, ticket: usize) -> &[f64] {
        &self.points[ticket * self.evaluator.dimension..][..self.evaluator.dimension]
    }

    /// Gives some tickets whose rows are ready. Those that the graph excludes come first, so that their chains can
    /// ask again before the black box is called, and its batch is full.
    pub fn wait(&mut self) -> Result<Vec<usize>> {
        let excluded = self.screen();
        if !excluded.is_empty() {
            return Ok(excluded);
        }
        self.sent += self.unsent.tickets.len() as u64;
        let answers = (self.calls)(std::mem::take(&mut self.unsent)).map_err(Error::Likelihood)?;
        self.add(&answers).map(|()| answers.tickets)
    }

    fn screen(&mut self) -> Vec<usize> {
        let Evaluator { program, width, limits, .. } = self.evaluator;
        let (mut points, mut excluded) = (Vec::with_capacity(self.fresh.len() * self.evaluator.dimension), Vec::new());
        self.unsent.tickets.reserve(self.fresh.len());
        self.unsent.numbers.reserve(self.fresh.len() * limits.len());
        self.fresh.iter().for_each(|&ticket| points.extend_from_slice(self.point(ticket)));
        for (ticket, row) in self.fresh.drain(..).zip(program.evaluate(&points).chunks(program.width())) {
            let (own, arguments) = (&mut self.rows[ticket * width..][..*width], &row[*width..]);
            own.copy_from_slice(&row[..*width]);
            if arguments.iter().filter(|value| value.is_nan()).count() > 0 {
                own[0] = f64::NEG_INFINITY;
            }
            if (LogDensity { prior: own[0], likelihood: own[1] }).is_possible() {
                self.is_awaited[ticket] = true;
                self.unsent.tickets.push(ticket);
                self.unsent.numbers.extend(arguments.iter().zip(limits).map(|(&x, &[low, high])| {
                    if x < low {
                        low
                    } else if x > high {
                        high
                    } else {
                        x
                    }
                }));
            } else {
                excluded.push(ticket);
            }
        }
        excluded
    }

    fn add(&mut self, Rows { tickets, numbers }: &Rows) -> Result<()> {
        let Evaluator { dimension, width, ref limits, ref pullback, .. } = *self.evaluator;
        let each = 1 + pullback.as_ref().map_or(0, |_| limits.len());
        let were_awaited = tickets.iter().all(|&ticket| self.is_awaited.get_mut(ticket).is_some_and(std::mem::take));
        ensure!(
            were_awaited && !tickets.is_empty() && numbers.len() == each * tickets.len(),
            "the likelihood function must answer at least one ticket, each only once, with {each} numbers for each"
        );
        let answers = || tickets.iter().copied().zip(numbers.chunks(each));
        answers().for_each(|(ticket, answer)| self.rows[ticket * width + 1] += answer[0]);
        if let Some(pullback) = pullback {
            let inputs = answers().flat_map(|(ticket, answer)| self.point(ticket).iter().chain(&answer[1..]));
            let gradients = pullback.evaluate(&inputs.copied().collect::<Vec<_>>());
            for (ticket, gradient) in tickets.iter().zip(gradients.chunks(dimension)) {
                self.rows[ticket * width + 2..].iter_mut().zip(gradient).for_each(|(total, slope)| *total += slope);
            }
        }
        Ok(())
    }
}
