//! Gathers and scatters. Every index is checked before the first element moves.

use std::ops::Range;

use super::lanes::Lane;
use super::simd::vectorized;
use super::threads::{for_each_part, for_each_range, num_threads};
use super::tile::Cursor;
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::indexing::Indexing;
use crate::kernels::walk::{Run, Walk};
use crate::kernels::{Demand, Write, host_vec};
use crate::{DType, Element};

const TABLE: usize = Indexing::TABLE;
const PICKED: usize = Indexing::PICKED;
/// Elements that are worth a thread.
const GRAIN: usize = 1 << 15;

/// Where one position's row starts, in elements from the start of each array.
#[derive(Clone, Copy)]
struct Pick {
    table: isize,
    picked: isize,
}

/// Reads and checks the indices, in position order.
unsafe fn resolve(plan: &Indexing) -> Result<Vec<Pick>> {
    let mut outer = plan.positions.clone();
    let run = outer.pop();
    let mut picks = host_vec(plan.positions.count())?;
    for line in 0..outer.count() {
        let (table, picked) = (outer.offset(TABLE, line), outer.offset(PICKED, line));
        let (table_step, picked_step) = (run.strides[TABLE], run.strides[PICKED]);
        picks.extend(
            (0..run.len as isize)
                .map(|i| Pick { table: table + i * table_step, picked: picked + i * picked_step }),
        );
        for (operand, index) in (Indexing::FIRST_INDEX..).zip(&plan.indices) {
            let start = Cursor::new(&index.values).offset(outer.offset(operand, line));
            let (size, stride, step) =
                (plan.table.shape[index.dim], plan.table.strides[index.dim], run.strides[operand]);
            for (i, pick) in (0..).zip(&mut picks[line * run.len..]) {
                // SAFETY: the walk stays within the index array, which holds `i32`s or `i64`s.
                let value = unsafe {
                    match start.dtype {
                        DType::I32 => start.pointer::<i32>().offset(i * step).read().into(),
                        _ => start.pointer::<i64>().offset(i * step).read(),
                    }
                };
                let position = plan.picks.negatives.resolve(value, size);
                pick.table +=
                    position.ok_or_else(|| plan.out_of_range(value, index.dim))? as isize * stride;
            }
        }
    }
    Ok(picks)
}

/// The loops of a gather or scatter: for each plane, for each pick, one run of elements.
struct Moves {
    table: Cursor,
    picked: Cursor,
    planes: Walk,
    picks: Vec<Pick>,
    run: Run,
}

impl Moves {
    unsafe fn new(plan: &Indexing, table: Operand, picked: Operand) -> Result<Self> {
        let mut planes = plan.rows.clone();
        // Rows that cut across memory, as when picking columns, go outside the loop over picks.
        let finest_index =
            plan.indices.iter().map(|index| plan.table.strides[index.dim].unsigned_abs()).min();
        let row_stride = planes.strides[TABLE].last().map(|stride| stride.unsigned_abs());
        let run = match row_stride.zip(finest_index) {
            Some((row, index)) if row > index => Run { len: 1, strides: [0, 0][..].into() },
            _ => planes.pop(),
        };
        // SAFETY: the caller's promise.
        let picks = unsafe { resolve(plan)? };
        Ok(Self { table: Cursor::new(&table), picked: Cursor::new(&picked), planes, picks, run })
    }

