//! Vectorised loops over slices that are in the cache, which fused kernels are made of.

use super::lanes::{BLOCK, Lane, fold_block, pairwise};
use super::simd::vectorized;

fn fold<T: Lane>(values: &[T], identity: T, combine: impl Fn(T, T) -> T + Copy) -> T {
    let mut leaf = |block: usize| {
        let values = &values[block * BLOCK..values.len().min((block + 1) * BLOCK)];
        vectorized(
            #[inline(always)]
            || fold_block(values, identity, combine),
        )
    };
    pairwise(0..values.len().div_ceil(BLOCK), &mut leaf, &combine)
}

pub fn sum<T: Lane>(values: &[T]) -> T {
    fold(values, T::default(), T::plus)
}

/// NaN wins.
pub fn largest<T: Lane>(values: &[T]) -> T {
    fold(values, T::LOWEST, T::larger)
}

/// `y[i] = function(y[i])`
#[inline(always)]
pub fn update<T: Copy>(y: &mut [T], function: impl Fn(T) -> T) {
    vectorized(
        #[inline(always)]
        || {
            for y in y {
                *y = function(*y);
            }
        },
    );
}

/// `y[i] = function(x[i], y[i])`
#[inline(always)]
pub fn merge<X: Copy, Y: Copy>(y: &mut [Y], x: &[X], function: impl Fn(X, Y) -> Y) {
    vectorized(
        #[inline(always)]
        || {
            for (y, &x) in y.iter_mut().zip(x) {
                *y = function(x, *y);
            }
        },
    );
}

/// `y[i] = function(a[i], b[i], c[i])`
#[inline(always)]
pub fn combine<T: Copy, Y>(y: &mut [Y], [a, b, c]: [&[T]; 3], function: impl Fn(T, T, T) -> Y) {
    vectorized(
        #[inline(always)]
        || {
            for (((y, &a), &b), &c) in y.iter_mut().zip(a).zip(b).zip(c) {
                *y = function(a, b, c);
            }
        },
    );
}
