//! Looks for values that an op refuses, without waiting for the answer.

use super::Gpu;
use super::launch::{Call, Grid, Parameter};
use crate::error::Result;
use crate::kernels::Demand;
use crate::kernels::backend::Operand;

const SOURCE: &str = concat!(include_str!("source/faults.cuh"), include_str!("source/check.cu"));

/// # Safety
/// As for `Backend::check`.
pub unsafe fn run(gpu: &Gpu, demand: Demand, flaws: Operand) -> Result<()> {
    let count = flaws.layout.numel();
    let watch = gpu.faults.watch_values(&gpu.stream, demand, &flaws.layout.shape)?;
    let mut call = Call::new(&SOURCE, "Check");
    call.parameter(Parameter::Element(flaws.dtype)).field(flaws).field(count).field(&watch);
    // SAFETY: the caller's promise. Each thread reads elements of the contiguous input.
    unsafe { call.launch(gpu, Grid::covering(count)) }
}