    /// Calls `visit(table element, picked element)` for the chosen picks in the given planes.
    #[inline(always)]
    fn for_each<E>(
        &self,
        planes: Range<usize>,
        picks: &[Pick],
        is_chosen: impl Fn(&Pick) -> bool,
        visit: impl Fn(*mut E, *mut E),
    ) {
        let (len, table_step, picked_step) =
            (self.run.len, self.run.strides[TABLE], self.run.strides[PICKED]);
        vectorized(
            #[inline(always)]
            || {
                for plane in planes {
                    let table = self.table.offset(self.planes.offset(TABLE, plane)).pointer::<E>();
                    let picked =
                        self.picked.offset(self.planes.offset(PICKED, plane)).pointer::<E>();
                    for pick in picks {
                        if !is_chosen(pick) {
                            continue;
                        }
                        let (table, picked) = (
                            table.wrapping_offset(pick.table),
                            picked.wrapping_offset(pick.picked),
                        );
                        if len == 1 {
                            visit(table, picked);
                        } else if (table_step, picked_step) == (1, 1) {
                            for i in 0..len {
                                visit(table.wrapping_add(i), picked.wrapping_add(i));
                            }
                        } else {
                            for i in 0..len as isize {
                                visit(
                                    table.wrapping_offset(i * table_step),
                                    picked.wrapping_offset(i * picked_step),
                                );
                            }
                        }
                    }
                }
            },
        );
    }

    fn work_per_plane(&self) -> usize {
        self.picks.len() * self.run.len
    }

    /// Shares out writes to the table so that each element is one thread's, and sees its picks in
    /// order. The result is then that of a serial loop.
    fn for_each_write<E>(&self, overlaps: bool, visit: impl Fn(*mut E, *mut E) + Copy + Sync) {
        let planes = self.planes.count();
        let work = |planes: Range<usize>, owned: Range<isize>| {
            self.for_each(planes, &self.picks, |pick| owned.contains(&pick.table), visit);
        };
        let everything = isize::MIN..isize::MAX;
        if overlaps || planes * self.work_per_plane() < 2 * GRAIN {
            work(0..planes, everything);
        } else if planes >= num_threads() || self.run.len < 8 {
            for_each_range(planes, 1, &|planes| work(planes, everything.clone()));
        } else {
            let starts = self.picks.iter().map(|pick| pick.table);
            let (lowest, highest) =
                starts.fold((isize::MAX, isize::MIN), |(a, b), x| (a.min(x), b.max(x)));
            let parts = num_threads();
            let share = (highest - lowest) / parts as isize + 1;
            for_each_part(parts, &|part| {
                let first = lowest + part as isize * share;
                work(0..planes, first..first + share);
            });
        }
    }
}

/// Evaluates an expression with `$W` naming an integer of a dtype's size.
macro_rules! with_word {
    ($dtype:expr, $W:ident => $body:expr) => {
        match $dtype.size() {
            1 => {
                type $W = u8;
                $body
            }
            2 => {
                type $W = u16;
                $body
            }
            4 => {
                type $W = u32;
                $body
            }
            _ => {
                type $W = u64;
                $body
            }
        }
    };
}

/// # Safety
/// As for `Backend::gather`.
pub unsafe fn gather(plan: &Indexing, table: Operand, picked: Operand) -> Result<()> {
    // SAFETY: the caller's promise.
    let moves = unsafe { Moves::new(plan, table, picked)? };
    let work = |planes: Range<usize>, picks: &[Pick]| {
        // SAFETY: the picks are checked, and each picked element is written once.
        with_word!(table.dtype, W => moves.for_each::<W>(planes, picks, |_| true, |from, to| unsafe { to.write(from.read()) }));
    };
    match moves.planes.count() {
        1 => for_each_range(moves.picks.len(), GRAIN.div_ceil(moves.run.len), &|range| {
            work(0..1, &moves.picks[range])
        }),
        planes => for_each_range(planes, GRAIN.div_ceil(moves.work_per_plane()), &|range| {
            work(range, &moves.picks)
        }),
    }
    Ok(())
}

