//! Numbers at the precision of a plot, in one or two bytes each. `page/draws.js` unpacks them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};

/// The bytes of one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Grain {
    Coarse = 1,
    Fine = 2,
}

/// In little-endian bytes: the range as two f64, the grain, and each number's cell among equal cells of the range.
/// The highest code stands for a number that is outside the range or is NaN.
#[derive(Clone, Debug)]
pub(super) struct Packed(Vec<u8>);

const HEADER: usize = 17;

/// The least and the greatest finite value.
pub(super) fn extent(values: &[f64]) -> [f64; 2] {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], &value| [low.min(value), high.max(value)])
}

impl Packed {
    pub fn new(values: &[f64], grain: Grain) -> Self {
        Self::within(values, extent(values), grain)
    }

    pub fn within(values: &[f64], [low, high]: [f64; 2], grain: Grain) -> Self {
        let cells = u16::MAX >> (8 * (2 - grain as u32));
        let mut bytes = [&low.to_le_bytes()[..], &high.to_le_bytes(), &[grain as u8]].concat();
        for value in values {
            let cell = ((value - low) / (high - low) * f64::from(cells)) as u16;
            let code = if (low..=high).contains(value) { cell.min(cells - 1) } else { cells };
            bytes.extend(&code.to_le_bytes()[..grain as usize]);
        }
        Self(bytes)
    }

    /// The most bytes that `count` numbers take in the page, with their key.
    pub fn size(count: usize, grain: Grain) -> usize {
        (HEADER + count * grain as usize).div_ceil(3) * 4 + 15
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

#[cfg(test)]
pub(super) fn unpack(text: &serde_json::Value) -> Vec<f64> {
    let bytes = BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
    let [low, high] = [0, 8].map(|at| f64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()));
    let cells = 256f64.powi(bytes[16].into()) - 1.0;
    let codes = bytes[HEADER..]
        .chunks(bytes[16].into())
        .map(|code| code.iter().rfold(0.0, |sum, &byte| 256.0 * sum + f64::from(byte)));
    codes.map(|code| if code == cells { f64::NAN } else { low + (high - low) * (code + 0.5) / cells }).collect()
}
