//! Scalar functions that are too long for a row of the table. `special.cuh` has CUDA's.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// A negative power of an integer rounds towards zero.
pub fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        return if base.unsigned_abs() == 1 { base.pow((exponent & 1) as u32) } else { 0 };
    }
    (0..i64::BITS - exponent.leading_zeros()).rev().fold(1, |power: i64, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

/// Whether a division that rounds towards zero, and leaves `rest`, has rounded up.
#[inline(always)]
pub fn rounded_up<T: PartialOrd + Default>(rest: T, divisor: T) -> bool {
    let zero = T::default();
    rest != zero && (rest < zero) != (divisor < zero)
}

/// Ops refuse a divisor of zero, but a kernel may meet one first. It then divides by 1.
pub fn nonzero(divisor: i64) -> i64 {
    if divisor == 0 { 1 } else { divisor }
}

/// The inverse of `erf`: Winitzki's estimate, which is within 0.2%, and then Halley's method.
pub fn erfinv(y: f64) -> f64 {
    const SHAPE: f64 = 0.147;
    let size = y.abs();
    if size == 1.0 {
        return f64::INFINITY.copysign(y);
    }
    let log = (-size * size).ln_1p();
    let middle = 2.0 / (PI * SHAPE) + log / 2.0;
    let mut x = ((middle * middle - log / SHAPE).sqrt() - middle).sqrt();
    for _ in 0..3 {
        // Near 1, only the complement has digits left to compare.
        let excess = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        x -= excess / (FRAC_2_SQRT_PI * (-x * x).exp() + x * excess);
    }
    x.copysign(y)
}

/// The Bernoulli numbers B₂, B₄, .., for the asymptotic series below.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
/// From here on, those terms give all the digits of an `f64`.
const ASYMPTOTIC: f64 = 16.0;

/// The derivative of `lgamma`.
pub fn digamma(mut x: f64) -> f64 {
    let mut sum = 0.0;
    if x < 0.0 {
        let fraction = x - x.round();
        sum = if fraction == 0.0 { f64::NAN } else { -PI / (PI * fraction).tan() };
        x = 1.0 - x;
    }
    while x < ASYMPTOTIC {
        sum -= x.recip();
        x += 1.0;
    }
    let (mut series, mut power) = (0.0, 1.0);
    for (k, bernoulli) in (1..).zip(BERNOULLI) {
        power /= x * x;
        series += bernoulli * power / f64::from(2 * k);
    }
    sum + (x.ln() - 0.5 / x - series)
}

/// The derivative of `digamma` of a whole `order`, from 1.
pub fn polygamma(x: f64, order: f64) -> f64 {
    let (s, sign) = (order + 1.0, if order % 2.0 == 1.0 { 1.0 } else { -1.0 });
    // The sum over all integers is periodic, so a negative `x` costs no more terms.
    let fraction = x - x.round();
    let sum = match x < 0.0 {
        true => zeta(s, fraction) + sign * (zeta(s, 1.0 - fraction) - zeta(s, 1.0 - x)),
        false => zeta(s, x),
    };
    sign * libm::tgamma(s) * sum
}

/// Hurwitz's sum of `(x + k)^-s` over `k` from 0, for `x` above -1, by Euler and Maclaurin's formula.
fn zeta(s: f64, mut x: f64) -> f64 {
    let mut sum = 0.0;
    while x < ASYMPTOTIC + s {
        sum += x.powf(-s);
        x += 1.0;
    }
    let (mut series, mut factor) = (1.0 / (s - 1.0) + 0.5 / x, s / (2.0 * x * x));
    for (k, bernoulli) in (1..).zip(BERNOULLI) {
        let n = f64::from(2 * k);
        series += bernoulli * factor;
        factor *= (s + n - 1.0) * (s + n) / ((n + 1.0) * (n + 2.0) * x * x);
    }
    sum + series * x.powf(1.0 - s)
}
