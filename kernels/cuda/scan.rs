//! Running folds. A long sequence is cut into parts: one pass totals each part, the totals are
//! scanned in the same way, and a last pass starts each part from the total before it.

use super::Gpu;
use super::launch::{Call, Grid, Parameter};
use super::teams::{Neighbours, Teams};
use crate::DType;
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::walk::Walk;
use crate::kernels::{Running, Scan};
use crate::layout::Strides;

const SOURCE: &str = concat!(include_str!("source/teams.cuh"), include_str!("source/scan.cu"));
/// The elements that one thread holds.
const SHARE: usize = 8;
/// The bytes of the largest `Span`.
const SPAN: usize = 32;

/// Sequences to scan. Their operands are the fold's first and last inputs, the groups and the
/// output.
struct Sequences {
    fold: Parameter,
    from: Parameter,
    to: Parameter,
    /// Zero for groups that are absent.
    addresses: [usize; 4],
    starts: Walk,
    steps: [isize; 4],
    len: usize,
}

/// # Safety
/// As for `Backend::scan`.
pub unsafe fn run(gpu: &Gpu, scan: Scan, inputs: &[Operand], output: Operand) -> Result<()> {
    let (arity, shape) = (scan.fold.arity(), &output.layout.shape);
    let groups = inputs.get(arity);
    let operands = [inputs[0], inputs[arity - 1], *groups.unwrap_or(&output), output];
    let mut addresses = operands.map(|array| array.address());
    addresses[2] = groups.map_or(0, Operand::address);
    let strides = operands.map(|array| array.layout.strides.clone());
    let compute = if scan.dtype.is_float() { DType::F64 } else { DType::I64 };
    let sequences = Sequences {
        fold: Parameter::Generic(fold_name(scan.fold), compute),
        from: Parameter::Element(inputs[0].dtype),
        to: Parameter::Element(output.dtype),
        addresses,
        starts: Walk::by_memory(shape, (0..shape.len()).filter(|&dim| dim != scan.dim), &strides),
        steps: strides.map(|strides| strides[scan.dim]),
        len: shape[scan.dim],
    };
    // SAFETY: the caller's promise.
    unsafe { sequences.scan(gpu) }
}

impl Sequences {
    /// # Safety
    /// The sequences lie within their operands, and nothing else uses the output.
    unsafe fn scan(&self, gpu: &Gpu) -> Result<()> {
        let count = self.starts.count();
        let teams = Teams::new(count, self.len, Neighbours::of(&self.starts, self.steps[0]));
        let parts = self.len.div_ceil(teams.size * SHARE);
        let pass = |totals: usize, carries: usize| {
            let mut call = Call::new(&SOURCE, "Scan");
            call.parameter(self.fold).parameter(self.from).parameter(self.to);
            call.parameter(Parameter::Number(SHARE));
            for (address, step) in self.addresses.into_iter().zip(self.steps) {
                call.field(address).field(step);
            }
            call.field(&self.starts).field(teams).field(self.len).field(parts);
            call.field(totals).field(carries);
            let grid = teams.grid(count);
            // SAFETY: the caller's promise. Totals and carries have a span for each part.
            unsafe { call.launch(gpu, Grid { blocks: grid.blocks * parts, ..grid }) }
        };
        if parts == 1 {
            return pass(0, 0);
        }
        let totals = gpu.scratch(count * parts, SPAN)?;
        pass(totals.address(), 0)?;
        let strides = [(); 4].map(|()| Strides::from_slice(&[parts as isize]));
        let of_totals = Self {
            fold: self.fold,
            from: Parameter::Type("Spans"),
            to: Parameter::Type("Spans"),
            addresses: [totals.address(); 4],
            starts: Walk::over(&[count], [0], &strides),
            steps: [1; 4],
            len: parts,
        };
        // SAFETY: the totals are `[count, parts]`, and a thread writes only those that it read.
        unsafe { of_totals.scan(gpu)? };
        pass(0, totals.address())
    }
}

fn fold_name(fold: Running) -> &'static str {
    match fold {
        Running::Sum => "RunningSum",
        Running::Product => "RunningProduct",
        Running::LogSumExp => "LogSumExp",
        Running::ArgMax => "LatestMax",
        Running::ArgMin => "LatestMin",
        Running::Recurrence => "Recurrence",
    }
}
