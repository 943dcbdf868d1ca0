//! The norms: a few passes over one group while it is in the cache, a piece at a time.

use std::mem::MaybeUninit;
use std::slice::from_raw_parts_mut;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::lanes::BLOCK;
use super::rows::{GRAIN, Real};
use super::slices::{combine, merge, sum, update};
use super::threads::{for_each_part, for_each_range};
use super::tile::{Cursor, Tile};
use crate::DType;
use crate::element::Convert;
use crate::error::Result;
use crate::kernels::backend::{Operand, Source};
use crate::kernels::walk::{Run, Walk};
use crate::kernels::{Center, Norm, Pass, host_vec};
use crate::layout::Strides;

/// The most shares of the groups that sum up the gradient of the weight, each on its own.
const MOST_SHARES: usize = 64;

type Scratch<T> = [MaybeUninit<T>; BLOCK];

/// Where the elements of each group lie, in `N` operands that broadcast to the first.
struct Groups<const N: usize> {
    starts: [Cursor; N],
    groups: Walk,
    runs: Walk,
    run: Run,
}

impl<const N: usize> Groups<N> {
    fn new(norm: Norm, operands: [Operand; N]) -> Self {
        let (shape, rank) = (&operands[0].layout.shape, operands[0].layout.rank());
        let strides: SmallVec<[Strides; 6]> =
            operands.iter().map(|operand| operand.layout.broadcast_strides(rank)).collect();
        let mut runs = Walk::over(shape, norm.dims.iter(), &strides);
        Self {
            starts: operands.each_ref().map(start_of),
            groups: Walk::over(shape, norm.dims.others(rank).iter(), &strides),
            run: runs.pop(),
            runs,
        }
    }

    fn count(&self) -> usize {
        self.groups.count()
    }

    /// The elements in each group.
    fn size(&self) -> usize {
        self.runs.count() * self.run.len
    }

    /// Covers a group with rows of at most a [`BLOCK`].
    fn pieces(&self, group: usize) -> impl Iterator<Item = [Tile; N]> {
        let Run { len, ref strides } = self.run;
        let origins: [isize; N] = std::array::from_fn(|n| self.groups.offset(n, group));
        (0..self.runs.count()).flat_map(move |run| {
            (0..len).step_by(BLOCK).map(move |first| {
                std::array::from_fn(|n| {
                    let offset =
                        origins[n] + self.runs.offset(n, run) + first as isize * strides[n];
                    Tile::row(self.starts[n].offset(offset), BLOCK.min(len - first), strides[n])
                })
            })
        })
    }
}

/// An immediate, which is a missing weight or bias, is read from a constant.
fn start_of(operand: &Operand) -> Cursor {
    static CONSTANTS: [f32; 2] = [0.0, 1.0];
    match operand.source {
        Source::Buffer(_) => Cursor::new(operand),
        Source::Immediate(value) => {
            let constant = std::ptr::from_ref(&CONSTANTS[usize::from(value.to::<bool>())]);
            Cursor { address: constant.expose_provenance(), dtype: DType::F32 }
        }
    }
}

fn scratch<T, const N: usize>() -> [Scratch<T>; N] {
    [const { [const { MaybeUninit::uninit() }; BLOCK] }; N]
}

fn inverse_deviation<T: Real>(norm: Norm, variance: T) -> T {
    (variance.cast_to::<f64>() + norm.eps).sqrt().recip().cast_to()
}

/// # Safety
/// As for `Backend::norm`.
pub unsafe fn run<T: Real>(
    norm: Norm,
    pass: Pass,
    inputs: &[Operand],
    outputs: &[Operand],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match pass {
            Pass::Forward => forward::<T>(norm, inputs, outputs),
            Pass::Backward => return backward::<T>(norm, inputs, outputs),
        }
    }
    Ok(())
}

unsafe fn forward<T: Real>(norm: Norm, inputs: &[Operand], outputs: &[Operand]) {
    let groups = Groups::new(norm, [inputs[0], inputs[1], inputs[2], outputs[0]]);
    let only_x = Groups::new(norm, [inputs[0]]);
    for_each_range(groups.count(), GRAIN.div_ceil(groups.size()), &|range| {
        let ([a, b, c], work) = (&mut scratch(), &mut [T::default(); BLOCK]);
        for group in range {
            // SAFETY: a piece fits the scratch, and this group is this thread's.
            unsafe {
                let [mean, variance] = statistics(norm, &only_x, group, a, work);
                Cursor::new(&outputs[1]).offset(group as isize).write(mean);
                Cursor::new(&outputs[2]).offset(group as isize).write(variance);
                let factor = inverse_deviation(norm, variance);
                for [x, weight, bias, y] in groups.pieces(group) {
                    let sources = [x.read(a), weight.read(b), bias.read(c)];
                    put(y, work, sources, |x, weight, bias| (x - mean) * factor * weight + bias);
                }
            }
        }
    });
}

