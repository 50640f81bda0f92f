//! The CPU lowering: a program whose every value is a row of SIMD vectors, one lane to a point.
//!
//! Long arrays pass through each loop in chunks that stay in the first-level cache.

mod across;
mod compile;
mod factor;
mod run;

pub use run::{WIDE, Workspace};

use super::{Binary, Graph, Id, Reduction, Unary};
use crate::simd::{Lanes, Real};
use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;
use std::ops::Range;

/// Array elements that a loop takes at a time.
const CHUNK: usize = 16;
/// Rows of a constant matrix that one pass multiplies together.
const ROW_BLOCK: usize = 4;

/// Where the elements of the current chunk lie in the workspace.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Place {
    at: usize,
    /// 1 for a whole array, in which the chunk starts at its own index; else 0.
    whole: usize,
    /// 0 for a scalar, else 1.
    stride: usize,
}

impl Place {
    fn scalar(at: usize) -> Self {
        Self { at, whole: 0, stride: 0 }
    }

    fn chunk(at: usize) -> Self {
        Self { at, whole: 0, stride: 1 }
    }

    fn array(at: usize) -> Self {
        Self { at, whole: 1, stride: 1 }
    }
}

/// A constant in `Program::numbers`. A scalar has stride 0.
#[derive(Clone, Copy, Debug)]
struct Numbers {
    at: usize,
    stride: usize,
}

/// Which element of an array element i is.
#[derive(Clone, Copy, Debug)]
enum Lookup {
    Strided { start: usize, stride: usize },
    Table(usize),
    Stepped { counter: usize, starts: usize, stride: usize },
}

#[derive(Clone, Debug)]
enum Action {
    Copy(Place),
    CopyToStep {
        from: Place,
        counter: usize,
        len: usize,
    },
    Numbers {
        at: usize,
        lookup: Lookup,
    },
    Gather {
        at: usize,
        lookup: Lookup,
    },
    Affine {
        of: Place,
        scale: Numbers,
        shift: Numbers,
    },
    /// `of * scale + term`.
    ScaleAdd {
        of: Place,
        scale: Numbers,
        term: Place,
    },
    Unary(Unary, Place),
    Binary(Binary, Place, Place),
    Select {
        condition: Place,
        yes: Place,
        no: Place,
    },
    /// A constant matrix, packed by blocks of rows, times a vector. `spans` are the blocks' non-zero columns.
    MatrixVector {
        matrix: usize,
        spans: Vec<Range<usize>>,
        inner: usize,
        vector: usize,
    },
    Product {
        left: usize,
        right: usize,
        inner: usize,
        columns: usize,
    },
    Lookup {
        table: Range<usize>,
        at: Place,
    },
    Cholesky {
        matrix: usize,
        size: usize,
    },
    CholeskySlope {
        lower: usize,
        slope: usize,
        size: usize,
    },
    Reduce(Reduction, Place),
    SumProducts(Place, Place),
    SumSoftplus(Place),
    /// Each element's logistic. From the same exponential, it adds the element's softplus to `total`.
    LogisticAndSumSoftplus {
        of: Place,
        total: Place,
    },
    /// The sum of log(1 + x), or with false of log(x).
    SumLogs(Place, bool),
    /// Adds each element to the row that `indices` gives, of `len`.
    Scatter {
        from: Place,
        indices: usize,
        len: usize,
    },
    /// Adds a chunk of a packed constant matrix's columns, times a chunk of a vector, to `len` rows.
    Weigh {
        from: Place,
        matrix: usize,
        inner: usize,
        len: usize,
    },
    MulAdd(Place, Place, Place),
    /// The third less the product of the others.
    MulSubtractFrom(Place, Place, Place),
    // For loops that are spread across the lanes. A matrix is in the workspace, a row for each column of each vector of elements.
    GatherByLane {
        at: usize,
        indices: usize,
    },
    ScatterByLane {
        from: Place,
        indices: usize,
        len: usize,
    },
    RowsByLane {
        matrix: usize,
        inner: usize,
        vector: usize,
    },
    WeighByLane {
        from: Place,
        matrix: usize,
        len: usize,
    },
    /// Gives every lane of `len` rows the result over all of them.
    AcrossLanes {
        reduction: Reduction,
        len: usize,
    },
}

#[derive(Clone, Debug)]
struct Instruction {
    action: Action,
    into: Place,
}

/// Scans are flattened, so that running a program needs no recursion.
#[derive(Clone, Debug)]
enum Block {
    Loop { elements: Range<usize>, instructions: Vec<Instruction> },
    Begin { counter: usize },
    Again { counter: usize, steps: usize, from: usize },
}

/// A graph's outputs, compiled for one precision.
#[derive(Clone, Debug)]
pub struct Program<R> {
    blocks: Vec<Block>,
    numbers: Vec<R>,
    indices: Vec<u32>,
    /// Constants that instructions read from the workspace, with their places.
    preset: Vec<(usize, R)>,
    preset_by_lane: Vec<(usize, Vec<R>)>,
    is_spread: bool,
    /// The row of each element of each output.
    outputs: Vec<usize>,
    counters: usize,
    dimension: usize,
    rows: usize,
}

impl<R: Real> Program<R> {
    pub fn new(graph: &Graph, outputs: &[Id], dimension: usize) -> Self {
        compile::compile(graph, outputs, dimension, 1)
    }

    /// A program for a workspace of one vector, whose `lanes` lanes all hold the same point. None if it has no long sum to share.
    pub fn spread(graph: &Graph, outputs: &[Id], dimension: usize, lanes: usize) -> Option<Self> {
        Some(compile::compile(graph, outputs, dimension, lanes)).filter(|program| program.is_spread)
    }

    /// The size of a workspace, in rows of vectors.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many numbers the outputs hold together.
    pub fn width(&self) -> usize {
        self.outputs.len()
    }

    /// The outputs side by side, a row for each row of `points`.
    pub fn evaluate(&self, points: &[f64]) -> Vec<f64> {
        let mut results = Vec::new();
        self.evaluate_rows(points, self.dimension, &mut results);
        results
    }

    /// The same for rows of `stride` numbers that start with a point.
    pub fn evaluate_rows(&self, rows: &[f64], stride: usize, results: &mut Vec<f64>) {
        const POINTS_PER_TASK: usize = 512;
        let width = self.width();
        results.resize(rows.len() / stride * width, 0.0);
        if width > 0 {
            let tasks = rows.par_chunks(POINTS_PER_TASK * stride).zip(results.par_chunks_mut(POINTS_PER_TASK * width));
            tasks.for_each(
                |(rows, results)| dispatch!(Level::new(), simd => self.evaluate_with(simd, rows, stride, results)),
            );
        }
    }

    #[inline(always)]
    fn evaluate_with<S: Simd>(&self, simd: S, points: &[f64], stride: usize, results: &mut [f64]) {
        let (lanes, width) = (Lanes::<R, S>::COUNT, self.width());
        let mut workspace = Workspace::<R, S>::new(self, Lanes::new(simd), false);
        for (points, results) in points.chunks(lanes * stride).zip(results.chunks_mut(lanes * width)) {
            for (lane, point) in points.chunks(stride).enumerate() {
                for (row, &x) in workspace.point(0).zip(point) {
                    row[lane] = R::from_f64(x);
                }
            }
            workspace.run();
            for (lane, result) in results.chunks_mut(width).enumerate() {
                result.iter_mut().enumerate().for_each(|(i, value)| *value = workspace.output(i, 0)[lane].to_f64());
            }
        }
    }
}
