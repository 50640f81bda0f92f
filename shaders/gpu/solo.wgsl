// A team of one lane, with many chains to a workgroup.

fn element(k: u32) -> u32 { return k; }
fn agreed(value: u32) -> u32 { return value; }
fn team_barrier() {}

// Neighbouring chains keep the same word side by side.
fn scratch(word: u32) -> u32 { return control.scratch_start + word * control.chains + slot; }
