//! Matrix products. `faer` multiplies one block at a time, and our own loop shares the blocks out.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use super::threads::{for_each_part, for_each_range, num_threads};
use super::tile::{Cursor, Tile};
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::staging::staged;
use crate::kernels::walk::Walk;
use crate::kernels::{Compute, Write};
use crate::layout::Layout;
use crate::{DType, Device, Element};

/// Multiplications that are worth a thread.
const GRAIN: usize = 1 << 19;
/// Multiplications that are worth a part of their own, even when every thread has one.
const LARGE_PART: usize = 1 << 24;
/// Columns that fill faer's widest kernels exactly.
const PANEL: usize = 96;

/// # Safety
/// As for `Backend::matmul`.
pub unsafe fn run(mode: Write, a: Operand, b: Operand, output: Operand) -> Result<()> {
    let dtype = Compute::of(output.dtype).dtype();
    let kernel = |[a, b]: [Operand; 2], output: Operand| {
        // SAFETY: the caller's promise, and the operands are of a compute type.
        in_blocks([output, a, b], &|block| unsafe { multiply_block(mode, block) });
        Ok(())
    };
    if a.dtype == dtype && !is_worth_transposing(a, b) {
        return kernel([a, b], output);
    }
    // SAFETY: the caller's promise.
    unsafe { staged(Device::CPU, dtype, mode, [a, b], output, &kernel) }
}

/// One product on this thread, of `[output, a, b]`.
///
/// # Safety
/// The tiles are of one compute type and not empty, and the output's is this thread's alone.
pub unsafe fn multiply_block(mode: Write, block: [Tile; 3]) {
    // SAFETY: the caller's promise.
    unsafe {
        match block[0].start.dtype {
            DType::F32 => multiply::<f32>(mode, block),
            DType::F64 => multiply::<f64>(mode, block),
            _ => multiply_integers(mode, block),
        }
    }
}

/// faer reads `a` where it lies, once for each few columns. If its rows cut across memory in long
/// strides, that misses the cache, and a copy soon pays for itself.
fn is_worth_transposing(a: Operand, b: Operand) -> bool {
    let (&[1, stride], &[inner, columns]) = (&a.layout.strides[..], &b.layout.shape[..]) else {
        return false;
    };
    stride >= 1024 && inner >= 128 && columns >= 512 && b.layout.is_contiguous()
}

impl Tile {
    pub fn with_rows(self, range: Range<usize>) -> Self {
        Self {
            start: self.start.offset(range.start as isize * self.row_stride),
            rows: range.len(),
            ..self
        }
    }

    pub fn with_columns(self, range: Range<usize>) -> Self {
        Self {
            start: self.start.offset(range.start as isize * self.stride),
            len: range.len(),
            ..self
        }
    }
}

/// Calls `multiply([output, a, b])` on blocks that together cover the output once.
fn in_blocks(operands: [Operand; 3], multiply: &(dyn Fn([Tile; 3]) + Sync)) {
    let shape = &operands[0].layout.shape;
    let (row, column) = (shape.len() - 2, shape.len() - 1);
    let batches =
        Walk::over(shape, 0..row, &operands.map(|operand| operand.layout.strides.clone()));
    let matrices = |batch: usize| {
        [0, 1, 2].map(|number| {
            let Layout { shape, strides, .. } = operands[number].layout;
            let start = Cursor::new(&operands[number]).offset(batches.offset(number, batch));
            Tile {
                start,
                rows: shape[row],
                row_stride: strides[row],
                len: shape[column],
                stride: strides[column],
            }
        })
    };
    let (m, n) = (shape[row], shape[column]);
    let work = (m * n).saturating_mul(operands[1].layout.shape[column]);
    let parts = if work < 2 * GRAIN {
        1
    } else {
        (work / GRAIN).min(num_threads().div_ceil(batches.count()))
    };
    if parts == 1 {
        return for_each_range(batches.count(), GRAIN.div_ceil(work), &|range| {
            range.map(matrices).for_each(multiply)
        });
    }
    // faer packs only `b`, so cutting columns repeats no work. A large product gets more parts than
    // threads, so that a slow core does not hold up the others.
    let by_rows = m > n && n < parts * PANEL;
    let side = if by_rows { m } else { n };
    let len = match work / LARGE_PART {
        many if !by_rows && many > parts => side.div_ceil(many).next_multiple_of(PANEL),
        _ => side.div_ceil(parts).next_multiple_of(16),
    };
    let parts = side.div_ceil(len);
    for_each_part(batches.count() * parts, &|job| {
        let [output, a, b] = matrices(job / parts);
        let range = job % parts * len..side.min((job % parts + 1) * len);
        multiply(match by_rows {
            true => [output.with_rows(range.clone()), a.with_rows(range), b],
            false => [output.with_columns(range.clone()), a, b.with_columns(range)],
        });
    });
}

unsafe fn multiply<T: Element + ComplexField>(mode: Write, [output, a, b]: [Tile; 3]) {
    // faer is fastest with a column-major result, so it computes the transpose: bᵀ aᵀ.
    // SAFETY: the tiles lie within their arrays, and the output's is this thread's alone. faer
    // does not read a result that it replaces.
    let (output, [a, b]) = unsafe {
        let transposed = |x: Tile| {
            MatRef::<T>::from_raw_parts(x.start.pointer(), x.len, x.rows, x.stride, x.row_stride)
        };
        let Tile { start, rows, row_stride, len, stride } = output;
        (
            MatMut::<T>::from_raw_parts_mut(start.pointer(), len, rows, stride, row_stride),
            [a, b].map(transposed),
        )
    };
    let accumulate = if mode == Write::Add { Accum::Add } else { Accum::Replace };
    matmul(output, accumulate, b, a, T::one_impl(), Par::Seq);
}

unsafe fn multiply_integers(mode: Write, [output, a, b]: [Tile; 3]) {
    let at = |x: Tile, row: usize, column: usize| {
        x.start.offset(row as isize * x.row_stride + column as isize * x.stride).pointer::<i64>()
    };
    for row in 0..output.rows {
        // SAFETY: the tiles lie within their arrays, and the output's is this thread's alone.
        unsafe {
            if mode == Write::Replace {
                (0..output.len).for_each(|column| at(output, row, column).write(0));
            }
            for inner in 0..a.len {
                let factor = at(a, row, inner).read();
                for column in 0..output.len {
                    let sum = at(output, row, column);
                    *sum = (*sum).wrapping_add(factor.wrapping_mul(*at(b, inner, column)));
                }
            }
        }
    }
}
