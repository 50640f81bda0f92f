//! Tests through the public API and the command, in one binary so that it is linked once.

mod awkward;
mod black_box;
mod chains;
mod command;
mod comparing;
mod data;
mod diagnostics;
mod distributions;
mod exports;
mod gradients;
mod hard;
mod language;
mod limits;
mod lowering;
mod merging;
mod nested;
mod observed;
mod precision;
mod resume;
mod samplers;
mod saved;
mod solvers;
mod stopping;
mod structured;
mod support;
mod surrogate;