/// # Safety
/// As for `Backend::scatter`.
pub unsafe fn scatter(plan: &Indexing, mode: Write, table: Operand, picked: Operand) -> Result<()> {
    unsafe fn add<E: Element, T: Lane>(moves: &Moves, overlaps: bool) {
        // SAFETY: the picks are checked, and no two threads share an element.
        moves.for_each_write::<E>(
            overlaps,
            #[inline(always)]
            |to, from| unsafe {
                to.write(to.read().cast_to::<T>().plus(from.read().cast_to()).cast_to());
            },
        );
    }

    let overlaps = table.layout.may_overlap();
    // SAFETY: the caller's promise; the picks are checked, and no two threads share an element.
    unsafe {
        let mut moves = Moves::new(plan, table, picked)?;
        match (mode, table.dtype) {
            (Write::Replace, dtype) => {
                with_word!(dtype, W => moves.for_each_write::<W>(overlaps, |to, from| to.write(from.read())));
            }
            (_, DType::F16 | DType::BF16) => add_halves(&mut moves),
            (_, DType::F32) => add::<f32, f32>(&moves, overlaps),
            (_, DType::F64) => add::<f64, f64>(&moves, overlaps),
            (_, DType::Bool) => add::<bool, i64>(&moves, overlaps),
            (_, DType::U8) => add::<u8, i64>(&moves, overlaps),
            (_, DType::I32) => add::<i32, i64>(&moves, overlaps),
            (_, DType::I64) => add::<i64, i64>(&moves, overlaps),
        }
    }
    Ok(())
}

/// Adds all the picks of one element in `f32`, since a sum in half precision soon stops growing.
unsafe fn add_halves(moves: &mut Moves) {
    moves.picks.sort_by_key(|pick| pick.table);
    for plane in 0..moves.planes.count() {
        for picks in moves.picks.chunk_by(|a, b| a.table == b.table) {
            for i in 0..moves.run.len as isize {
                let at = |operand: usize| {
                    moves.planes.offset(operand, plane) + i * moves.run.strides[operand]
                };
                let (target, source) = (
                    moves.table.offset(at(TABLE) + picks[0].table),
                    moves.picked.offset(at(PICKED)),
                );
                // SAFETY: the picks are checked, and only this thread is at work.
                unsafe {
                    let addends = picks.iter().map(|pick| source.offset(pick.picked).read::<f32>());
                    target.write(addends.fold(target.read::<f32>(), |sum, addend| sum + addend));
                }
            }
        }
    }
}

/// # Safety
/// As for `Backend::last_picks`.
pub unsafe fn last_picks(plan: &Indexing, output: Operand) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut picks = unsafe { resolve(plan)? };
    // The output is contiguous, so its offsets rise with the position.
    picks.sort_unstable_by_key(|pick| (pick.table, pick.picked));
    for repeats in picks.chunk_by(|a, b| a.table == b.table) {
        for (later_ones, pick) in repeats.iter().rev().enumerate() {
            // SAFETY: the output has one `bool` for each position.
            unsafe { Cursor::new(&output).offset(pick.picked).write(later_ones == 0) };
        }
    }
    Ok(())
}

/// # Safety
/// As for `Backend::nonzero`.
pub unsafe fn nonzero(mask: Operand, output: Operand) {
    let (shape, count) = (&mask.layout.shape, output.layout.shape[1]);
    // SAFETY: the mask is contiguous.
    let mask = unsafe {
        std::slice::from_raw_parts(Cursor::new(&mask).pointer::<bool>(), mask.layout.numel())
    };
    let coordinates = Cursor::new(&output).pointer::<i64>();
    for (found, mut position) in (0..count).zip((0..mask.len()).filter(|&position| mask[position]))
    {
        for (dim, &size) in shape.iter().enumerate().rev() {
            // SAFETY: the output is a contiguous `[rank, count]`.
            unsafe { coordinates.add(dim * count + found).write((position % size) as i64) };
            position /= size;
        }
    }
}

/// # Safety
/// As for `Backend::check`.
pub unsafe fn check(demand: Demand, flaws: Operand) -> Result<()> {
    // SAFETY: the flaws are contiguous.
    let read =
        |position: usize| unsafe { Cursor::new(&flaws).offset(position as isize).read::<i64>() };
    match (0..flaws.layout.numel()).find(|&position| read(position) != 0) {
        Some(position) => Err((demand.explain)(read(position), position, &flaws.layout.shape)),
        None => Ok(()),
    }
}
