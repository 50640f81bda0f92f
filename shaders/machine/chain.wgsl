// What every machine shares with the driver that runs it.
//
// The driver sets `chain`, `draws` and `position`, and calls `restart()`. From then on it evaluates
// the model at `candidate` and calls `advance(log prior, log likelihood)`, first filling `gradient`
// if the machine has such a variable. When `draws` has risen, it records `position`,
// `log_likelihood` and the variables named `stat_*`. Those named `count_*` are summed over the
// chains for the host.
//
// The driver supplies `Real`, `Vector`, its length `N` (`LENGTH` in a type), `is_finite`, and the
// functions of alone.wgsl. Lane l of a team holds the elements `element(0)`, `element(1)`, ... of
// each Vector, and its own copy of each scalar. Any branch or loop around a `team_sum` or an
// `agreed` must be steered by settings or by `agreed` values.

// The driver hands over this value in place of -inf or NaN, which WGSL does not promise.
const IMPOSSIBLE: Real = -1e30;

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> table: array<Real>;

var<private> chain: u32;
var<private> draws: u32;
var<private> position: Vector;
var<private> candidate: Vector;
var<private> log_likelihood: Real;

// A restarted machine first asks for the density where it stands.
fn offer_position() {
    for (var k = 0u; k < N; k++) { candidate[k] = position[k]; }
}
