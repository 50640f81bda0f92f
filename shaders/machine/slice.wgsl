// One univariate slice step (Neal 2003, figures 3 to 6) along a line whose current point is at 0
// and whose first bracket has width 1.
//
// After `begin_slice()`, evaluate the line at `offset` and pass the answer to `advance_slice()`,
// until `phase` is ACCEPTED (at `offset`) or STUCK.

const GROW_LEFT = 0u;
const GROW_RIGHT = 1u;
const SHRINK = 2u;
const TEST_LEFT = 3u;
const TEST_RIGHT = 4u;
const ACCEPTED = 5u;
const STUCK = 6u;

// What is known of an end of a bracket.
const OUTSIDE = 0u;
const INSIDE = 1u;
const UNKNOWN = 2u;

// Enough to narrow a bracket by 1e-21.
const MAX_SHRINKS = 100u;

var<private> phase: u32;
var<private> offset: Real;
// The slice's height, relative to the current point: in f32, `log density + log u` can lose log u.
var<private> level: Real;
var<private> left: Real;
var<private> right: Real;
// How many more times each end may be evaluated.
var<private> left_budget: u32;
var<private> right_budget: u32;
var<private> expansions: u32;
var<private> shrinks: u32;

// The bracket as doubling left it, and the copy that the acceptance test halves.
var<private> doubled_left: Real;
var<private> doubled_width: Real;
var<private> left_side: u32;
var<private> right_side: u32;
var<private> test_left: Real;
var<private> test_width: Real;
var<private> test_left_side: u32;
var<private> test_right_side: u32;
var<private> test_parted: bool;
var<private> proposal: Real;

var<private> count_expansions: u32;
var<private> count_shrinks: u32;
var<private> count_expansion_caps: u32;
var<private> count_shrink_caps: u32;

fn begin_slice() {
    // A GPU's logarithm may come out positive just below 1.
    level = min(log(uniform01()), -1e-8);
    left = -uniform01();
    right = left + 1.0;
    expansions = 0u;
    shrinks = 0u;
    left_budget = 0u;
    right_budget = 0u;
    if settings.doubling == 1u {
        left_budget = 1u;
        right_budget = 1u;
    } else if settings.max_expansions > 0u {
        left_budget = random_below(settings.max_expansions + 1u);
        right_budget = settings.max_expansions - left_budget;
    }
    phase = SHRINK;
}

fn count_expansion() {
    expansions++;
    count_expansions++;
    count_expansion_caps += u32(expansions == settings.max_expansions);
}

fn step_out(inside: bool) {
    if phase == GROW_LEFT {
        left_budget = select(0u, left_budget - 1u, inside);
        left -= Real(inside);
    } else {
        right_budget = select(0u, right_budget - 1u, inside);
        right += Real(inside);
    }
    if inside { count_expansion(); }
}

fn double(inside: bool) {
    if phase == GROW_LEFT {
        left_budget = 0u;
        left_side = u32(inside);
    } else {
        right_budget = 0u;
        right_side = u32(inside);
    }
    let open = (left_side | right_side) == INSIDE;
    if (right_budget == 0u) & open & (expansions < settings.max_expansions) {
        let width = right - left;
        if uniform01() < 0.5 {
            left -= width;
            left_budget = 1u;
        } else {
            right += width;
            right_budget = 1u;
        }
        count_expansion();
    }
    doubled_left = left;
    doubled_width = Real(1u << expansions);
}

fn shrink(rejected: Real) {
    left = select(left, rejected, rejected < 0.0);
    right = select(rejected, right, rejected < 0.0);
    shrinks++;
    count_shrinks++;
    count_shrink_caps += u32(shrinks == MAX_SHRINKS);
    phase = select(SHRINK, STUCK, shrinks == MAX_SHRINKS);
}

fn begin_test() {
    proposal = offset;
    test_left = doubled_left;
    test_width = doubled_width;
    test_left_side = left_side;
    test_right_side = right_side;
    test_parted = false;
    phase = TEST_LEFT;
}

// Whether doubling from the proposal would have gone on past the test's bracket.
fn test_cleared() -> bool { return !test_parted | (test_left_side == INSIDE) | (test_right_side == INSIDE); }

// Halves the test's bracket for as long as that needs no evaluation.
fn run_test() {
    while test_cleared() & (test_width > 1.5) {
        test_width *= 0.5;
        let middle = test_left + test_width;
        test_parted |= (0.0 < middle) != (proposal < middle);
        if proposal < middle {
            test_right_side = UNKNOWN;
        } else {
            test_left = middle;
            test_left_side = UNKNOWN;
        }
    }
    if test_cleared() {
        offset = proposal;
        phase = ACCEPTED;
    } else if test_left_side == UNKNOWN {
        offset = test_left;
        phase = TEST_LEFT;
    } else if test_right_side == UNKNOWN {
        offset = test_left + test_width;
        phase = TEST_RIGHT;
    } else {
        shrink(proposal);
    }
}

fn advance_slice(inside: bool) {
    if phase < SHRINK {
        if settings.doubling == 1u { double(inside); } else { step_out(inside); }
    } else if (phase == SHRINK) & !inside {
        shrink(offset);
    } else if settings.doubling == 0u {
        phase = ACCEPTED;
    } else {
        if phase == TEST_LEFT { test_left_side = u32(inside); }
        if phase == TEST_RIGHT { test_right_side = u32(inside); }
        if phase == SHRINK { begin_test(); }
        run_test();
    }
}

// Chooses the next `offset`, unless the acceptance test has.
fn aim() {
    if phase <= SHRINK {
        offset = left + uniform01() * (right - left);
        phase = SHRINK;
        if right_budget > 0u { offset = right; phase = GROW_RIGHT; }
        if left_budget > 0u { offset = left; phase = GROW_LEFT; }
    }
}
