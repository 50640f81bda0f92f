// Multinomial NUTS in Stan's form, one leapfrog step to a turn.
//
// The states of a draw are numbered in the order visited, from 0 for the start. The set bits of
// their count name the finished spans, and the highest is the old tree. So joining a subtree to
// the old tree is the same code as joining two spans inside a subtree.

struct Settings {
    seed_low: u32,
    seed_high: u32,
    dimension: u32,
    rank: u32,
    slowdowns_start: u32,
    step_size: Real,
    max_depth: u32,
}

// The twin of `MAX_DEPTH` in src/sampler/gradient/nuts.rs.
const MAX_DEPTH = 10u;

// The trajectory grows at `candidate`. This is its other end, whose momentum is the old tree's first.
var<private> far_position: Vector;
var<private> far_gradient: Vector;

// One finished span for each level, and the span being joined to them, which ends at `momentum`.
var<private> firsts: array<Real, MAX_DEPTH * LENGTH>;
var<private> lasts: array<Real, MAX_DEPTH * LENGTH>;
var<private> sums: array<Real, MAX_DEPTH * LENGTH>;
var<private> span_first: Vector;
var<private> span_sum: Vector;

// The old tree's pick is `position`. This is the new subtree's.
var<private> pick: Vector;
var<private> pick_gradient: Vector;
var<private> pick_prior: Real;
var<private> pick_likelihood: Real;
var<private> pick_error: Real;
var<private> tree_log_weight: Real;
var<private> subtree_log_weight: Real;

var<private> start_prior: Real;
var<private> start_likelihood: Real;
var<private> start_kinetic: Real;
var<private> position_error: Real;
var<private> acceptance_sum: Real;
var<private> states: u32;
// The old tree has 2^depth states.
var<private> depth: u32;

var<private> stat_tree_depth: Real;
var<private> count_saturations: u32;

fn restart() {
    offer_position();
    states = 0u;
}

fn log_add(a: Real, b: Real) -> Real { return max(a, b) + log(1.0 + exp(-abs(a - b))); }

// Puts the span of `level` in front of the current one, and says whether all three checks pass.
fn join(level: u32) -> bool {
    var whole_first = 0.0;
    var whole_last = 0.0;
    var early_first = 0.0;
    var early_last = 0.0;
    var late_first = 0.0;
    var late_last = 0.0;
    for (var k = 0u; k < N; k++) {
        let first = firsts[level * N + k];
        let last = lasts[level * N + k];
        let whole = sums[level * N + k] + span_sum[k];
        let early = sums[level * N + k] + span_first[k];
        let late = last + span_sum[k];
        whole_first = fma(whole, first, whole_first);
        whole_last = fma(whole, momentum[k], whole_last);
        early_first = fma(early, first, early_first);
        early_last = fma(early, span_first[k], early_last);
        late_first = fma(late, last, late_first);
        late_last = fma(late, momentum[k], late_last);
        span_first[k] = first;
        span_sum[k] = whole;
    }
    let at_first = least_team_sum(whole_first, early_first, late_first);
    return min(at_first, least_team_sum(whole_last, early_last, late_last)) > 0.0;
}

fn store_span(level: u32) {
    for (var k = 0u; k < N; k++) {
        firsts[level * N + k] = span_first[k];
        lasts[level * N + k] = momentum[k];
        sums[level * N + k] = span_sum[k];
    }
}

fn begin_span() {
    for (var k = 0u; k < N; k++) {
        span_first[k] = momentum[k];
        span_sum[k] = momentum[k];
    }
}

// Joins state number `leaf` to the spans that it completes, and stores the result. Gives the lowest
// level at which they turned back, or MAX_DEPTH.
fn add_to_spans(leaf: u32) -> u32 {
    begin_span();
    var turned_at = MAX_DEPTH;
    // The bits of `leaf` up to its first zero.
    let carries = leaf ^ (leaf + 1u);
    for (var level = 0u; level < settings.max_depth; level++) {
        if (carries >> level) > 1u {
            if !join(level) { turned_at = min(turned_at, level); }
        } else if (carries >> level) == 1u {
            store_span(level);
        }
    }
    return turned_at;
}

// Finishes the leapfrog step to state number `leaf`, and says whether the tree has ended.
fn add_leaf(leaf: u32, prior: Real, likelihood: Real) -> bool {
    kick(0.5 * step);
    let error = energy_error(0.5 * squared_momentum() - start_kinetic, prior - start_prior, likelihood - start_likelihood);
    let turned_at = add_to_spans(leaf);
    let diverged = error > DIVERGENT_ERROR;
    var ended = diverged | (turned_at < depth);
    acceptance_sum += exp(min(-error, 0.0));
    states++;

    if !ended {
        subtree_log_weight = log_add(subtree_log_weight, -error);
        if uniform01() < exp(-error - subtree_log_weight) {
            for (var k = 0u; k < N; k++) {
                pick[k] = candidate[k];
                pick_gradient[k] = gradient[k];
            }
            pick_prior = prior;
            pick_likelihood = likelihood;
            pick_error = error;
        }
        if states == (2u << depth) {
            if uniform01() < exp(min(subtree_log_weight - tree_log_weight, 0.0)) {
                for (var k = 0u; k < N; k++) {
                    position[k] = pick[k];
                    position_gradient[k] = pick_gradient[k];
                }
                log_prior = pick_prior;
                log_likelihood = pick_likelihood;
                position_error = pick_error;
            }
            tree_log_weight = log_add(tree_log_weight, subtree_log_weight);
            let turned = turned_at == depth;
            depth++;
            ended = turned | (depth == settings.max_depth);
            count_saturations += u32(ended & !turned);
        }
    }
    if ended {
        stat_acceptance_rate = acceptance_sum / Real(leaf);
        stat_energy = start_kinetic + position_error - start_prior - start_likelihood;
        stat_n_steps = Real(leaf);
        stat_tree_depth = Real(depth);
        end_draw(diverged);
    }
    return ended;
}

fn begin_tree() {
    launch();
    for (var k = 0u; k < N; k++) {
        far_position[k] = position[k];
        far_gradient[k] = position_gradient[k];
    }
    begin_span();
    store_span(0u);
    start_prior = log_prior;
    start_likelihood = log_likelihood;
    start_kinetic = 0.5 * squared_momentum();
    position_error = 0.0;
    tree_log_weight = 0.0;
    acceptance_sum = 0.0;
    states = 1u;
    depth = 0u;
}

// Goes on from the trajectory's other end.
fn turn_round() {
    step = -step;
    for (var k = 0u; k < N; k++) {
        let x = far_position[k];
        let g = far_gradient[k];
        far_position[k] = candidate[k];
        far_gradient[k] = gradient[k];
        candidate[k] = x;
        gradient[k] = g;
    }
    for (var level = 0u; level < settings.max_depth; level++) {
        if level == depth {
            for (var k = 0u; k < N; k++) {
                let far = firsts[level * N + k];
                firsts[level * N + k] = momentum[k];
                lasts[level * N + k] = far;
                momentum[k] = far;
            }
        }
    }
}

fn advance(prior: Real, likelihood: Real) {
    whiten_gradient();
    let leaf = agreed(states);
    var ended = true;
    if leaf == 0u { keep_candidate(prior, likelihood); } else { ended = add_leaf(leaf, prior, likelihood); }
    if agreed(u32(ended)) == 1u { begin_tree(); }
    if states == (1u << depth) {
        subtree_log_weight = IMPOSSIBLE;
        if uniform01() < 0.5 { turn_round(); }
    }
    kick(0.5 * step);
    drift(step);
}
