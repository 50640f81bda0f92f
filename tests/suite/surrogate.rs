//! Flows and refined evidences.
