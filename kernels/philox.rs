//! The Philox4x32-10 generator of Salmon, Moraes, Dror and Shaw (SC '11).
//!
//! A block of random bits is a pure function of a key and a counter, so threads and devices can
//! each compute their own part of one stream.

use std::f64::consts::TAU;

use super::pointwise::vector_math::VectorMath;
use crate::DType;

/// A place in a stream of random blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Philox {
    pub key: u64,
    pub counter: u64,
}

impl Philox {
    /// Elements `2i` and `2i + 1` of an array come from block `i`, whatever its dtype.
    pub const ELEMENTS_PER_BLOCK: usize = 2;

    /// The 128 bits that lie `index` blocks further on.
    #[inline(always)]
    pub fn block(self, index: u64) -> [u64; 2] {
        let counter = self.counter.wrapping_add(index);
        let mut words = [counter as u32, (counter >> 32) as u32, 0, 0];
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        for _ in 0..10 {
            let low = u64::from(words[0]) * 0xD251_1F53;
            let high = u64::from(words[2]) * 0xCD9E_8D57;
            words = [
                (high >> 32) as u32 ^ words[1] ^ key[0],
                high as u32,
                (low >> 32) as u32 ^ words[3] ^ key[1],
                low as u32,
            ];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        [0, 2].map(|i| u64::from(words[i]) | u64::from(words[i + 1]) << 32)
    }

    /// Two numbers in `0..1`, with no more bits than `dtype` holds, so that none rounds up to 1.
    #[inline(always)]
    pub(super) fn uniform(self, index: u64, dtype: DType) -> [f64; 2] {
        let digits = Self::digits(dtype);
        self.block(index)
            .map(|bits| (bits >> (64 - digits)) as i64 as f64 / (1i64 << digits) as f64)
    }

    /// Two standard normal numbers, by the Box-Muller transform.
    #[inline(always)]
    pub(super) fn normal(self, index: u64) -> [f64; 2] {
        let [u, v] = self.uniform(index, DType::F64);
        let radius = (-2.0 * (1.0 - u).vector_log()).sqrt();
        let (sin, cos) = (TAU * v).sin_cos();
        [radius * cos, radius * sin]
    }

    pub(super) fn digits(dtype: DType) -> u32 {
        match dtype {
            DType::F16 => half::f16::MANTISSA_DIGITS,
            DType::BF16 => half::bf16::MANTISSA_DIGITS,
            DType::F32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Philox;

    #[test]
    fn the_first_block_is_the_published_one() {
        let block = Philox { key: 0, counter: 0 }.block(0);
        assert_eq!(block, [0xe169_c58d_6627_e8d5, 0x9b00_dbd8_bc57_ac4c]);
    }
}
