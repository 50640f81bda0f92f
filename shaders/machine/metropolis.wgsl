// One proposal to a turn: a random walk, differential evolution, or the stretch move (Goodman and Weare 2010).

var<private> started: bool;
// The logarithm of the proposal's part in the acceptance ratio.
var<private> proposal_ratio: Real;
var<private> accepted_steps: u32;

var<private> stat_acceptance_rate: Real;

fn restart() {
    offer_position();
    join_group();
    started = false;
}

// Turns `direction` from another walker into the way from it, and gives the distance to go along that.
fn stretch() -> Real {
    let root = 1.0 + uniform01();
    let factor = 0.5 * root * root;
    proposal_ratio = settings.stretch_power * log(factor);
    for (var k = 0u; k < N; k++) { direction[k] = position[k] - direction[k]; }
    if settings.periodic == 1u {
        // A circle is cut opposite the other walker. No step could come back from beyond the cut.
        var crossings = 0.0;
        for (var k = 0u; k < N; k++) {
            let period = period_of(k);
            if (period > 0.0) & is_element(k) {
                direction[k] -= period * floor(direction[k] / period + 0.5);
                crossings += Real(factor * abs(direction[k]) > 0.5 * period);
            }
        }
        proposal_ratio = select(proposal_ratio, IMPOSSIBLE, team_sum(crossings) > 0.0);
    }
    return factor - 1.0;
}

fn advance(prior: Real, likelihood: Real) {
    let accepted = rises_by(log(uniform01()) - proposal_ratio, prior, likelihood);
    if accepted | !started { keep_candidate(prior, likelihood); }
    accepted_steps += u32(accepted);
    if end_step(!started) {
        stat_acceptance_rate = Real(accepted_steps) / Real(settings.steps);
        accepted_steps = 0u;
    }
    started = true;
    choose_direction();
    if settings.stretching == 1u {
        place_on_line(stretch());
    } else {
        let length = 1.0 + settings.jitter * (2.0 * uniform01() - 1.0);
        proposal_ratio = 0.0;
        place_on_line(select(length, -length, uniform01() < 0.5));
    }
}
