//! Holds each vector function to its stated error, across its whole range.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::special::{digamma, erfinv, polygamma};
use super::{Function, Kernels, Table};

/// Calls a function of the table on one set of arguments.
struct At<T>([T; 3]);

impl<T: Copy> Kernels<T> for At<T> {
    type Kernel = T;

    fn kernel<const N: usize>(self, function: impl Fn([T; N]) -> T + Copy) -> T {
        function(std::array::from_fn(|i| self.0[i]))
    }
}

// The further arguments are the settings of a `softplus` without a threshold.
fn single(function: Function, x: f64) -> f64 {
    f32::look_up(function, At([x as f32, 1.0, f32::INFINITY])).unwrap().into()
}

fn double(function: Function, x: f64) -> f64 {
    f64::look_up(function, At([x, 1.0, f64::INFINITY])).unwrap()
}

const EDGES: [f64; 6] = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn singles() -> impl Iterator<Item = f64> {
    (0..=u32::MAX).step_by(4099).map(|bits| f32::from_bits(bits).into()).chain(EDGES)
}

fn doubles() -> impl Iterator<Item = f64> {
    let everywhere = (0..1u64 << 19).map(|i| f64::from_bits(i.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let steps = [3.751e-3, 1.93e-4, 1.1e-5];
    let moderate = (-200_000..200_000).flat_map(move |i| steps.map(|step| step * f64::from(i)));
    everywhere.chain(moderate).chain(EDGES)
}

/// Asserts that at most `allowed(x)` floats lie between a result and the reference, wherever
/// `exp(exponent(x))` is not subnormal. NaN equals only NaN.
#[track_caller]
fn assert_within(
    function: Function,
    reference: fn(f64) -> f64,
    exponent: fn(f64) -> f64,
    allowed: impl Fn(f64) -> u64,
) {
    let check = |x: f64, got: f64, smallest: f64, bits: fn(f64) -> u64| {
        let want = reference(x);
        let is_close = match exponent(x).exp() < smallest && want.is_finite() {
            true => (got - want).abs() < smallest,
            false => bits(got).abs_diff(bits(want)) <= allowed(x) || got.is_nan() && want.is_nan(),
        };
        assert!(is_close, "{function:?}({x:e}) is {got:e}, not {want:e}");
    };
    let narrow_bits = |y| (y as f32).to_bits().into();
    singles().for_each(|x| check(x, single(function, x), f32::MIN_POSITIVE.into(), narrow_bits));
    doubles().for_each(|x| check(x, double(function, x), f64::MIN_POSITIVE, f64::to_bits));
}

#[track_caller]
fn assert_ulps(function: Function, reference: fn(f64) -> f64, allowed: u64) {
    assert_within(function, reference, |_| 0.0, |_| allowed);
}

/// `numerator / (t + addend)`, corrected for the two roundings in it.
fn careful_share(numerator: f64, t: f64, addend: f64) -> f64 {
    let (sum, quotient) = (t + addend, numerator / (t + addend));
    let lost = t.min(addend) - (sum - t.max(addend));
    quotient + (quotient.mul_add(-sum, numerator) - quotient * lost) / sum
}

/// The C library's `tanh` is itself 2 ULP off.
fn tanh(x: f64) -> f64 {
    let t = (2.0 * x.abs().clamp(0.0, 40.0)).exp_m1();
    careful_share(t, t, 2.0).copysign(x)
}

fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    careful_share(if x < 0.0 { small } else { 1.0 }, small, 1.0)
}

/// Corrected for the rounding of `x / √2`, which the tail magnifies.
fn normal_cdf(x: f64) -> f64 {
    const FRAC_1_SQRT_2_TAIL: f64 = -4.833_646_656_726_457e-17;
    let x = x.clamp(-50.0, 50.0);
    let z = x * FRAC_1_SQRT_2;
    let lost = x.mul_add(FRAC_1_SQRT_2, -z) + x * FRAC_1_SQRT_2_TAIL;
    0.5 * (libm::erfc(-z) + lost * FRAC_2_SQRT_PI * (-z * z).exp())
}

#[test]
fn exp_and_log_are_within_one_ulp() {
    assert_ulps(Function::Exp, f64::exp, 1);
    assert_ulps(Function::Log, f64::ln, 1);
}

#[test]
fn expm1_log1p_and_erf_are_within_two_ulp() {
    assert_ulps(Function::Expm1, f64::exp_m1, 2);
    assert_ulps(Function::Log1p, f64::ln_1p, 2);
    assert_ulps(Function::Erf, libm::erf, 2);
}

#[test]
fn tanh_sigmoid_and_softplus_are_within_three_ulp() {
    assert_ulps(Function::Tanh, tanh, 3);
    assert_ulps(Function::Sigmoid, sigmoid, 3);
    assert_ulps(Function::Softplus, |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), 3);
}

