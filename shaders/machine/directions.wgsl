// Steps along directions that the host chose. src/sampler/lines/mod.rs writes the table.
//
// `table` holds the directions; for each group of chains a schedule of their indices; a centre and a
// period (or 0) for each coordinate; and each group's target. A draw enters its group's schedule at
// random, and follows it for `steps` steps.

struct Settings {
    seed_low: u32,
    seed_high: u32,
    dimension: u32,
    // Steps in a draw. With none, a draw only evaluates its starting point.
    steps: u32,
    // If 1, a group's direction i lies along axis i, and the table holds only its length.
    along_axes: u32,
    schedule_start: u32,
    schedule_length: u32,
    // A draw enters the schedule at one of `entries` places, `entry_spacing` apart.
    entries: u32,
    entry_spacing: u32,
    periods_start: u32,
    periodic: u32,
    // Consecutive chains form groups of this size. The last group takes the rest.
    groups: u32,
    group_size: u32,
    targets_start: u32,

    // For slice.wgsl.
    doubling: u32,
    max_expansions: u32,

    // For metropolis.wgsl. A step's length varies by this share either way.
    jitter: Real,
    // If 1, the table holds other walkers, and a step stretches the way from one by a factor z. It
    // is accepted with the ratio of densities times z to this power.
    stretching: u32,
    stretch_power: Real,
}

// The target is prior * likelihood^power, where the log likelihood exceeds `threshold`.
var<private> power: Real;
var<private> threshold: Real;

var<private> log_prior: Real;
var<private> direction: Vector;
var<private> group: u32;
var<private> cursor: u32;
var<private> steps_left: u32;

fn join_group() {
    group = 0u;
    for (var later = 1u; later < settings.groups; later++) { group += u32(chain >= later * settings.group_size); }
    power = table[settings.targets_start + 2u * group];
    threshold = table[settings.targets_start + 2u * group + 1u];
}

// Whether the target's log density has risen from `position` by more than `wanted`.
fn rises_by(wanted: Real, prior: Real, likelihood: Real) -> bool {
    let rise = (prior - log_prior) + power * (likelihood - log_likelihood);
    return (rise > wanted) & (prior > IMPOSSIBLE) & (likelihood > threshold);
}

fn keep_candidate(prior: Real, likelihood: Real) {
    for (var k = 0u; k < N; k++) { position[k] = candidate[k]; }
    log_prior = prior;
    log_likelihood = likelihood;
}

// Counts a step, or the evaluation of the start. True if a draw then begins.
fn end_step(starting: bool) -> bool {
    steps_left = select(steps_left - 1u, settings.steps, starting);
    draws += u32(steps_left == 0u);
    let begins = starting | (steps_left == 0u);
    if begins {
        seed_draw();
        steps_left = settings.steps;
        cursor = random_below(settings.entries) * settings.entry_spacing;
    }
    return begins;
}

// Loads the next direction, and gives its index.
fn choose_direction() -> u32 {
    let line = u32(table[settings.schedule_start + group * settings.schedule_length + cursor]);
    cursor = select(cursor + 1u, 0u, cursor + 1u == settings.schedule_length);
    if settings.along_axes == 1u {
        let axis = line - group * settings.dimension;
        let length = table[line];
        for (var k = 0u; k < N; k++) { direction[k] = select(0.0, length, element(k) == axis); }
    } else {
        let start = line * settings.dimension;
        for (var k = 0u; k < N; k++) { direction[k] = table[start + element(k)]; }
    }
    return line;
}

fn period_of(k: u32) -> Real { return table[settings.periods_start + 2u * element(k) + 1u]; }

fn place_on_line(distance: Real) {
    for (var k = 0u; k < N; k++) { candidate[k] = fma(distance, direction[k], position[k]); }
    if settings.periodic == 1u {
        for (var k = 0u; k < N; k++) {
            let centre = table[settings.periods_start + 2u * element(k)];
            let period = period_of(k);
            if period > 0.0 { candidate[k] -= period * floor((candidate[k] - centre) / period + 0.5); }
        }
    }
}
