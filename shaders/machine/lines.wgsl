// Slices along straight lines: coordinate, hit-and-run, block, ensemble, tempered and nested sampling.

fn begin_path() {
    choose_direction();
    begin_slice();
}

fn place_candidate() { place_on_line(offset); }

fn advance(prior: Real, likelihood: Real) { advance_slices(prior, likelihood); }
