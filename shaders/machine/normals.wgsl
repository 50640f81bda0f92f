// Standard normal numbers for a vector's elements, two at a time. Each is keyed by its element's
// number, so that each lane of a team makes only its own.

var<private> normal_key0: u32;
var<private> normal_key1: u32;
var<private> first_normal: Real;
var<private> second_normal: Real;

fn begin_normals() {
    normal_key0 = random_word();
    normal_key1 = random_word();
}

// For elements k and k + 1, by Threefry-2x32-13 and then Box and Muller.
fn draw_normals(k: u32) {
    let key0 = normal_key0;
    let key1 = normal_key1;
    let key2 = key0 ^ key1 ^ 0x1bd11bdau;
    var a = element(k) + key0;
    var b = key1;
    a += b; b = rotate(b, 13u) ^ a; a += b; b = rotate(b, 15u) ^ a;
    a += b; b = rotate(b, 26u) ^ a; a += b; b = rotate(b, 6u) ^ a;
    a += key1; b += key2 + 1u;
    a += b; b = rotate(b, 17u) ^ a; a += b; b = rotate(b, 29u) ^ a;
    a += b; b = rotate(b, 16u) ^ a; a += b; b = rotate(b, 24u) ^ a;
    a += key2; b += key0 + 2u;
    a += b; b = rotate(b, 13u) ^ a; a += b; b = rotate(b, 15u) ^ a;
    a += b; b = rotate(b, 26u) ^ a; a += b; b = rotate(b, 6u) ^ a;
    a += key0; b += key1 + 3u;
    a += b; b = rotate(b, 17u) ^ a;
    // A GPU's logarithm may come out positive just below 1.
    let radius = sqrt(max(-2.0 * log(as_unit(a)), 0.0));
    let angle = 6.2831853 * (as_unit(b) - 0.5);
    first_normal = radius * cos(angle);
    second_normal = radius * sin(angle);
}
