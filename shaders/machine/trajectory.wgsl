// Trajectories whose lengths the host chose: HMC, ChEES, empirical HMC and the microcanonical samplers.
//
// After the metric, `table` holds a centre, then the integrator (for each stage a kick, a drift and
// a kick, in steps), then a cycle of lengths, in steps. src/sampler/gradient/trajectory.rs writes it.

struct Settings {
    seed_low: u32,
    seed_high: u32,
    dimension: u32,
    rank: u32,
    slowdowns_start: u32,
    step_size: Real,
    centre_start: u32,
    stages_start: u32,
    stages: u32,
    lengths_start: u32,
    // One less than the number of lengths, which is a power of 2.
    lengths_mask: u32,
    // If 1, the velocity has unit length and turns toward the gradient (Robnik, Seljak and others).
    microcanonical: u32,
    // If above 0, every trajectory with a smaller energy error is accepted, and the draws are biased.
    tolerance: Real,
    // A trajectory diverges once its log densities span more than this.
    widest_span: Real,
    criterion: u32,
    // If 1, a draw stays put, and counts the steps until the criterion stops rising.
    probing: u32,
}

// What a longer trajectory is meant to increase.
const NO_CRITERION = 0u;
const CHEES = 1u;
const ESJD = 2u;

// Whitened: the start's offset from the centre, and the way from the start.
var<private> origin: Vector;
var<private> travel: Vector;

var<private> start_kinetic: Real;
var<private> kinetic_rise: Real;
var<private> lowest: Real;
var<private> highest: Real;
var<private> stage: u32;
var<private> steps: u32;
var<private> planned_steps: u32;
var<private> started: u32;

var<private> stat_energy_error: Real;
// The criterion's slope against the trajectory's time.
var<private> stat_criterion_slope: Real;

fn restart() {
    offer_position();
    started = 0u;
}

fn normalise_momentum() {
    let factor = 1.0 / sqrt(squared_momentum());
    for (var k = 0u; k < N; k++) { momentum[k] *= factor; }
}

// The exact turn of a unit velocity toward a fixed gradient.
fn turn(time: Real) {
    var squared_share = 0.0;
    var along_share = 0.0;
    for (var k = 0u; k < N; k++) {
        squared_share = fma(gradient[k], gradient[k], squared_share);
        along_share = fma(gradient[k], momentum[k], along_share);
    }
    let length = max(sqrt(team_sum(squared_share)), 1e-18);
    let cosine = team_sum(along_share) / length;
    let freedom = Real(settings.dimension - 1u);
    let delta = time * length / freedom;
    let decay = exp(-delta);
    let pull = (1.0 - decay) * (1.0 + decay + cosine * (1.0 - decay)) / length;
    for (var k = 0u; k < N; k++) { momentum[k] = fma(pull, gradient[k], 2.0 * decay * momentum[k]); }
    normalise_momentum();
    kinetic_rise += freedom * (delta + log(0.5 * (1.0 + cosine + (1.0 - cosine) * decay * decay)));
}

// Part 0 or 2 of the current stage.
fn kick_part(part: u32) {
    let time = step * table[settings.stages_start + 3u * stage + part];
    if settings.microcanonical == 1u { turn(time); } else { kick(time); }
}

fn criterion_slope() -> Real {
    var spread_share = 0.0;
    var outward_share = 0.0;
    for (var k = 0u; k < N; k++) {
        spread_share = fma(travel[k], 2.0 * origin[k] + travel[k], spread_share);
        outward_share = fma(select(travel[k], origin[k] + travel[k], settings.criterion == CHEES), momentum[k], outward_share);
    }
    return team_sum(outward_share) * select(1.0, team_sum(spread_share), settings.criterion == CHEES);
}

fn begin_trajectory() {
    launch();
    if settings.microcanonical == 1u { normalise_momentum(); }
    start_kinetic = 0.5 * squared_momentum();
    kinetic_rise = 0.0;
    lowest = 0.0;
    highest = 0.0;
    stage = 0u;
    steps = 0u;
    planned_steps = u32(table[settings.lengths_start + (draws & settings.lengths_mask)]);
    started = 1u;
    if settings.criterion != NO_CRITERION {
        for (var k = 0u; k < N; k++) {
            work[k] = select(0.0, (position[k] - entry(settings.centre_start, k)) / entry(0u, k), is_element(k));
            travel[k] = 0.0;
        }
        stretch_work(true);
        for (var k = 0u; k < N; k++) { origin[k] = work[k]; }
    }
}

fn end_trajectory(prior: Real, likelihood: Real) {
    if settings.microcanonical == 0u { kinetic_rise = 0.5 * squared_momentum() - start_kinetic; }
    let error = energy_error(kinetic_rise, prior - log_prior, likelihood - log_likelihood);
    let diverged = error > DIVERGENT_ERROR;
    if settings.criterion != NO_CRITERION { stat_criterion_slope = criterion_slope(); }
    stat_acceptance_rate = exp(min(-error, 0.0));
    stat_energy = start_kinetic - log_prior - log_likelihood;
    stat_energy_error = error;
    stat_n_steps = Real(steps);
    if select(uniform01() < stat_acceptance_rate, abs(error) < settings.tolerance, settings.tolerance > 0.0) & (settings.probing == 0u) {
        keep_candidate(prior, likelihood);
        stat_energy += error;
    }
    end_draw(diverged);
}

fn advance(prior: Real, likelihood: Real) {
    whiten_gradient();
    var ended = true;
    if agreed(started) == 0u {
        keep_candidate(prior, likelihood);
    } else {
        kick_part(2u);
        stage = select(stage + 1u, 0u, stage + 1u == settings.stages);
        steps += u32(stage == 0u);
        // The reversed trajectory would span as much, so giving up on it keeps the balance.
        let rise = (prior - log_prior) + (likelihood - log_likelihood);
        lowest = min(lowest, rise);
        highest = max(highest, rise);
        let lost = highest - lowest > settings.widest_span;
        ended = (steps == planned_steps) | lost;
        if settings.probing == 1u { ended |= criterion_slope() < 0.0; }
        if agreed(u32(ended)) == 1u { end_trajectory(prior, select(likelihood, IMPOSSIBLE, lost)); }
    }
    if agreed(u32(ended)) == 1u { begin_trajectory(); }
    kick_part(0u);
    let time = step * table[settings.stages_start + 3u * stage + 1u];
    drift(time);
    if settings.criterion != NO_CRITERION {
        for (var k = 0u; k < N; k++) { travel[k] = fma(time, momentum[k], travel[k]); }
    }
}