/// The mean and the variance. Deviations are taken from a first estimate of the mean, which their
/// sum then corrects, so both hold far from zero.
unsafe fn statistics<T: Real>(
    norm: Norm,
    x: &Groups<1>,
    group: usize,
    scratch: &mut Scratch<T>,
    work: &mut [T],
) -> [T; 2] {
    let (size, is_centered) = (x.size() as f64, norm.center == Center::Mean);
    let total = |values: &[T]| sum(values).cast_to::<f64>();
    let mut estimate = T::default();
    if is_centered {
        // SAFETY: a piece fits the scratch.
        let sums = x.pieces(group).map(|[x]| total(unsafe { x.read(scratch) }));
        estimate = (sums.sum::<f64>() / size).cast_to();
    }
    let (mut deviations, mut squares) = (0.0, 0.0);
    for [x] in x.pieces(group) {
        let work = &mut work[..x.len];
        // SAFETY: a piece fits the scratch.
        merge(work, unsafe { x.read(scratch) }, |x: T, _| x - estimate);
        if is_centered {
            deviations += total(work);
        }
        update(work, |deviation| deviation * deviation);
        squares += total(work);
    }
    let correction = deviations / size;
    let variance = squares / size - correction * correction;
    [estimate + correction.cast_to(), if variance < 0.0 { 0.0 } else { variance }.cast_to()]
}

unsafe fn backward<T: Real>(norm: Norm, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    let (&[x, weight, means, variances, grad], parameters) = (inputs, &outputs[1..]) else {
        unreachable!("these are the inputs of `Primitive::Norm`")
    };
    // The last operand only says where an element's parameters lie.
    let places = *parameters.first().unwrap_or(&weight);
    let groups = Groups::new(norm, [x, weight, grad, outputs[0], places]);
    let count = parameters.first().map_or(0, |parameter| parameter.layout.numel());

    // The shares follow from the shapes alone, and so does the order of the sums.
    let shares = (x.layout.numel() / GRAIN.max(4 * count)).clamp(1, MOST_SHARES);
    let len = groups.count().div_ceil(shares);
    let shares = (0..groups.count().div_ceil(len)).map(|_| {
        let mut sums = host_vec::<f64>(2 * count)?;
        sums.resize(2 * count, 0.0);
        Ok(Mutex::new(sums))
    });
    let shares = shares.collect::<Result<Vec<_>>>()?;

    for_each_part(shares.len(), &|share| {
        let ([a, b, c], work) = (&mut scratch(), &mut [T::default(); BLOCK]);
        let mut sums = shares[share].lock();
        let (weight_sums, bias_sums) = sums.split_at_mut(count);
        for group in share * len..groups.count().min((share + 1) * len) {
            // SAFETY: a piece fits the scratch, and this group is this thread's.
            unsafe {
                let [mean, variance]: [T; 2] =
                    [means, variances].map(|x| Cursor::new(&x).offset(group as isize).read());
                let factor = inverse_deviation(norm, variance);
                let (mut total, mut aligned) = (0.0, 0.0);
                for [x, weight, grad, _, place] in groups.pieces(group) {
                    let work = &mut work[..x.len];
                    let (x, weight, grad) = (x.read(a), weight.read(b), grad.read(c));
                    if norm.center == Center::Mean {
                        combine(work, [x, weight, grad], |_, weight, grad| weight * grad);
                        total += sum(work).cast_to::<f64>();
                    }
                    combine(work, [x, weight, grad], |x, _, grad| (x - mean) * factor * grad);
                    if count > 0 {
                        let first = (place.start.address - places.address()) / size_of::<T>();
                        accumulate(&mut weight_sums[first..], place.stride, work);
                        accumulate(&mut bias_sums[first..], place.stride, grad);
                    }
                    merge(work, weight, |weight, product| weight * product);
                    aligned += sum(work).cast_to::<f64>();
                }
                let [shift, slope]: [T; 2] =
                    [total, aligned].map(|sum| (sum / groups.size() as f64).cast_to());
                for [x, weight, grad, d_x, _] in groups.pieces(group) {
                    put(d_x, work, [x.read(a), weight.read(b), grad.read(c)], |x, weight, grad| {
                        (weight * grad - shift - (x - mean) * factor * slope) * factor
                    });
                }
            }
        }
    });

    let add = |mut total: Vec<f64>, share: Vec<f64>| {
        merge(&mut total, &share, |share, total| total + share);
        total
    };
    let totals = shares.into_iter().map(Mutex::into_inner).reduce(add).unwrap_or_default();
    for (number, parameter) in parameters.iter().enumerate() {
        let row = Tile::row(Cursor::new(parameter), count, 1);
        // SAFETY: the output is contiguous, and there are `count` totals for it.
        unsafe { row.store(totals[number * count..].as_ptr()) };
    }
    Ok(())
}

/// Adds values to the first of the sums, or each to its own.
fn accumulate<T: Real>(sums: &mut [f64], stride: isize, values: &[T]) {
    match stride {
        0 => sums[0] += sum(values).cast_to::<f64>(),
        _ => merge(sums, values, |value, sum| sum + value.cast_to::<f64>()),
    }
}

/// Fills a piece of an output, through `work` if it is strided or of another dtype.
///
/// # Safety
/// This thread may write the piece, which is as long as the sources and apart from them.
#[inline(always)]
unsafe fn put<T: Real>(
    to: Tile,
    work: &mut [T],
    sources: [&[T]; 3],
    function: impl Fn(T, T, T) -> T,
) {
    let in_place = to.in_place::<T>();
    // SAFETY: the caller's promise. The slice is of `MaybeUninit`, and is only written.
    unsafe {
        let start = in_place.unwrap_or(work.as_mut_ptr()).cast::<MaybeUninit<T>>();
        combine(from_raw_parts_mut(start, to.len), sources, |a, b, c| {
            MaybeUninit::new(function(a, b, c))
        });
        if in_place.is_none() {
            to.store(start.cast::<T>());
        }
    }
}
