// One slice step after another, along paths that another file lays: it defines `begin_path()`, which
// calls `begin_slice()`, and `place_candidate()` at `offset`. Its `advance` calls `advance_slices`.

// Before the first slice: the start's own density is wanted.
const STARTING = 7u;

var<private> proposal_prior: Real;
var<private> proposal_likelihood: Real;

fn restart() {
    offer_position();
    join_group();
    phase = STARTING;
}

fn advance_slices(prior: Real, likelihood: Real) {
    let starting = phase == STARTING;
    if starting | (phase == SHRINK) {
        proposal_prior = prior;
        proposal_likelihood = likelihood;
    }
    if !starting {
        advance_slice(rises_by(level, prior, likelihood));
        // The acceptance test has moved the candidate away from the proposal.
        if (settings.doubling == 1u) & (phase == ACCEPTED) { place_candidate(); }
    }
    if phase >= ACCEPTED {
        if phase != STUCK { keep_candidate(proposal_prior, proposal_likelihood); }
        end_step(starting);
        begin_path();
    }
    aim();
    place_candidate();
}
