//! Running folds. Each sequence is one thread's, and is taken in order.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::lanes::{BLOCK, Lane};
use super::threads::for_each_range;
use super::tile::{Cursor, Tile};
use crate::element::Convert;
use crate::kernels::backend::Operand;
use crate::kernels::walk::{Run, Walk};
use crate::kernels::{Running, Scan};
use crate::layout::Strides;

/// Elements that are worth a thread.
const GRAIN: usize = 1 << 14;
/// Sequences that advance side by side, when that is the direction of memory.
const COLUMNS: usize = 32;

/// # Safety
/// As for `Backend::scan`.
pub unsafe fn run(scan: Scan, inputs: &[Operand], output: Operand) {
    let job = Job::new(scan, inputs, output);
    // SAFETY: the caller's promise.
    unsafe {
        match scan.fold {
            Running::LogSumExp => job.sweep(|sum, x, _| log_add_exp(sum, x)),
            Running::Recurrence => job.sweep(|y: f64, a, b| a * y + b),
            _ if scan.dtype.is_float() => job.sweep_as::<f64>(),
            _ => job.sweep_as::<i64>(),
        }
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    let (high, low) = (a.larger(b), a.smaller(b));
    if high.is_infinite() { high } else { high + (low - high).exp().ln_1p() }
}

/// The sequences, in bands of up to `width` neighbours.
struct Job<'a> {
    scan: Scan,
    /// The inputs, and then the output.
    operands: SmallVec<[Operand<'a>; 4]>,
    outer: Walk,
    across: Run,
    width: usize,
}

/// Where one sequence has got to.
#[derive(Clone, Copy, Default)]
struct State<T> {
    value: T,
    /// Of the latest element that equals the value.
    position: i64,
    group: i64,
}

impl<'a> Job<'a> {
    fn new(scan: Scan, inputs: &[Operand<'a>], output: Operand<'a>) -> Self {
        let operands: SmallVec<[Operand; 4]> = inputs.iter().copied().chain([output]).collect();
        let strides: SmallVec<[Strides; 4]> =
            operands.iter().map(|x| x.layout.strides.clone()).collect();
        let shape = &output.layout.shape;
        let mut outer =
            Walk::by_memory(shape, (0..shape.len()).filter(|&dim| dim != scan.dim), &strides);
        let across = outer.pop();
        let is_columns = across.strides[0].abs() < strides[0][scan.dim].abs();
        let width = if is_columns { across.len.min(COLUMNS) } else { 1 };
        Self { scan, operands, outer, across, width }
    }

    fn bands_per_run(&self) -> usize {
        self.across.len.div_ceil(self.width)
    }

    /// Some steps of a band, which lie in scratch one step after another.
    fn tile(&self, operand: usize, band: usize, steps: &Range<usize>) -> Tile {
        let (array, first) = (&self.operands[operand], band % self.bands_per_run() * self.width);
        let (along, across) = (array.layout.strides[self.scan.dim], self.across.strides[operand]);
        let offset = self.outer.offset(operand, band / self.bands_per_run())
            + first as isize * across
            + steps.start as isize * along;
        let start = Cursor::new(array).offset(offset);
        match self.width.min(self.across.len - first) {
            1 => Tile::row(start, steps.len(), along),
            len => Tile { start, rows: steps.len(), row_stride: along, len, stride: across },
        }
    }

    unsafe fn sweep_as<T: Lane>(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.scan.fold {
                Running::Product => self.sweep(|product: T, x, _| product.times(x)),
                Running::ArgMax => self.sweep(|max: T, x, _| max.larger(x)),
                Running::ArgMin => self.sweep(|min: T, x, _| min.smaller(x)),
                _ => self.sweep(|sum: T, x, _| sum.plus(x)),
            }
        }
    }

    /// `advance` takes the value so far, and an element of the fold's first and last inputs.
    unsafe fn sweep<T: Lane>(&self, advance: impl Fn(T, T, T) -> T + Sync) {
        let (arity, output) = (self.scan.fold.arity(), self.operands.len() - 1);
        let len = self.operands[0].layout.shape[self.scan.dim];
        let (chunk, yields_positions) = (BLOCK / self.width, self.scan.fold.yields_positions());
        let sweep_band = |band: usize| {
            let [mut first, mut last, mut results] = [[MaybeUninit::<T>::uninit(); BLOCK]; 3];
            let mut labels = [MaybeUninit::<i64>::uninit(); BLOCK];
            let mut states = [State::<T>::default(); COLUMNS];
            for start in (0..len).step_by(chunk) {
                let steps = start..len.min(start + chunk);
                let tile = |operand| self.tile(operand, band, &steps);
                // SAFETY: tiles of the inputs, of at most a block.
                let (a, b, groups) = unsafe {
                    let a = tile(0).read(&mut first);
                    let b = if arity > 1 { tile(1).read(&mut last) } else { a };
                    (a, b, if arity < output { tile(arity).read(&mut labels) } else { &[] })
                };
                let width = a.len() / steps.len();
                for (column, saved) in states[..width].iter_mut().enumerate() {
                    let mut state = *saved;
                    for (step, i) in steps.clone().zip((column..).step_by(width)) {
                        let group = groups.get(i).copied().unwrap_or(0);
                        let is_first = step == 0 || group != state.group;
                        state.group = group;
                        state.value =
                            if is_first { b[i] } else { advance(state.value, a[i], b[i]) };
                        if yields_positions && (a[i] == state.value || a[i].is_nan()) {
                            state.position = step as i64;
                        }
                        let position = state.position.cast_to();
                        results[i].write(if yields_positions { position } else { state.value });
                    }
                    *saved = state;
                }
                // SAFETY: the band is this thread's, and each of the tile's results was written.
                unsafe { tile(output).store(results.as_ptr().cast::<T>()) };
            }
        };
        let bands = self.outer.count() * self.bands_per_run();
        for_each_range(bands, GRAIN.div_ceil(len * self.width), &|bands| {
            bands.for_each(&sweep_band)
        });
    }
}
