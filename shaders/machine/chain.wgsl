// What every machine shares with the driver that runs it.
//
// The driver sets `chain`, `draws` and `position`, and calls `restart()`. From then on it evaluates
// the model at `candidate` and calls `advance(log prior, log likelihood)`. When `draws` has risen,
// it records `position` and `log_likelihood`. Variables named `count_*` are summed
// over the chains for the host.
//
// The driver supplies `Real`, `Vector`, its length `N`, and `element(k)`: the place in the whole
// point of this lane's element k.

// The driver hands over this value in place of -inf or NaN, which WGSL does not promise.
const IMPOSSIBLE: Real = -1e30;

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> table: array<Real>;

var<private> chain: u32;
var<private> draws: u32;
var<private> position: Vector;
var<private> candidate: Vector;
var<private> log_prior: Real;
var<private> log_likelihood: Real;
