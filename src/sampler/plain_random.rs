//! shaders/machine/random.wgsl in plain Rust, for tests that follow a machine draw for draw.

use rand::rngs::Xoshiro128PlusPlus;
use rand::{Rng, SeedableRng};

fn threefry(key: [u32; 4], counter: [u32; 4]) -> [u32; 4] {
    const ROTATIONS: [[u32; 2]; 8] = [[10, 26], [11, 21], [13, 27], [23, 5], [6, 20], [17, 11], [25, 10], [18, 20]];
    let keys = [key[0], key[1], key[2], key[3], key.iter().fold(0x1bd1_1bda, |parity, word| parity ^ word)];
    let mut x: [u32; 4] = std::array::from_fn(|i| counter[i].wrapping_add(keys[i]));
    for round in 0..20 {
        for ((a, b), bits) in
            [0, 2].into_iter().zip(if round % 2 == 0 { [1, 3] } else { [3, 1] }).zip(ROTATIONS[round % 8])
        {
            x[a] = x[a].wrapping_add(x[b]);
            x[b] = x[b].rotate_left(bits) ^ x[a];
        }
        if round % 4 == 3 {
            let injection = round / 4 + 1;
            x = std::array::from_fn(|i| x[i].wrapping_add(keys[(injection + i) % 5]));
            x[3] = x[3].wrapping_add(injection as u32);
        }
    }
    x
}

fn unit(word: u32) -> f64 {
    (f64::from(word >> 9) + 0.5) / 8_388_608.0
}

pub struct DrawStream(Xoshiro128PlusPlus);

impl DrawStream {
    pub fn new(seed: u64, chain: u32, draw: u32) -> Self {
        let words = threefry([seed as u32, (seed >> 32) as u32, 0, 0], [chain, draw, 0, 0]);
        Self(Xoshiro128PlusPlus::from_seed(bytemuck::cast(words.map(u32::to_le_bytes))))
    }

    pub fn uniform(&mut self) -> f64 {
        unit(self.0.next_u32())
    }

    /// As `launch` in shaders/machine/dynamics.wgsl makes them.
    pub fn normals(&mut self, count: usize) -> Vec<f64> {
        let [first, second] = [self.0.next_u32(), self.0.next_u32()];
        let keys = [first, second, first ^ second ^ 0x1bd1_1bda];
        let pair = |element: usize| {
            let (mut a, mut b) = ((element as u32).wrapping_add(keys[0]), keys[1]);
            for round in 0..13 {
                a = a.wrapping_add(b);
                b = b.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ a;
                if round % 4 == 3 {
                    let injection = round / 4 + 1;
                    (a, b) = (
                        a.wrapping_add(keys[injection % 3]),
                        b.wrapping_add(keys[(injection + 1) % 3]).wrapping_add(injection as u32),
                    );
                }
            }
            let (radius, angle) = ((-2.0 * unit(a).ln()).sqrt(), f64::from(std::f32::consts::TAU) * (unit(b) - 0.5));
            [radius * angle.cos(), radius * angle.sin()]
        };
        (0..count).step_by(2).flat_map(pair).take(count).collect()
    }

    pub fn below(&mut self, count: u32) -> u32 {
        (self.uniform() * f64::from(count)) as u32
    }
}

#[test]
fn threefry_gives_the_known_answer_of_random123() {
    assert_eq!(threefry([0; 4], [0; 4]), [0x9c6c_a96a, 0xe17e_ae66, 0xfc10_ecd4, 0x5256_a7d8]);
}
