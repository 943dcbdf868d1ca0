//! Averages and interpolation along one dim.

use super::rows::Real;
use super::simd::vectorized;
use super::threads::for_each_range;
use super::tile::Cursor;
use super::window::GRAIN;
use crate::Device;
use crate::element::Convert;
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::staging::staged;
use crate::kernels::{Resampling, Taps, Write, host_vec};

/// # Safety
/// As for `Backend::resample`.
pub unsafe fn run<T: Real>(plan: &Resampling, input: Operand, output: Operand) -> Result<()> {
    let mut table = host_vec::<Taps<T>>(plan.samples)?;
    table.extend((0..plan.samples).map(|sample| {
        let Taps { first, count, weights, divisor } = plan.taps(sample);
        Taps { first, count, weights: weights.map(f64::cast_to), divisor: divisor.cast_to() }
    }));
    let (outer, inner) = (output.layout.shape[0], output.layout.shape[2]);
    let kernel = |[input]: [Operand; 1], output: Operand| {
        let [from_len, to_len] = [input, output].map(|x| x.layout.shape[1] * inner);
        for_each_range(outer, GRAIN.div_ceil(from_len + to_len), &|slabs| {
            for slab in slabs {
                // SAFETY: both are contiguous, and this slab of the output is ours. Zero bytes
                // initialise it.
                let (from, to) = unsafe {
                    let from = Cursor::new(&input).pointer::<T>().add(slab * from_len);
                    let to = Cursor::new(&output).pointer::<T>().add(slab * to_len);
                    to.write_bytes(0, to_len);
                    (
                        std::slice::from_raw_parts(from, from_len),
                        std::slice::from_raw_parts_mut(to, to_len),
                    )
                };
                match inner {
                    // The constant removes the inner loops.
                    1 => add_slab(plan, &table, 1, from, to),
                    _ => vectorized(
                        #[inline(always)]
                        || add_slab(plan, &table, inner, from, to),
                    ),
                }
            }
        });
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { staged(Device::CPU, T::DTYPE, Write::Replace, [input], output, &kernel) }
}

/// Both slices are rows of `inner` elements, and `to` is zero.
#[inline(always)]
fn add_slab<T: Real>(plan: &Resampling, table: &[Taps<T>], inner: usize, from: &[T], to: &mut [T]) {
    let last = plan.pixels as isize - 1;
    for (sample, taps) in table.iter().enumerate() {
        for tap in 0..taps.count {
            let pixel = (taps.first + tap as isize).min(last).max(0) as usize;
            let weight = taps.weights[tap.min(3)];
            let (source, target, weight) = match plan.is_transposed {
                false => (pixel, sample, weight),
                true => (sample, pixel, weight / taps.divisor),
            };
            let terms = &from[source * inner..][..inner];
            for (sum, &term) in to[target * inner..][..inner].iter_mut().zip(terms) {
                *sum = *sum + weight * term;
            }
        }
        if !plan.is_transposed {
            for sum in &mut to[sample * inner..][..inner] {
                *sum = *sum / taps.divisor;
            }
        }
    }
}
