//! Tests through the public API and the command, in one binary so that it is linked once.

mod awkward;
mod chains;
mod command;
mod data;
mod diagnostics;
mod distributions;
mod gradients;
mod language;
mod lowering;
mod nested;
mod observed;
mod precision;
mod samplers;
mod solvers;
mod structured;
mod support;
mod surrogate;
