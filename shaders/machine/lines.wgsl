// Slice steps along lines that the host chose: coordinate, hit-and-run and nested slice sampling.
//
// `table` holds the directions, then a schedule of their indices, then a centre and a period (or 0)
// for each coordinate. A draw enters the schedule at random and follows it for `steps` steps.
// src/sampler/lines/mod.rs writes the table.

struct Settings {
    seed_low: u32,
    seed_high: u32,
    dimension: u32,
    // Slice steps in a draw. With none, a draw only evaluates its starting point.
    steps: u32,
    doubling: u32,
    max_expansions: u32,
    // The target is prior * likelihood^power, where the log likelihood exceeds `threshold`.
    power: Real,
    threshold: Real,
    // If 1, direction i lies along axis i and the table holds only its length.
    along_axes: u32,
    schedule_start: u32,
    schedule_length: u32,
    // Chains from this one on follow a second schedule, which comes after the first.
    second_half: u32,
    periods_start: u32,
    // A draw enters the schedule at one of `entries` places, `entry_spacing` apart.
    entries: u32,
    entry_spacing: u32,
    periodic: u32,
}

// Before the first slice: the start's own density is wanted.
const STARTING = 7u;

var<private> log_prior: Real;
var<private> direction: Vector;
var<private> cursor: u32;
var<private> steps_left: u32;
var<private> proposal_prior: Real;
var<private> proposal_likelihood: Real;

fn restart() {
    offer_position();
    phase = STARTING;
}

fn begin_draw() {
    seed_draw();
    steps_left = settings.steps;
    cursor = random_below(settings.entries) * settings.entry_spacing;
}

fn choose_direction() {
    let schedule = settings.schedule_start + select(0u, settings.schedule_length, chain >= settings.second_half);
    let line = u32(table[schedule + cursor]);
    cursor = select(cursor + 1u, 0u, cursor + 1u == settings.schedule_length);
    if settings.along_axes == 1u {
        for (var k = 0u; k < N; k++) { direction[k] = select(0.0, table[element(k)], element(k) == line); }
    } else {
        let start = line * settings.dimension;
        for (var k = 0u; k < N; k++) { direction[k] = table[start + element(k)]; }
    }
}

fn place_candidate() {
    for (var k = 0u; k < N; k++) { candidate[k] = fma(offset, direction[k], position[k]); }
    if settings.periodic == 1u {
        for (var k = 0u; k < N; k++) {
            let centre = table[settings.periods_start + 2u * element(k)];
            let period = table[settings.periods_start + 2u * element(k) + 1u];
            if period > 0.0 { candidate[k] -= period * floor((candidate[k] - centre) / period + 0.5); }
        }
    }
}

fn advance(prior: Real, likelihood: Real) {
    let starting = phase == STARTING;
    if starting | (phase == SHRINK) {
        proposal_prior = prior;
        proposal_likelihood = likelihood;
    }
    if !starting {
        let rise = (prior - log_prior) + settings.power * (likelihood - log_likelihood);
        advance_slice((rise > level) & (prior > IMPOSSIBLE) & (likelihood > settings.threshold));
        // The acceptance test has moved the candidate away from the proposal.
        if (settings.doubling == 1u) & (phase == ACCEPTED) { place_candidate(); }
    }
    if phase >= ACCEPTED {
        if phase != STUCK {
            for (var k = 0u; k < N; k++) { position[k] = candidate[k]; }
            log_prior = proposal_prior;
            log_likelihood = proposal_likelihood;
        }
        steps_left = select(steps_left - 1u, settings.steps, starting);
        draws += u32(steps_left == 0u);
        if starting | (steps_left == 0u) { begin_draw(); }
        choose_direction();
        begin_slice();
    }
    aim();
    place_candidate();
}
