//! Factors and substitution. `faer` works on one matrix at a time, and our own loop shares them out.

use std::ops::Range;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use parking_lot::Mutex;

use super::threads::for_each_range;
use super::tile::Cursor;
use crate::Element;
use crate::element::Convert;
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::walk::Walk;
use crate::kernels::{Determinant, Diagonal, LinalgOp, Triangles, host_vec};

/// Multiplications that are worth a thread.
const GRAIN: usize = 1 << 16;
/// The most columns that are eliminated one by one.
const PANEL: usize = 8;
/// The most right-hand sides in one job.
const COLUMNS: usize = 128;

pub trait Float: Element + RealField {}

impl Float for f32 {}
impl Float for f64 {}

/// # Safety
/// As for `Backend::linalg`.
pub unsafe fn run<T: Float>(op: LinalgOp, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match op {
            LinalgOp::Lu(determinant) => lu::<T>(determinant, outputs),
            LinalgOp::Cholesky => return cholesky::<T>(outputs[0], outputs[1]),
            LinalgOp::Substitute(triangles) => substitute::<T>(triangles, inputs[2], outputs[0]),
        }
    }
    Ok(())
}

fn rows(matrices: Operand) -> usize {
    matrices.layout.shape[matrices.layout.rank() - 2]
}

/// How many jobs are worth a thread, if each multiplies `[n, n]` by `[n, columns]`.
fn grain(n: usize, columns: usize) -> usize {
    GRAIN.div_ceil((n * n).saturating_mul(columns).max(PANEL * PANEL))
}

fn element(operand: Operand, position: usize) -> Cursor {
    Cursor::new(&operand).offset(position as isize)
}

/// # Safety
/// The `len` elements at `start` are initialised `T`s, and this thread's alone.
unsafe fn slice<'a, T>(start: Cursor, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise. An empty buffer need not have an address.
    if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start.pointer(), len) } }
}

unsafe fn lu<T: Float>(determinant: Determinant, outputs: &[Operand]) {
    let [determinants, factors, orders, signs] = [0, 1, 2, 3].map(|number| outputs[number]);
    let n = rows(factors);
    for_each_range(signs.layout.numel(), grain(n, n), &|batch| {
        for number in batch {
            // SAFETY: the outputs are dense, and this matrix's part of each is this thread's.
            unsafe {
                (0..n).for_each(|row| element(orders, number * n + row).write(row as i64));
                let order = slice(element(orders, number * n), n);
                let a = slice::<T>(element(factors, number * n * n), n * n);
                let parity = if eliminate(a, order, 0..n).is_multiple_of(2) { 1.0 } else { -1.0 };
                let pivots = a.iter().step_by(n + 1).map(|&pivot| pivot.cast_to::<f64>());
                let sign_of = |pivot: f64| f64::from(pivot > 0.0) - f64::from(pivot < 0.0);
                let sign = parity * pivots.clone().map(sign_of).product::<f64>();
                element(signs, number).write(sign);
                element(determinants, number).write(match determinant {
                    Determinant::Plain => parity * pivots.product::<f64>(),
                    Determinant::LogAbs => pivots.fold(0.0, |sum, pivot| sum + pivot.abs().ln()),
                });
            }
        }
    });
}

/// Factors some columns of a column-major matrix, by halves, and counts the swaps of rows.
///
/// faer's own LU divides by a zero pivot, which leaves a singular matrix without a determinant.
fn eliminate<T: Float>(a: &mut [T], order: &mut [i64], columns: Range<usize>) -> usize {
    let (n, Range { start, end }) = (order.len(), columns);
    if end - start <= PANEL {
        return (start..end).filter(|&column| eliminate_column(a, order, column, end)).count();
    }
    let half = ((end - start) / 2).next_multiple_of(PANEL);
    let swaps = eliminate(a, order, start..start + half);
    let block = MatMut::from_column_major_slice_mut(a, n, n).get_mut(start.., start..end);
    let (corner, mut beside, below, rest) = block.split_at_mut(half, half);
    solve_lower(Diagonal::Ones, corner.rb(), beside.rb_mut());
    matmul(rest, Accum::Add, below.rb(), beside.rb(), (-1.0f64).cast_to::<T>(), Par::Seq);
    swaps + eliminate(a, order, start + half..end)
}

