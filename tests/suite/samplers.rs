//! Every sampler against closed-form answers.