#[test]
fn silu_is_within_four_ulp_until_the_sigmoid_is_subnormal() {
    assert_within(Function::Silu, |x| x * sigmoid(x), |x| x, |_| 4);
}

#[test]
fn erfc_is_within_six_ulp() {
    assert_ulps(Function::Erfc, libm::erfc, 6);
}

#[test]
fn gelu_is_within_six_ulp_until_the_tail_is_subnormal() {
    let tail = |x: f64| -0.5 * x.min(0.0).powi(2) - 5.0;
    assert_within(Function::Gelu, |x| x * normal_cdf(x), tail, |_| 6);
}

#[test]
fn the_tanh_form_of_gelu_loses_only_what_rounding_its_cubic_does() {
    fn cubic(x: f64) -> f64 {
        (8.0 / std::f64::consts::PI).sqrt() * x * x.mul_add(0.044715 * x, 1.0)
    }
    let allowed = |x| (4.0 - 5.0 * cubic(x).min(0.0)) as u64;
    assert_within(Function::GeluTanh, |x| x * sigmoid(cubic(x)), cubic, allowed);
}

#[test]
fn the_slope_of_gelu_is_within_two_epsilon() {
    let slope = |x: f64| normal_cdf(x) + x * (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
    let error = |got: f64, x: f64| (got - slope(x)).abs();
    for x in singles().filter(|x| x.is_finite()) {
        assert!(error(single(Function::GeluSlope, x), x) <= 2.0 * f64::from(f32::EPSILON), "{x}");
    }
    for x in doubles().filter(|x| x.is_finite()) {
        assert!(error(double(Function::GeluSlope, x), x) <= 2.0 * f64::EPSILON, "{x}");
    }
}

#[test]
fn erfinv_undoes_erf_from_the_smallest_values_to_the_last_below_one() {
    for small in (1..=1000).map(|n| 0.5f64.powi(n)) {
        approx::assert_ulps_eq!(libm::erf(erfinv(-small)), -small, epsilon = 0.0, max_ulps = 2);
    }
    for small in (1..=53).map(|n| 0.5f64.powi(n)) {
        let complement = libm::erfc(erfinv(1.0 - small));
        approx::assert_relative_eq!(complement, small, epsilon = 0.0, max_relative = 2e-14);
    }
}

#[test]
fn the_gamma_functions_follow_their_recurrences_on_both_sides_of_zero() {
    const EULER: f64 = 0.577_215_664_901_532_9;
    approx::assert_relative_eq!(digamma(1.0), -EULER, max_relative = 1e-14);
    approx::assert_relative_eq!(
        polygamma(1.0, 1.0),
        std::f64::consts::PI.powi(2) / 6.0,
        max_relative = 1e-14
    );
    for x in (-400..400).map(|i| f64::from(i) / 8.0 + 1.0 / 32.0) {
        let assert_step = |f: &dyn Fn(f64) -> f64, step: f64| {
            approx::assert_relative_eq!(
                f(x + 1.0),
                f(x) + step,
                epsilon = 1e-14 * step.abs().max(1.0),
                max_relative = 1e-13
            );
        };
        assert_step(&digamma, x.recip());
        assert_step(&|x| polygamma(x, 1.0), -x.powi(-2));
        assert_step(&|x| polygamma(x, 2.0), 2.0 * x.powi(-3));
    }
}
