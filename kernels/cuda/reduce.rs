//! Reductions. A long one takes several passes, which both fills the GPU and makes its sum a tree.

use super::Gpu;
use super::launch::{Call, Grid, Parameter};
use super::teams::{Neighbours, Teams};
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::memory::Buffer;
use crate::kernels::walk::Walk;
use crate::kernels::{Compute, Reduction};
use crate::layout::{DimSet, Layout, Strides};

const SOURCE: &str = concat!(include_str!("source/teams.cuh"), include_str!("source/reduce.cu"));
/// The most elements that one thread folds in a pass.
const SHARE: usize = 64;
/// The bytes of the largest state of a fold: a value and its position.
const STATE: usize = 16;
const PARTIALS: Parameter = Parameter::Type("Partials");

/// # Safety
/// As for `Backend::reduce`.
pub unsafe fn run(
    gpu: &Gpu,
    reduction: Reduction,
    compute: Compute,
    dims: DimSet,
    input: Operand,
    output: Operand,
) -> Result<()> {
    let (shape, rank) = (&input.layout.shape, input.layout.rank());
    let strides = [input.layout.strides.clone(), Layout::contiguous(&dims.collapse(shape)).strides];
    let mut kept = Walk::by_memory(shape, dims.others(rank).iter(), &strides);
    let mut reduced = match reduction {
        Reduction::ArgMax | Reduction::ArgMin => Walk::over(shape, dims.iter(), &strides[..1]),
        _ => Walk::by_memory(shape, dims.iter(), &strides[..1]),
    };
    let (outputs, count) = (kept.count(), reduced.count());
    let mut earlier: Option<Buffer> = None;
    loop {
        let stride = reduced.strides[0].last().copied().unwrap_or(0);
        let teams = Teams::new(outputs, reduced.count(), Neighbours::of(&kept, stride));
        let part_len = teams.size * SHARE;
        let parts = reduced.count().div_ceil(part_len).max(1);
        let partials = (parts > 1).then(|| gpu.scratch(outputs * parts, STATE)).transpose()?;

        let mut call = Call::new(&SOURCE, "Reduce");
        call.parameter(Parameter::Generic(fold_name(reduction), compute.dtype()));
        for (states, array) in [(&earlier, input), (&partials, output)] {
            match states {
                Some(states) => call.parameter(PARTIALS).field(states),
                None => call.parameter(Parameter::Element(array.dtype)).field(array),
            };
        }
        call.field(&kept).field(&reduced).field(teams).field(parts).field(part_len).field(count);
        let grid = teams.grid(outputs);
        // SAFETY: the caller's promise. The partials have a state for each part of each output.
        unsafe { call.launch(gpu, Grid { blocks: grid.blocks * parts, ..grid })? };
        if partials.is_none() {
            return Ok(());
        }

        let rows = Layout::contiguous(&kept.shape).strides;
        kept.strides[0] = rows.iter().map(|stride| stride * parts as isize).collect();
        reduced = Walk::over(&[parts], [0], &[Strides::from_slice(&[1])]);
        earlier = partials;
    }
}

fn fold_name(reduction: Reduction) -> &'static str {
    match reduction {
        Reduction::Sum => "Sum",
        Reduction::Mean => "Mean",
        Reduction::Product => "Product",
        Reduction::Max => "Max",
        Reduction::Min => "Min",
        Reduction::ArgMax => "ArgMax",
        Reduction::ArgMin => "ArgMin",
    }
}
