// A team of one lane, as on the CPU. shaders/gpu/team.wgsl has the same functions for a larger one.

fn element(k: u32) -> u32 { return k; }
fn is_element(k: u32) -> bool { return true; }
fn agreed(value: u32) -> u32 { return value; }
fn team_sum(share: Real) -> Real { return share; }
fn least_team_sum(a: Real, b: Real, c: Real) -> Real { return min(a, min(b, c)); }
