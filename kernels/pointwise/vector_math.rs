//! `exp`, `log` and their kin without branches or calls, so that loops over them vectorise.
//!
//! Each uses only correctly rounded steps, and so gives the same bits at every vector width.
//! The error is at most 1 ULP for `exp` and `log`, 2 ULP for `expm1` and `log1p`, and 3 ULP for
//! `tanh` and `sigmoid`; the tests hold them to it.

/// The vector functions of `f32` and `f64`.
pub trait VectorMath: Sized {
    fn vector_exp(self) -> Self;
    fn vector_log(self) -> Self;
    fn vector_tanh(self) -> Self;
    fn vector_expm1(self) -> Self;
    fn vector_log1p(self) -> Self;
    fn vector_sigmoid(self) -> Self;
    /// `log(1 + exp(self))`
    fn vector_softplus(self) -> Self;
    /// The polynomial with these coefficients, in rising powers.
    fn polynomial<const N: usize>(self, coefficients: [Self; N]) -> Self;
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

            const fn narrowed<const N: usize>(series: [f64; N]) -> [$T; N] {
                let (mut narrow, mut i) = ([0.0; N], 0);
                while i < N {
                    narrow[i] = series[i] as $T;
                    i += 1;
                }
                narrow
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
                let series = r.polynomial(const { narrowed(exp_series::<$exp_terms>()) });
                let m = (r * r).mul_add(series, r);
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
                    let series = (s * s).polynomial(const { narrowed(log_series::<$log_terms>()) });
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

                #[inline(always)]
                fn vector_expm1(self) -> $T {
                    // Outside these, the result rounds to -1 or overflows.
                    const LOW: $T = -((FRACTION_BITS + 5) as $T) * LN_2;
                    const HIGH: $T = (BIAS as $T + 1.25) * LN_2;
                    let (n, m) = split_exp(self.clamp(LOW, HIGH));
                    // Halved, since 2^n can overflow where the result does not.
                    let half = power_of_two(n.wrapping_sub(1));
                    let far = 2.0 * m.mul_add(half, half - 0.5);
                    (if n == 0 { m } else { far }).copysign(self)
                }

                #[inline(always)]
                fn vector_log1p(self) -> $T {
                    let sum = 1.0 + self;
                    let lost = (self - (sum - 1.0)) / sum;
                    (sum.vector_log() + if lost.is_nan() { 0.0 } else { lost }).copysign(self)
                }

                #[inline(always)]
                fn vector_sigmoid(self) -> $T {
                    let small = (-self.abs()).vector_exp();
                    (if self < 0.0 { small } else { 1.0 }) / (1.0 + small)
                }

                #[inline(always)]
                fn vector_softplus(self) -> $T {
                    let excess = (-self.abs()).vector_exp().vector_log1p();
                    excess + if self < 0.0 { 0.0 } else { self }
                }

                #[inline(always)]
                fn polynomial<const N: usize>(self, coefficients: [$T; N]) -> $T {
                    let mut sum = coefficients[N - 1];
                    for i in (0..N - 1).rev() {
                        sum = sum.mul_add(self, coefficients[i]);
                    }
                    sum
                }
            }
        };
    };
}

vector_math!(f32, i32, u32, exp_terms: 6, log_terms: 4);
vector_math!(f64, i64, u64, exp_terms: 12, log_terms: 10);
