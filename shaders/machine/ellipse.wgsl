// Elliptical slice sampling (Murray, Adams and MacKay 2010), among coordinate slices.
//
// An axis of length 0 in the table has a standard normal prior. At its turn, all such coordinates move
// together, around an ellipse through a fresh draw from their prior. `offset` is then in whole turns.

var<private> on_ellipse: bool;

fn is_gaussian(k: u32) -> bool { return is_element(k) & (table[element(k)] == 0.0); }

fn begin_path() {
    let line = choose_direction();
    on_ellipse = table[line] == 0.0;
    begin_slice();
    if on_ellipse {
        // The first bracket is the whole ellipse, which neither grows nor needs doubling's test.
        left_budget = 0u;
        right_budget = 0u;
        doubled_width = 1.0;
        begin_normals();
        for (var k = 0u; k < N; k += 2u) {
            draw_normals(k);
            direction[k] = first_normal;
            if k + 1u < N { direction[k + 1u] = second_normal; }
        }
    }
}

fn place_candidate() {
    place_on_line(select(offset, 0.0, on_ellipse));
    // A GPU's sine bounds only its absolute error, and only from -pi to pi.
    let angle = select(0.0, 6.2831853 * (offset - floor(offset + 0.5)), on_ellipse);
    let sine = select(sin(angle), angle * (1.0 - angle * angle * (1.0 / 6.0)), abs(angle) < 0.01);
    let cosine = select(cos(angle), sqrt(1.0 - sine * sine), abs(angle) < 1.0);
    for (var k = 0u; k < N; k++) {
        if is_gaussian(k) { candidate[k] = fma(sine, direction[k], cosine * position[k]); }
    }
}

// The ellipse keeps the Gaussian part of the prior by itself, so the slice leaves that part out.
fn advance(prior: Real, likelihood: Real) {
    var share = 0.0;
    for (var k = 0u; k < N; k++) {
        if is_gaussian(k) { share = fma(candidate[k], candidate[k], share); }
    }
    let squares = team_sum(share);
    advance_slices(select(IMPOSSIBLE, prior + 0.5 * squares, prior > IMPOSSIBLE), likelihood);
}
