// A team that fills one workgroup and shares one chain. Lane l holds elements l, l + TEAM, ... of
// every vector, and its own copy of every scalar.

const PARTS = 8u;

var<workgroup> announced: u32;
var<workgroup> shares: array<f32, TEAM>;
var<workgroup> subtotals: array<f32, PARTS>;

fn element(k: u32) -> u32 { return k * TEAM + lane; }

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

fn combine(a: f32, b: f32, largest: bool) -> f32 { return select(a + b, max(a, b), largest); }

// The lanes' sum, or their largest. All combine in one order, so all get the same bits and take
// the same decisions.
fn team_reduce(share: f32, largest: bool) -> f32 {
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
