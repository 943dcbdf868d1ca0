//! Max pooling, averages and interpolation.

use super::Gpu;
use super::launch::{Call, Field, Grid, Parameter};
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::staging::staged;
use crate::kernels::{Filter, Resampling, Slide, Window, Write};

const MAX_POOL: &str = concat!(
    include_str!("source/teams.cuh"),
    include_str!("source/window.cuh"),
    include_str!("source/max_pool.cu"),
);
const RESAMPLE: &str =
    concat!(include_str!("source/window.cuh"), include_str!("source/resample.cu"));

impl Field for &Window {
    fn add_to(self, call: &mut Call) {
        for slide in [self.down, self.across] {
            let Slide { pixels, positions, taps, stride, dilation, padding } = slide;
            call.field(pixels).field(positions).field(taps);
            call.field(stride).field(dilation).field(padding);
        }
    }
}

/// # Safety
/// As for `Backend::max_pool`.
pub unsafe fn max_pool(
    gpu: &Gpu,
    window: &Window,
    input: Operand,
    [maxima, winners]: [Operand; 2],
) -> Result<()> {
    let kernel = |[input]: [Operand; 1], maxima: Operand| {
        let (mut call, count) = (Call::new(&MAX_POOL, "MaxPool"), maxima.layout.numel());
        call.parameter(Parameter::Element(input.dtype));
        call.field(input).field(maxima).field(winners).field(window).field(count);
        // SAFETY: the operands are contiguous, and each position is one thread's.
        unsafe { call.launch(gpu, Grid::covering(count)) }
    };
    // SAFETY: the caller's promise.
    unsafe { staged(gpu.device, input.dtype, Write::Replace, [input], maxima, &kernel) }
}

/// # Safety
/// As for `Backend::resample`.
pub unsafe fn resample(
    gpu: &Gpu,
    plan: &Resampling,
    input: Operand,
    output: Operand,
) -> Result<()> {
    let mut call = Call::new(&RESAMPLE, "Resample");
    call.parameter(Parameter::Element(input.dtype));
    match plan.filter {
        Filter::Average { size, stride, padding, counts_padding } => {
            call.parameter(Parameter::Type("Average"));
            call.field(size).field(stride).field(padding).field(counts_padding)
        }
        Filter::Area => call.parameter(Parameter::Type("Area")),
        Filter::Nearest { scale, offset } => {
            call.parameter(Parameter::Type("Nearest"));
            call.field(f64::from(scale)).field(f64::from(offset))
        }
        Filter::Linear { scale, shift } => {
            call.parameter(Parameter::Type("Linear")).field(scale).field(shift)
        }
        Filter::Cubic { scale, shift } => {
            call.parameter(Parameter::Type("Cubic")).field(scale).field(shift)
        }
    };
    call.parameter(Parameter::Number(plan.is_transposed.into()));
    call.field(plan.pixels).field(plan.samples).field(input).field(output);
    call.field(output.layout.shape[0]).field(output.layout.shape[2]);
    input.layout.strides.iter().for_each(|stride| stride.add_to(&mut call));
    // SAFETY: the caller's promise. Each element of the output is one thread's.
    unsafe { call.launch(gpu, Grid::covering(output.layout.numel())) }
}
