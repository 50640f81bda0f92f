// Random numbers: xoshiro128++, started afresh for each draw by Threefry-4x32-20 from the seed,
// the chain and the draw. So a draw does not depend on threads, teams or dispatch lengths.

var<private> random0: u32;
var<private> random1: u32;
var<private> random2: u32;
var<private> random3: u32;

fn rotate(word: u32, bits: u32) -> u32 { return (word << bits) | (word >> (32u - bits)); }

fn seed_draw() {
    var key0 = settings.seed_low;
    var key1 = settings.seed_high;
    var key2 = 0u;
    var key3 = 0u;
    var key4 = key0 ^ key1 ^ 0x1bd11bdau;
    var a = chain + key0;
    var b = draws + key1;
    var c = 0u;
    var d = 0u;
    for (var group = 1u; group <= 5u; group++) {
        let odd = (group & 1u) == 1u;
        a += b; b = rotate(b, select(6u, 10u, odd)) ^ a; c += d; d = rotate(d, select(20u, 26u, odd)) ^ c;
        a += d; d = rotate(d, select(17u, 11u, odd)) ^ a; c += b; b = rotate(b, select(11u, 21u, odd)) ^ c;
        a += b; b = rotate(b, select(25u, 13u, odd)) ^ a; c += d; d = rotate(d, select(10u, 27u, odd)) ^ c;
        a += d; d = rotate(d, select(18u, 23u, odd)) ^ a; c += b; b = rotate(b, select(20u, 5u, odd)) ^ c;
        let spent = key0;
        key0 = key1; key1 = key2; key2 = key3; key3 = key4; key4 = spent;
        a += key0; b += key1; c += key2; d += key3 + group;
    }
    random0 = a; random1 = b; random2 = c; random3 = d;
}

fn random_word() -> u32 {
    let word = rotate(random0 + random3, 7u) + random0;
    let c = random2 ^ random0;
    let d = random3 ^ random1;
    random2 = c ^ (random1 << 9u);
    random3 = rotate(d, 11u);
    random1 ^= c;
    random0 ^= d;
    return word;
}

// Strictly inside (0, 1), also in f32.
fn as_unit(word: u32) -> Real { return (Real(word >> 9u) + 0.5) * (1.0 / 8388608.0); }

fn uniform01() -> Real { return as_unit(random_word()); }

fn random_below(count: u32) -> u32 { return min(u32(uniform01() * Real(count)), count - 1u); }
