// Runs a machine on a density for a bounded number of turns. All lanes evaluate the density
// together, whatever phase each is in; a chain that has made its draws is masked.
//
// src/backend/gpu/shader.rs adds the constants, the machine, the density, and the functions that
// name the machine's own variables.

// The twin of `Control` in src/backend/gpu/chains.rs.
struct Control {
    chains: u32,
    first_chain: u32,
    first_draw: u32,
    end_draw: u32,
    turns: u32,
    restart: u32,
    scratch_start: u32,
    nan_bits: u32,
}

// Words of `progress`, as src/backend/gpu/chains.rs reads them. A count takes two.
const FINISHED = 0u;
const CUT_SHORT = 1u;
const MOST_TURNS_LEFT = 2u;
const HAS_NAN_POINT = 3u;
const EVALUATIONS = 4u;
const NANS = 6u;
const MACHINE_COUNTS = 8u;
const NAN_POINT = MACHINE_COUNTS + 2u * COUNTS;

@group(0) @binding(2) var<uniform> control: Control;
@group(0) @binding(3) var<storage, read> data: array<u32>;
// The same buffer as `data`.
@group(0) @binding(4) var<storage, read> quads: array<vec4f>;
// Where each chain starts in `points`, and where it ends.
@group(0) @binding(5) var<storage, read> routes: array<vec2u>;
@group(0) @binding(6) var<storage, read_write> points: array<f32>;
// The machines' variables between dispatches, then the density's long arrays.
@group(0) @binding(7) var<storage, read_write> memory: array<u32>;
// By chain and then by draw: the position, the log likelihood and the statistics.
@group(0) @binding(8) var<storage, read_write> records: array<f32>;
@group(0) @binding(9) var<storage, read_write> progress: array<atomic<u32>>;

var<private> lane: u32;
// The chain's place in this dispatch.
var<private> slot: u32;

fn add_count(at: u32, count: u32) {
    if count > 0u && atomicAdd(&progress[at], count) > ~count { atomicAdd(&progress[at + 1u], 1u); }
}

// NaN or +inf. Compilers assume that `x != x` is false, so this tests the bits.
fn is_invalid(x: f32) -> bool {
    let bits = bitcast<u32>(x);
    return (bits & 0x7fffffffu) > 0x7f800000u || bits == 0x7f800000u;
}

fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u; }

fn is_possible(x: f32) -> bool { return !is_invalid(x) && bitcast<u32>(x) < bitcast<u32>(-1e29f); }

fn note_nan() {
    add_count(NANS, 1u);
    if atomicExchange(&progress[HAS_NAN_POINT], 1u) == 0u {
        for (var i = 0u; i < DIMENSION; i++) { atomicStore(&progress[NAN_POINT + i], bitcast<u32>(get_point(i))); }
    }
}

fn take_turn() {
    team_barrier();
    for (var k = 0u; k < N; k++) {
        if element(k) < DIMENSION { set_point(element(k), candidate[k]); }
    }
    team_barrier();
    let values = density();
    for (var k = 0u; k < N; k++) {
        set_gradient(k, select(0.0, get_gradient(min(element(k), DIMENSION - 1u)), element(k) < DIMENSION));
    }
    let allowed = is_possible(values.prior);
    if allowed && is_invalid(values.likelihood) && lane == 0u { note_nan(); }
    advance(
        select(IMPOSSIBLE, values.prior, allowed),
        select(IMPOSSIBLE, values.likelihood, allowed && is_possible(values.likelihood)),
    );
}

fn record() {
    let row = (slot * (control.end_draw - control.first_draw) + draws - 1u - control.first_draw) * (DIMENSION + 1u + STATS);
    let destination = routes[slot].y * DIMENSION;
    for (var k = 0u; k < N; k++) {
        if element(k) < DIMENSION {
            records[row + element(k)] = position[k];
            if draws == control.end_draw { points[destination + element(k)] = position[k]; }
        }
    }
    if lane == 0u {
        records[row + DIMENSION] = log_likelihood;
        record_stats(row + DIMENSION + 1u);
    }
}

// Some drivers stop looping after 65,535 iterations, and from then on leave every loop after one pass.
fn loops_still_run() -> bool {
    var product = 1u;
    for (var i = 0u; i < 2u + control.restart; i++) { product *= 3u; }
    return product >= 9u;
}

@compute @workgroup_size(WORKGROUP)
fn run_chains(@builtin(global_invocation_id) id: vec3u) {
    let thread = id.x;
    lane = thread % TEAM;
    slot = thread / TEAM;
    if agreed(slot) >= control.chains { return; }
    if control.restart == 1u {
        chain = control.first_chain + slot;
        draws = control.first_draw;
        let origin = routes[slot].x * DIMENSION;
        for (var k = 0u; k < N; k++) { position[k] = points[origin + min(element(k), DIMENSION - 1u)]; }
        restart();
    } else {
        restore(thread);
    }

    var turn = 0u;
    for (; turn < control.turns; turn++) {
        let before = agreed(draws);
        if before == control.end_draw { break; }
        take_turn();
        if draws != before { record(); }
    }

    save(thread);
    if lane == 0u {
        add_count(EVALUATIONS, turn);
        atomicMax(&progress[MOST_TURNS_LEFT], control.turns - turn);
        if turn > 0u && draws == control.end_draw {
            atomicAdd(&progress[FINISHED], 1u);
            add_counts();
        }
    }
    if !loops_still_run() { atomicStore(&progress[CUT_SHORT], 1u); }
}
