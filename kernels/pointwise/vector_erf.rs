//! The error function and GELU, without branches or calls, in the manner of `vector_math`.
//!
//! The error is at most 2 ULP for `erf`, and 6 ULP for `erfc` and GELU, far into their tails.

use super::vector_math::VectorMath;

/// The vector functions of `f32` and `f64` that rest on the normal distribution.
pub trait VectorErf: Sized {
    fn vector_erf(self) -> Self;
    fn vector_erfc(self) -> Self;
    fn vector_gelu(self) -> Self;
    fn vector_gelu_slope(self) -> Self;
}

/// Past `limit`, `exp(-x²)` is zero. The lists are Chebyshev interpolants, in rising powers:
/// - `erf`, of `erf(x) / x - 1` in `x²`, for `x` up to 1;
/// - `erfc`, of `(x + 3) exp(x²) erfc(x)` in `x / (x + 3) - 1/2`, for `x` from 0 to `limit`.
macro_rules! vector_erf {
    ($T:ident, limit: $limit:literal, erf: $erf:expr, erfc: $erfc:expr) => {
        const _: () = {
            use std::$T::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

            /// `exp(x²) erfc(|x|)`
            #[inline(always)]
            fn scaled_erfc(x: $T) -> $T {
                let x = x.abs().clamp(0.0, $limit);
                let reciprocal = (x + 3.0).recip();
                reciprocal * x.mul_add(reciprocal, -0.5).polynomial($erfc)
            }

            /// `exp(-rate x²)`, for a rate of 1 or ½. Rounding the square would cost `x²` ULP.
            #[inline(always)]
            fn bell(x: $T, rate: $T) -> $T {
                let x = x.abs().clamp(0.0, 2.0 * $limit);
                let square = x * x;
                let rough = (-rate * square).vector_exp();
                rough.mul_add(rate * x.mul_add(-x, square), rough)
            }

            impl VectorErf for $T {
                #[inline(always)]
                fn vector_erf(self) -> $T {
                    let near = self.mul_add((self * self).polynomial($erf), self);
                    let far = scaled_erfc(self).mul_add(-bell(self, 1.0), 1.0).copysign(self);
                    if self.abs() < 1.0 { near } else { far }
                }

                #[inline(always)]
                fn vector_erfc(self) -> $T {
                    let tail = scaled_erfc(self) * bell(self, 1.0);
                    if self < 0.0 { 2.0 - tail } else { tail }
                }

                #[inline(always)]
                fn vector_gelu(self) -> $T {
                    let (scaled, bell) = (0.5 * scaled_erfc(self * FRAC_1_SQRT_2), bell(self, 0.5));
                    let (below, above) = (self * scaled * bell, self * scaled.mul_add(-bell, 1.0));
                    if self < 0.0 { below } else { above }
                }

                #[inline(always)]
                fn vector_gelu_slope(self) -> $T {
                    const PEAK: $T = 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI;
                    let scaled = 0.5 * scaled_erfc(self * FRAC_1_SQRT_2);
                    let tail = self.abs().mul_add(-PEAK, scaled) * bell(self, 0.5);
                    if self < 0.0 { tail } else { 1.0 - tail }
                }
            }
        };
    };
}

vector_erf! {
    f32,
    limit: 10.3,
    erf: [
        1.2837917e-1, -3.7612626e-1, 1.1283594e-1, -2.6854211e-2, 5.1890872e-3, -8.0168643e-4,
        7.875875e-5,
    ],
    erfc: [
        1.0740069, -1.766789, 2.3609138, -2.4837327, 1.9124347, -8.587814e-1, -7.788984e-2,
        3.9406073e-1, -1.2760226e-1, -1.7080788e-1,
    ]
}

vector_erf! {
    f64,
    limit: 27.4,
    erf: [
        1.2837916709551256e-1, -3.7612638903183543e-1, 1.1283791670945006e-1, -2.686617064323777e-2,
        5.2239776071164225e-3, -8.548325975389692e-4, 1.2055294904839707e-4, -1.492473690741966e-5,
        1.6447424703317362e-6, -1.6208483801871705e-7, 1.3720064546777686e-8,
        -7.795898827002142e-10,
    ],
    erfc: [
        1.0740069070883398, -1.7667889063397675, 2.3609134284164024, -2.483738095204427,
        1.912444180598045, -8.584715079979559e-1, -7.759466428775699e-2, 3.8835993700824994e-1,
        -1.403672734064863e-1, -1.417102840399578e-1, 1.1014273218287095e-1, 6.225591642680047e-2,
        -7.155523041056422e-2, -3.8910495020409955e-2, 4.5259671774471204e-2, 3.275478529412936e-2,
        -2.638432131873374e-2, -3.0584304744562158e-2, 1.0525189468771848e-2, 2.5659490037337324e-2,
        2.6135187577619417e-3, -1.3482676782149108e-2, -6.832793044658711e-3,
    ]
}
