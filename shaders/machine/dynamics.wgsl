// What the gradient samplers share: the metric, momenta, and the leapfrog's parts.
//
// The metric is S = diag(scales) (I + sum of (stretch - 1) axis axis'), for orthonormal axes.
// Momenta and gradients are held whitened by it, so a momentum is also a velocity.
// `table` starts with the scales, and each axis followed by its stretch. src/sampler/gradient/metric.rs writes it.

// A rise in energy beyond this is a divergence, as in Stan.
const DIVERGENT_ERROR = 1000.0;

var<private> gradient: Vector;
var<private> momentum: Vector;
var<private> work: Vector;
var<private> step: Real;

// The density and the whitened gradient at `position`.
var<private> log_prior: Real;
var<private> position_gradient: Vector;

var<private> stat_acceptance_rate: Real;
var<private> stat_diverging: Real;
var<private> stat_energy: Real;
var<private> stat_n_steps: Real;
var<private> count_divergences: u32;

// A team's last lanes may hold elements past the end, which must stay 0.
fn entry(start: u32, k: u32) -> Real { return select(0.0, table[start + element(k)], is_element(k)); }

// Stretches `work` along each axis, or with `undo` shrinks it.
fn stretch_work(undo: bool) {
    for (var axis = 0u; axis < settings.rank; axis++) {
        let start = settings.dimension + axis * (settings.dimension + 1u);
        var share = 0.0;
        for (var k = 0u; k < N; k++) { share = fma(entry(start, k), work[k], share); }
        let stretch = table[start + settings.dimension];
        let change = (select(stretch, 1.0 / stretch, undo) - 1.0) * team_sum(share);
        for (var k = 0u; k < N; k++) { work[k] = fma(change, entry(start, k), work[k]); }
    }
}

fn whiten_gradient() {
    for (var k = 0u; k < N; k++) { work[k] = gradient[k] * entry(0u, k); }
    stretch_work(false);
    for (var k = 0u; k < N; k++) { gradient[k] = work[k]; }
}

fn kick(time: Real) {
    for (var k = 0u; k < N; k++) { momentum[k] = fma(time, gradient[k], momentum[k]); }
}

fn drift(time: Real) {
    for (var k = 0u; k < N; k++) { work[k] = momentum[k]; }
    stretch_work(false);
    for (var k = 0u; k < N; k++) { candidate[k] = fma(time * entry(0u, k), work[k], candidate[k]); }
}

fn squared_momentum() -> Real {
    var share = 0.0;
    for (var k = 0u; k < N; k++) { share = fma(momentum[k], momentum[k], share); }
    return team_sum(share);
}

fn keep_candidate(prior: Real, likelihood: Real) {
    for (var k = 0u; k < N; k++) {
        position[k] = candidate[k];
        position_gradient[k] = gradient[k];
    }
    log_prior = prior;
    log_likelihood = likelihood;
}

// Starts a draw at `position`, with a standard normal momentum.
fn launch() {
    seed_draw();
    begin_normals();
    for (var k = 0u; k < N; k += 2u) {
        draw_normals(k);
        momentum[k] = select(0.0, first_normal, is_element(k));
        if k + 1u < N { momentum[k + 1u] = select(0.0, second_normal, is_element(k + 1u)); }
    }
    for (var k = 0u; k < N; k++) {
        candidate[k] = position[k];
        gradient[k] = position_gradient[k];
    }
    step = settings.step_size;
    // In the warm-up, a chain in a steep place has a smaller step of its own.
    if settings.slowdowns_start > 0u { step *= table[settings.slowdowns_start + chain]; }
}

// The rise in energy since the draw began, or a huge one where that means nothing.
// Each part is a difference, which keeps its digits in f32.
fn energy_error(kinetic_rise: Real, prior_rise: Real, likelihood_rise: Real) -> Real {
    let error = kinetic_rise - prior_rise - likelihood_rise;
    return select(-IMPOSSIBLE, error, is_finite(error));
}

fn end_draw(diverged: bool) {
    stat_diverging = Real(diverged);
    count_divergences += u32(diverged);
    draws++;
}
