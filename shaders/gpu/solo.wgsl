// One lane to a chain, and many chains to a workgroup. shaders/machine/alone.wgsl completes it.

fn team_barrier() {}

// Neighbouring chains keep the same word side by side.
fn scratch(word: u32) -> u32 { return control.scratch_start + word * control.chains + slot; }
