//! Sorts along a dim, and searches in what is sorted.

use super::Gpu;
use super::launch::{BLOCK, Call, Grid, LARGEST_BLOCK, Parameter};
use super::sort::{ENTRY, merge};
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::walk::Walk;
use crate::kernels::{Order, Side, Sort};

const SOURCE: &str = concat!(include_str!("source/sort.cuh"), include_str!("source/order.cu"));

/// # Safety
/// As for `Backend::sort`.
pub unsafe fn sort(gpu: &Gpu, sort: Sort, input: Operand, output: Operand) -> Result<()> {
    let (shape, dim) = (&input.layout.shape, sort.dim);
    let strides = [input, output].map(|array| array.layout.strides.clone());
    let rows = Walk::over(shape, (0..shape.len()).filter(|&other| other != dim), &strides);
    let (len, count) = (shape[dim], input.layout.numel());
    let width = len.min(LARGEST_BLOCK).next_power_of_two();
    let (runs, threads) = (rows.count() * len.div_ceil(width), width.max(BLOCK));
    let entries = gpu.scratch(count, ENTRY)?;

    let mut first_pass = Call::new(&SOURCE, "SortRuns");
    first_pass.parameter(Parameter::Element(input.dtype));
    first_pass.field(input).field(strides[0][dim]).field(&rows).field(len).field(width);
    first_pass.field(sort.order == Order::Descending).field(&entries);
    // SAFETY: the caller's promise. There is an entry for each element of the input, and each
    // element of the output is one thread's.
    unsafe {
        first_pass.launch(gpu, Grid { blocks: runs.div_ceil(threads / width), threads })?;
        let sorted = merge(gpu, entries, count, len, width)?;
        let mut last_pass = Call::new(&SOURCE, "WritePositions");
        last_pass.field(&sorted).field(len).field(sort.count).field(&rows);
        last_pass.field(output).field(strides[1][dim]);
        last_pass.launch(gpu, Grid::covering(output.layout.numel()))
    }
}

/// # Safety
/// As for `Backend::search`.
pub unsafe fn search(
    gpu: &Gpu,
    side: Side,
    sorted: Operand,
    values: Operand,
    output: Operand,
) -> Result<()> {
    let (batch, len) = sorted.layout.shape.split_at(sorted.layout.rank() - 1);
    let count = values.layout.numel();
    let mut call = Call::new(&SOURCE, "Search");
    call.parameter(Parameter::Element(values.dtype)).field(sorted).field(values).field(output);
    call.field(len[0]).field(count).field(count / batch.iter().product::<usize>());
    // SAFETY: the caller's promise. Each element of the output is one thread's.
    unsafe { call.field(side == Side::Right).launch(gpu, Grid::covering(count)) }
}
