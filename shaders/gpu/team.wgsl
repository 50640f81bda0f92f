// A team that fills one workgroup and shares one chain. Lane l holds elements l, l + TEAM, ... of
// every vector, and its own copy of every scalar.

const PARTS = 8u;

var<workgroup> announced: u32;
var<workgroup> shares: array<vec4f, TEAM>;
var<workgroup> subtotals: array<vec4f, PARTS>;

fn element(k: u32) -> u32 { return k * TEAM + lane; }
fn is_element(k: u32) -> bool { return element(k) < settings.dimension; }

// Returns a value that all lanes already share, in a form that WGSL knows to be uniform.
// Any branch or loop around a barrier must be steered by such values or by constants.
fn agreed(value: u32) -> u32 {
    if lane == 0u { announced = value; }
    return workgroupUniformLoad(&announced);
}

fn team_barrier() {
    workgroupBarrier();
    if SCRATCH_WORDS > 0u { storageBarrier(); }
}

fn scratch(word: u32) -> u32 { return control.scratch_start + slot * SCRATCH_WORDS + word; }

fn combine(a: vec4f, b: vec4f, largest: bool) -> vec4f { return select(a + b, max(a, b), largest); }

// The lanes' sums, or their largest. All combine in one order, so all get the same bits and take
// the same decisions.
fn team_combine(share: vec4f, largest: bool) -> vec4f {
    shares[lane] = share;
    workgroupBarrier();
    if lane < PARTS {
        var subtotal = shares[lane];
        for (var i = PARTS; i < TEAM; i += PARTS) { subtotal = combine(subtotal, shares[lane + i], largest); }
        subtotals[lane] = subtotal;
    }
    workgroupBarrier();
    var total = subtotals[0];
    for (var i = 1u; i < PARTS; i++) { total = combine(total, subtotals[i], largest); }
    return total;
}

fn team_reduce(share: f32, largest: bool) -> f32 { return team_combine(vec4f(share), largest).x; }
fn team_sum(share: f32) -> f32 { return team_reduce(share, false); }
fn team_sums(share: vec4f) -> vec4f { return team_combine(share, false); }

// The least of three sums, for the price of one.
fn least_team_sum(a: f32, b: f32, c: f32) -> f32 {
    let sums = team_sums(vec4f(a, b, c, 0.0));
    return min(sums.x, min(sums.y, sums.z));
}
