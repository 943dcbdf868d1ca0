//! The norms. A team takes a whole group in one launch, unless groups are too few to fill the GPU.

use smallvec::SmallVec;

use super::Gpu;
use super::launch::{Call, Grid, Parameter};
use super::teams::{Neighbours, Teams};
use crate::error::Result;
use crate::kernels::backend::{Operand, Source};
use crate::kernels::walk::Walk;
use crate::kernels::{Center, Norm, Pass};
use crate::layout::{DimSet, Strides};

const SOURCE: &str = concat!(include_str!("source/teams.cuh"), include_str!("source/norm.cu"));
/// Groups are cut into parts until there are this many threads,
const ENOUGH_THREADS: usize = 1 << 18;
/// or until a thread would have fewer elements than this.
const SMALLEST_SHARE: usize = 32;
/// The bytes of a pair of sums.
const PAIR: usize = 16;
const MISSING: Parameter = Parameter::Type("Missing");

/// An op of `norm.cu`.
struct Op {
    name: &'static str,
    /// How many sums over a group it takes, one after another.
    sums: usize,
    /// The types of the weight and the bias.
    types: [Parameter; 2],
}

fn type_of(parameter: Operand) -> Parameter {
    match parameter.source {
        Source::Buffer(_) => Parameter::Element(parameter.dtype),
        Source::Immediate(_) => MISSING,
    }
}

/// # Safety
/// As for `Backend::norm`.
pub unsafe fn run(
    gpu: &Gpu,
    norm: Norm,
    pass: Pass,
    inputs: &[Operand],
    outputs: &[Operand],
) -> Result<()> {
    // SAFETY: the caller's promise. The operands are in the order that each op names them.
    unsafe {
        if pass == Pass::Forward {
            let op = Op { name: "Forward", sums: 2, types: [inputs[1], inputs[2]].map(type_of) };
            return launch(gpu, op, norm, norm.dims, inputs, outputs);
        }
        let op = Op { name: "Backward", sums: 1, types: [type_of(inputs[1]), MISSING] };
        launch(gpu, op, norm, norm.dims, inputs, &outputs[..1])?;
        let [_, d_weight, _] = outputs else { return Ok(()) };
        let rank = inputs[0].layout.rank();
        let shared = (0..rank).filter(|&dim| d_weight.layout.broadcast_stride(rank, dim) == 0);
        let op = Op { name: "ParameterGradients", sums: 1, types: [MISSING; 2] };
        launch(gpu, op, norm, shared.collect(), inputs, &outputs[1..])
    }
}

/// Runs an op on each group of elements that spans `dims`.
unsafe fn launch(
    gpu: &Gpu,
    op: Op,
    norm: Norm,
    dims: DimSet,
    inputs: &[Operand],
    outputs: &[Operand],
) -> Result<()> {
    let (x, operands) = (inputs[0], || inputs.iter().chain(outputs));
    let (shape, rank) = (&x.layout.shape, x.layout.rank());
    let strides: SmallVec<[Strides; 7]> =
        operands().map(|operand| operand.layout.broadcast_strides(rank)).collect();
    let groups = Walk::by_memory(shape, dims.others(rank).iter(), &strides);
    let members = Walk::by_memory(shape, dims.iter(), &strides);
    let (count, size) = (groups.count(), members.count());
    let stride = members.strides[0].last().copied().unwrap_or(0);
    let teams = Teams::new(count, size, Neighbours::of(&groups, stride));
    let parts = (ENOUGH_THREADS / (count * teams.size)).min(size / (teams.size * SMALLEST_SHARE));
    let parts = parts.max(1);
    let partials = (parts > 1).then(|| gpu.scratch(op.sums * count * parts, PAIR)).transpose()?;

    let grid = teams.grid(count);
    for stage in 0..=if parts > 1 { op.sums } else { 0 } {
        let mut call = Call::new(&SOURCE, "Normalize");
        call.parameter(Parameter::Type(op.name)).parameter(Parameter::Element(x.dtype));
        call.parameter(op.types[0]).parameter(op.types[1]);
        call.parameter(Parameter::Number(strides.len())).field(&groups).field(&members);
        call.field(teams).field(norm.center == Center::Mean).field(norm.eps);
        call.field(parts).field(size.div_ceil(parts)).field(stage);
        call.field(partials.as_ref().map_or(0, |partials| partials.address()));
        for &operand in operands() {
            call.field(operand);
        }
        // SAFETY: the caller's promise. Each part of a group is one team's, and has its partials.
        unsafe { call.launch(gpu, Grid { blocks: grid.blocks * parts, ..grid })? };
    }
    Ok(())
}
