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

pub struct DrawStream(Xoshiro128PlusPlus);

impl DrawStream {
    pub fn new(seed: u64, chain: u32, draw: u32) -> Self {
        let words = threefry([seed as u32, (seed >> 32) as u32, 0, 0], [chain, draw, 0, 0]);
        Self(Xoshiro128PlusPlus::from_seed(bytemuck::cast(words.map(u32::to_le_bytes))))
    }

    pub fn uniform(&mut self) -> f64 {
        (f64::from(self.0.next_u32() >> 9) + 0.5) / 8_388_608.0
    }

    pub fn below(&mut self, count: u32) -> u32 {
        (self.uniform() * f64::from(count)) as u32
    }
}

#[test]
fn threefry_gives_the_known_answer_of_random123() {
    assert_eq!(threefry([0; 4], [0; 4]), [0x9c6c_a96a, 0xe17e_ae66, 0xfc10_ecd4, 0x5256_a7d8]);
}
