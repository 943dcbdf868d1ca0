//! Softmax and cross-entropy: a few passes over one row while it is in the cache.

use std::ops::{Add, Div, Mul, Sub};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::lanes::Lane;
use super::slices::{largest, merge, sum, update};
use super::threads::for_each_range;
use super::tile::{Cursor, Tile};
use crate::element::Convert;
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::pointwise::vector_math::VectorMath;
use crate::kernels::walk::Walk;
use crate::kernels::{Negatives, RowOp, host_vec};
use crate::layout::Strides;

/// Elements that are worth a thread.
pub const GRAIN: usize = 1 << 13;

pub trait Real:
    Lane
    + VectorMath
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
}

impl Real for f32 {}
impl Real for f64 {}

/// # Safety
/// As for `Backend::rows`.
pub unsafe fn run<T: Real>(
    op: RowOp,
    dim: usize,
    inputs: &[Operand],
    output: Operand,
) -> Result<()> {
    let shape = &inputs[0].layout.shape;
    let operands: SmallVec<[&Operand; 4]> = inputs.iter().chain([&output]).collect();
    let strides: SmallVec<[Strides; 4]> =
        operands.iter().map(|x| x.layout.strides.clone()).collect();
    let rows = Walk::over(shape, (0..shape.len()).filter(|&other| other != dim), &strides);
    let row_of = |operand: usize, row: usize| {
        let start = Cursor::new(operands[operand]).offset(rows.offset(operand, row));
        Tile::row(start, operands[operand].layout.shape[dim], strides[operand][dim])
    };
    let len = shape[dim];
    // SAFETY: the classes are `i64`s, one for each row.
    let class_of = |row: usize| unsafe { row_of(1, row).start.read::<i64>() };
    if let RowOp::CrossEntropy { ignore } | RowOp::CrossEntropyBackward { ignore } = op {
        let is_bad =
            |&class: &i64| class != ignore && Negatives::Refused.resolve(class, len).is_none();
        if let Some(class) = (0..rows.count()).map(class_of).find(is_bad) {
            return Err(Negatives::Refused.out_of_range(class, dim, shape));
        }
    }

    let failure = Mutex::new(Ok(()));
    for_each_range(rows.count(), GRAIN.div_ceil(len.max(1)), &|range| {
        let mut scratch = match host_vec::<T>(3 * len + 1) {
            Ok(scratch) => scratch,
            Err(error) => return *failure.lock() = Err(error),
        };
        scratch.resize(len.max(1), T::default());
        let (result, spare) = (scratch.as_mut_ptr(), scratch.spare_capacity_mut());
        let (first, second) = spare.split_at_mut(len);
        for row in range {
            // SAFETY: the three parts of the scratch each hold a row, and this row is this thread's.
            unsafe {
                let (x, y) =
                    (row_of(0, row).read(first), std::slice::from_raw_parts_mut(result, len));
                match op {
                    RowOp::Softmax => softmax(x, y, 1.0f32.cast_to()),
                    RowOp::LogSoftmax => log_softmax(x, y),
                    RowOp::SoftmaxBackward => softmax_backward(x, row_of(1, row).read(second), y),
                    RowOp::LogSoftmaxBackward => {
                        log_softmax_backward(x, row_of(1, row).read(second), y)
                    }
                    RowOp::CrossEntropy { ignore } if class_of(row) == ignore => {
                        result.write(T::default())
                    }
                    RowOp::CrossEntropy { .. } => {
                        let Exponentials { max, sum } = exponentials(x, y);
                        y[0] = sum.vector_log() - (x[class_of(row) as usize] - max);
                    }
                    RowOp::CrossEntropyBackward { ignore } if class_of(row) == ignore => {
                        y.fill(T::default())
                    }
                    RowOp::CrossEntropyBackward { .. } => {
                        let (class, grad) = (class_of(row) as usize, row_of(2, row).start.read());
                        softmax(x, y, grad);
                        y[class] = y[class] - grad;
                    }
                }
                row_of(inputs.len(), row).store(result);
            }
        }
    });
    failure.into_inner()
}

struct Exponentials<T> {
    max: T,
    sum: T,
}

/// Fills `y` with `exp(x - max)`, which cannot overflow.
fn exponentials<T: Real>(x: &[T], y: &mut [T]) -> Exponentials<T> {
    let max = largest(x);
    merge(
        y,
        x,
        #[inline(always)]
        |x, _| (x - max).vector_exp(),
    );
    Exponentials { max, sum: sum(y) }
}

fn softmax<T: Real>(x: &[T], y: &mut [T], scale: T) {
    let factor = scale / exponentials(x, y).sum;
    update(y, |y| y * factor);
}

fn log_softmax<T: Real>(x: &[T], y: &mut [T]) {
    let Exponentials { max, sum } = exponentials(x, y);
    let log_sum = sum.vector_log();
    merge(y, x, |x, _| x - max - log_sum);
}

fn softmax_backward<T: Real>(output: &[T], grad: &[T], y: &mut [T]) {
    y.copy_from_slice(grad);
    merge(y, output, |output, grad| output * grad);
    let total = sum(y);
    merge(y, output, |output, product| product - output * total);
}

fn log_softmax_backward<T: Real>(output: &[T], grad: &[T], y: &mut [T]) {
    let total = sum(grad);
    y.copy_from_slice(grad);
    merge(
        y,
        output,
        #[inline(always)]
        |output, grad| grad - output.vector_exp() * total,
    );
}
