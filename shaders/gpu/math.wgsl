// The primitives that WGSL lacks, or has only with too few digits.

const PI = 3.141592653589793;

fn number(x: f32) -> f32 { return x; }

// WGSL has no way to write a NaN, so its bits come from the host.
fn not_a_number() -> f32 { return bitcast<f32>(control.nan_bits); }

fn square(x: f32) -> f32 { return x * x; }

fn reciprocal(x: f32) -> f32 { return 1.0 / x; }

// The place of an entry in a lower triangle that is stored row after row.
fn packed(row: u32, column: u32) -> u32 { return row * (row + 1u) / 2u + column; }

// log(1 + x) for |x| up to 1/4, as 2 atanh(x / (2 + x)).
fn log1p_series(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let q = s * s;
    return 2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (0.2 + q * (1.0 / 7.0))));
}

// A GPU's `log` bounds only its absolute error near 1.
fn logarithm(x: f32) -> f32 { return select(log(x), log1p_series(x - 1.0), abs(x - 1.0) < 0.25); }

fn log1p(x: f32) -> f32 { return select(log(1.0 + x), log1p_series(x), abs(x) < 0.25); }

fn expm1(x: f32) -> f32 {
    let series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0))))));
    return select(exp(x) - 1.0, series, abs(x) < 0.25);
}

fn logistic(x: f32) -> f32 { return 1.0 / (1.0 + exp(select(-x, 88.0, x < -88.0))); }

fn softplus(x: f32) -> f32 {
    let small = exp(-abs(x));
    return max(x, 0.0) + select(log(1.0 + small), small * (1.0 - small * (0.5 - small * (1.0 / 3.0))), small < 0.01);
}

// A GPU's `sin` and `cos` are accurate only within [-pi, pi]. The turn is split in three, of which
// the first two have few enough bits to multiply exactly.
fn within_a_turn(x: f32) -> f32 {
    let turns = round(x * (0.5 / PI));
    return fma(turns, -3.0199160505e-7, fma(turns, -1.93500518798828125e-3, fma(turns, -6.28125, x)));
}

fn sine(x: f32) -> f32 {
    let r = within_a_turn(x);
    let q = r * r;
    // Near 0 the built-in bounds only its absolute error.
    return select(sin(r), r * (1.0 - q * (1.0 / 6.0 - q * (1.0 / 120.0 - q * (1.0 / 5040.0)))), abs(r) < 0.5);
}

fn cosine(x: f32) -> f32 { return cos(within_a_turn(x)); }

fn erfc(x: f32) -> f32 {
    // A least-squares fit to log(erfc(x) e^(x^2) / t), off by less than 1e-7 for |x| up to 13.
    let t = 2.0 / (2.0 + abs(x));
    let u = 2.0 * t - 1.0;
    let high = 8.717808872e-3 + u * (1.746451948e-3 + u * (-2.053232165e-3 + u * (-1.760972955e-4 + u * 3.193462326e-4)));
    let fit = -0.6717940569 + u * (0.672642529 + u * (4.734260216e-2 + u * (-4.687942937e-2 + u * (-9.865839966e-3 + u * high))));
    let tail = t * exp(fit - x * x);
    return select(tail, 2.0 - tail, x < 0.0);
}

fn erf(x: f32) -> f32 {
    let q = x * x;
    let series = 1.128379167 * x * (1.0 - q * (1.0 / 3.0 - q * (0.1 - q * (1.0 / 42.0 - q * (1.0 / 216.0 - q * (1.0 / 1320.0))))));
    return select(1.0 - erfc(x), series, abs(x) < 0.5);
}

// Stirling's series, reached from small arguments by recurrence and from negative ones by reflection.
fn lgamma(x: f32) -> f32 {
    let positive = select(x, 1.0 - x, x < 0.0);
    let small = positive < 4.0;
    let z = select(positive, positive + 4.0, small);
    let product = select(1.0, positive * (positive + 1.0) * (positive + 2.0) * (positive + 3.0), small);
    let q = 1.0 / (z * z);
    let series = (1.0 / 12.0 - q * (1.0 / 360.0 - q * (1.0 / 1260.0))) / z;
    let value = (z - 0.5) * log(z) - z + 0.9189385332 + series - log(product);
    return select(value, log(PI / abs(sine(PI * (x - round(x))))) - value, x < 0.0);
}
