//! `exp`, `log` and `tanh` without branches or calls, so that loops over them vectorise.
//!
//! Each uses only correctly rounded steps, and so gives the same bits at every vector width.
//! The error is at most 1 ULP for `exp` and `log` and 3 ULP for `tanh`; the tests hold them to it.

/// The vector functions of `f32` and `f64`.
pub trait VectorMath: Sized {
    fn vector_exp(self) -> Self;
    fn vector_log(self) -> Self;
    fn vector_tanh(self) -> Self;
}

/// `1/2!, 1/3!, ..`: the series of `(e^r - 1 - r) / r²`.
const fn exp_series<const N: usize>() -> [f64; N] {
    let (mut series, mut factorial, mut i) = ([0.0; N], 1.0, 0);
    while i < N {
        factorial *= (i + 2) as f64;
        series[i] = 1.0 / factorial;
        i += 1;
    }
    series
}

/// `2/3, 2/5, ..`: the series of `(2 atanh(s) - 2s) / s³`, in powers of `s²`.
const fn log_series<const N: usize>() -> [f64; N] {
    let (mut series, mut i) = ([0.0; N], 0);
    while i < N {
        series[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    series
}

/// What `ln 2` exceeds the nearest `f64` by.
const LN_2_TAIL: f64 = 2.319_046_813_846_299_6e-17;

macro_rules! vector_math {
    ($T:ident, $Int:ident, $Bits:ident, exp_terms: $exp_terms:literal, log_terms: $log_terms:literal) => {
        const _: () = {
            use std::$T::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

            const FRACTION_BITS: u32 = $T::MANTISSA_DIGITS - 1;
            const BIAS: $Int = $T::MAX_EXP as $Int - 1;
            /// Adding this rounds a small number to an integer, which lands in the low bits.
            const ROUNDER: $T = (3u64 << (FRACTION_BITS - 1)) as $T;
            const LN_2_REST: $T = (std::f64::consts::LN_2 - LN_2 as f64 + LN_2_TAIL) as $T;

            #[inline(always)]
            fn horner<const N: usize>(x: $T, series: [f64; N]) -> $T {
                let mut sum = series[N - 1] as $T;
                for i in (0..N - 1).rev() {
                    sum = sum.mul_add(x, series[i] as $T);
                }
                sum
            }

            #[inline(always)]
            fn power_of_two(n: $Int) -> $T {
                $T::from_bits((n.wrapping_add(BIAS) << FRACTION_BITS) as $Bits)
            }

            /// `n` and `m` such that `e^x = 2^n (1 + m)`.
            #[inline(always)]
            fn split_exp(x: $T) -> ($Int, $T) {
                let rounded = x.mul_add(LOG2_E, ROUNDER);
                let n = rounded - ROUNDER;
                let r = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x));
                let m = (r * r).mul_add(horner(r, const { exp_series::<$exp_terms>() }), r);
                (rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as $Int, m)
            }

            impl VectorMath for $T {
                #[inline(always)]
                fn vector_exp(self) -> $T {
                    const LIMIT: $T = (BIAS + FRACTION_BITS as $Int + 2) as $T * LN_2;
                    let (n, m) = split_exp(self.clamp(-LIMIT, LIMIT));
                    // Two factors, so that the result can overflow or be subnormal.
                    (1.0 + m) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
                }

                #[inline(always)]
                fn vector_log(self) -> $T {
                    let subnormal = self < $T::MIN_POSITIVE;
                    let x = if subnormal { self / $T::EPSILON } else { self };
                    // x = 2^n (1 + f), with 1 + f between √½ and √2.
                    let n =
                        x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as $Int >> FRACTION_BITS;
                    let f = $T::from_bits(x.to_bits().wrapping_sub((n << FRACTION_BITS) as $Bits))
                        - 1.0;
                    let n = $T::from_bits(ROUNDER.to_bits().wrapping_add(n as $Bits)) - ROUNDER;
                    let n = if subnormal { n - FRACTION_BITS as $T } else { n };
                    // log(1 + f) = 2 atanh(s), arranged so that the exact `f` is added last.
                    let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
                    let series = horner(s * s, const { log_series::<$log_terms>() });
                    let small = s.mul_add((s * s).mul_add(series, half_square), n * LN_2_REST);
                    let log = n.mul_add(LN_2, f + (small - half_square));
                    let edge = if self < 0.0 { $T::NAN } else { self };
                    let edge = if self == 0.0 { $T::NEG_INFINITY } else { edge };
                    if (self > 0.0) & (self < $T::INFINITY) { log } else { edge }
                }

                #[inline(always)]
                fn vector_tanh(self) -> $T {
                    // Past this, the result rounds to 1.
                    const LIMIT: $T = (FRACTION_BITS + 5) as $T * LN_2;
                    let (n, m) = split_exp((2.0 * self.abs()).clamp(0.0, LIMIT));
                    let expm1 = m.mul_add(power_of_two(n), power_of_two(n) - 1.0);
                    (expm1 / (expm1 + 2.0)).copysign(self)
                }
            }
        };
    };
}

vector_math!(f32, i32, u32, exp_terms: 6, log_terms: 4);
vector_math!(f64, i64, u64, exp_terms: 12, log_terms: 10);

#[cfg(test)]
mod tests {
    use super::VectorMath;

    /// How many floats apart two results are, given their bits. NaN equals only NaN.
    fn ulps(got: f64, want: f64, bits: impl Fn(f64) -> u64) -> u64 {
        if got.is_nan() && want.is_nan() { 0 } else { bits(got).abs_diff(bits(want)) }
    }

    const EDGES: [f64; 6] = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

    fn worst_error(
        single: fn(f32) -> f32,
        double: fn(f64) -> f64,
        reference: fn(f64) -> f64,
    ) -> u64 {
        let singles =
            (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain(EDGES.map(|x| x as f32));
        let singles = singles
            .map(|x| ulps(single(x).into(), reference(x.into()), |y| (y as f32).to_bits().into()));
        let everywhere =
            (0..1u64 << 19).map(|i| f64::from_bits(i.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let moderate =
            (-200_000..200_000).flat_map(|i| [3.751e-3, 1.1e-5].map(|step| step * f64::from(i)));
        let doubles = everywhere.chain(moderate).chain(EDGES);
        let doubles = doubles.map(|x| ulps(double(x), reference(x), f64::to_bits));
        singles.chain(doubles).max().unwrap()
    }

    #[test]
    fn exp_is_within_one_ulp_over_its_whole_range() {
        assert!(worst_error(f32::vector_exp, f64::vector_exp, f64::exp) <= 1);
    }

    #[test]
    fn log_is_within_one_ulp_over_its_whole_range() {
        assert!(worst_error(f32::vector_log, f64::vector_log, f64::ln) <= 1);
    }

    /// The C library's `tanh` is itself 2 ULP off, so this corrects for the two roundings in it.
    fn careful_tanh(x: f64) -> f64 {
        let t = (2.0 * x.abs().clamp(0.0, 40.0)).exp_m1();
        let (sum, quotient) = (t + 2.0, t / (t + 2.0));
        let lost = t.min(2.0) - (sum - t.max(2.0));
        (quotient + (quotient.mul_add(-sum, t) - quotient * lost) / sum).copysign(x)
    }

    #[test]
    fn tanh_is_within_three_ulp_over_its_whole_range() {
        assert!(worst_error(f32::vector_tanh, f64::vector_tanh, careful_tanh) <= 3);
    }
}