/// Pivots on the first largest element or NaN, and updates the columns up to `end`. Returns whether
/// it swapped two rows.
fn eliminate_column<T: Float>(a: &mut [T], order: &mut [i64], column: usize, end: usize) -> bool {
    let n = order.len();
    // Without their signs, floats order as their bits do, with NaN on top.
    let size = |&row: &usize| a[column * n + row].cast_to::<f64>().abs().to_bits();
    let best = (column..n).rev().max_by_key(size).unwrap_or(column);
    if best != column {
        order.swap(column, best);
        a.chunks_exact_mut(n).for_each(|other| other.swap(column, best));
    }
    let (own, later) = a[column * n..end * n].split_at_mut(n);
    let (pivot, multipliers) = (own[column], &mut own[column + 1..]);
    if pivot != T::default() {
        multipliers.iter_mut().for_each(|multiplier| *multiplier /= pivot);
    }
    for other in later.chunks_exact_mut(n) {
        let top = other[column];
        for (x, &multiplier) in other[column + 1..].iter_mut().zip(&*multipliers) {
            *x -= multiplier * top;
        }
    }
    best != column
}

unsafe fn cholesky<T: Float>(factors: Operand, statuses: Operand) -> Result<()> {
    let n = rows(factors);
    let room = cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default());
    let failure = Mutex::new(Ok(()));
    for_each_range(statuses.layout.numel(), grain(n, n), &|batch| {
        let mut scratch = match host_vec::<u8>(room.unaligned_bytes_required()) {
            Ok(scratch) => scratch,
            Err(error) => return *failure.lock() = Err(error),
        };
        let stack = MemStack::new(scratch.spare_capacity_mut());
        for number in batch {
            // SAFETY: the factors are dense, and this matrix is this thread's.
            let a = unsafe { slice::<T>(element(factors, number * n * n), n * n) };
            let matrix = MatMut::from_column_major_slice_mut(a, n, n);
            let (exact, tuning) = Default::default();
            let status = match cholesky_in_place(matrix, exact, Par::Seq, stack, tuning) {
                Ok(_) => 0,
                Err(LltError::NonPositivePivot { index }) => index as i64 + 1,
            };
            (0..n).for_each(|column| a[column * n..][..column].fill(T::default()));
            // SAFETY: this status is this thread's too.
            unsafe { element(statuses, number).write(status) };
        }
    });
    failure.into_inner()
}

unsafe fn substitute<T: Float>(triangles: Triangles, factors: Operand, solutions: Operand) {
    let shape = &solutions.layout.shape;
    let row = shape.len() - 2;
    let (n, k) = (shape[row], shape[row + 1]);
    let strides = factors.layout.broadcast_strides(shape.len());
    let (down, across) = (strides[row], strides[row + 1]);
    let (batch, parts) = (Walk::over(shape, 0..row, &[strides]), k.div_ceil(COLUMNS));
    for_each_range(batch.count() * parts, grain(n, k.min(COLUMNS)), &|jobs| {
        for job in jobs {
            let (number, first) = (job / parts, job % parts * COLUMNS);
            let columns = COLUMNS.min(k - first);
            let start = Cursor::new(&factors).offset(batch.offset(0, number));
            // SAFETY: the matrix lies within the factors, and these columns are this thread's.
            let (a, x) = unsafe {
                (
                    MatRef::<T>::from_raw_parts(start.pointer(), n, n, down, across),
                    slice::<T>(element(solutions, (number * k + first) * n), n * columns),
                )
            };
            let mut x = MatMut::from_column_major_slice_mut(x, n, columns);
            if let Some(diagonal) = triangles.lower {
                solve_lower(diagonal, a, x.rb_mut());
            }
            if let Some(diagonal) = triangles.upper {
                solve_lower(diagonal, a.reverse_rows_and_cols(), x.reverse_rows_mut());
            }
        }
    });
}

fn solve_lower<T: Float>(diagonal: Diagonal, a: MatRef<T>, x: MatMut<T>) {
    match diagonal {
        Diagonal::Stored => solve_lower_triangular_in_place(a, x, Par::Seq),
        Diagonal::Ones => solve_unit_lower_triangular_in_place(a, x, Par::Seq),
    }
}
