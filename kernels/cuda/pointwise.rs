//! Turns a pointwise program into a kernel.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Gpu;
use super::launch::{Call, Grid, Parameter, bits_of};
use crate::DType;
use crate::element::Scalar;
use crate::error::Result;
use crate::kernels::backend::{Operand, Source};
use crate::kernels::walk::Walk;
use crate::kernels::{Compute, Program, Step};

/// The most bytes that one instruction loads or stores.
const VECTOR: usize = 16;

/// # Safety
/// As for `Backend::pointwise`.
pub unsafe fn run(
    gpu: &Gpu,
    program: &Program,
    compute: Compute,
    inputs: &[Operand],
    outputs: &[Operand],
) -> Result<()> {
    let source = Formula { program, compute };
    let operands = outputs.iter().chain(inputs);
    let count = outputs[0].layout.numel();
    let (mut call, threads);
    match Access::choose(operands.clone(), count) {
        Access::Dense { lanes } => {
            (call, threads) = (Call::new(&source, "Dense"), count.div_ceil(lanes));
            call.parameter(Parameter::Number(lanes)).field(count);
        }
        Access::Strided(walk) => {
            (call, threads) = (Call::new(&source, "Strided"), count);
            call.parameter(Parameter::Element(index_type(&walk))).field(&walk);
        }
    }

    // A copy keeps even the payload of a NaN.
    let is_copy = program.steps.is_empty()
        && operands.clone().all(|operand| is_stored(operand) && operand.dtype == outputs[0].dtype);
    let stored_as = |dtype| if is_copy { bits_of(dtype) } else { dtype };
    let computed_as = if is_copy { bits_of(outputs[0].dtype) } else { compute.dtype() };
    call.parameter(Parameter::Formula(fingerprint(program)));
    call.parameter(Parameter::Element(computed_as));
    for (number, &operand) in operands.enumerate() {
        let role = if number < outputs.len() { "Output" } else { "Input" };
        match operand.source {
            Source::Buffer(_) => {
                call.parameter(Parameter::Generic(role, stored_as(operand.dtype))).field(operand)
            }
            Source::Immediate(value) => {
                call.parameter(Parameter::Type("Immediate")).field(bits(value, compute))
            }
        };
    }
    // SAFETY: the caller's promise. Each place is one thread's, and vectors are aligned.
    unsafe { call.launch(gpu, Grid::covering(threads)) }
}

enum Access {
    Dense { lanes: usize },
    Strided(Walk),
}

impl Access {
    fn choose<'a>(operands: impl Iterator<Item = &'a Operand<'a>> + Clone, count: usize) -> Self {
        let stored = || operands.clone().filter(|operand| is_stored(operand));
        let lanes = VECTOR / stored().map(|operand| operand.dtype.size()).fold(1, usize::max);
        let is_aligned = stored().all(|x| x.address().is_multiple_of(lanes * x.dtype.size()));
        // The usual case, without the cost of a walk.
        if is_aligned && stored().all(|x| x.layout.numel() == count && x.layout.is_contiguous()) {
            return Self::Dense { lanes };
        }
        let walk = Walk::broadcast(operands.clone().map(|operand| operand.layout));
        let is_dense = (operands.clone().zip(&walk.strides))
            .all(|(operand, strides)| !is_stored(operand) || strides[..] == [1]);
        if is_aligned && is_dense { Self::Dense { lanes } } else { Self::Strided(walk) }
    }
}

fn is_stored(operand: &Operand) -> bool {
    matches!(operand.source, Source::Buffer(_))
}

/// The narrowest type that holds every position and offset of a walk.
fn index_type(walk: &Walk) -> DType {
    let reach = |strides: &[isize]| {
        walk.shape
            .iter()
            .zip(strides)
            .map(|(size, stride)| (size - 1) * stride.unsigned_abs())
            .sum()
    };
    let largest = walk.strides.iter().map(|strides| reach(strides)).fold(walk.count(), usize::max);
    if i32::try_from(largest).is_ok() { DType::I32 } else { DType::I64 }
}

/// Equal programs share a kernel, wherever they lie and however long they live.
fn fingerprint(program: &Program) -> u64 {
    let mut hasher = DefaultHasher::new();
    (program.inputs, &program.outputs).hash(&mut hasher);
    for step in &program.steps {
        match step {
            Step::Constant(value) => (0u8, value.to_bits()).hash(&mut hasher),
            Step::Call(function, arguments) => (1u8, function, arguments).hash(&mut hasher),
        }
    }
    hasher.finish()
}

/// A number in the compute type, for `from_bits`.
fn bits(value: Scalar, compute: Compute) -> u64 {
    match compute {
        Compute::I64 => value.to::<i64>() as u64,
        Compute::F32 => value.to::<f32>().to_bits().into(),
        Compute::F64 => value.to::<f64>().to_bits(),
    }
}

/// Displays as the kernels' source, with a struct `Formula` that runs the program in one lane.
struct Formula<'a> {
    program: &'a Program,
    compute: Compute,
}

impl fmt::Display for Formula<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Program { inputs, steps, outputs } = self.program;
        writeln!(f, "{}", include_str!("source/special.cuh"))?;
        writeln!(f, "{}\nstruct Formula {{", include_str!("source/pointwise.cu"))?;
        writeln!(f, "  using U = u64;")?;
        writeln!(f, "  template <class T, int N, int LANES>")?;
        writeln!(f, "  static void apply(T (&operands)[N][LANES], int lane) {{")?;
        for input in 0..*inputs {
            writeln!(f, "    const T v{input} = operands[{}][lane];", outputs.len() + input)?;
        }
        for (value, step) in (*inputs..).zip(steps) {
            writeln!(f, "    const T v{value} = {};", self.expression(step))?;
        }
        for (output, value) in outputs.iter().enumerate() {
            writeln!(f, "    operands[{output}][lane] = v{value};")?;
        }
        writeln!(f, "  }}\n}};")
    }
}

impl Formula<'_> {
    fn expression(&self, step: &Step) -> String {
        match step {
            Step::Constant(value) => {
                format!("from_bits<T>({:#x})", bits(Scalar::Float(*value), self.compute))
            }
            Step::Call(function, arguments) => {
                let body = function.cuda(self.compute);
                let body =
                    body.expect("ops give a function only the dtypes that it has a form for");
                let names = ["T a", "T b", "T c", "T d"][..arguments.len()].join(", ");
                let values: Vec<_> = arguments.iter().map(|value| format!("v{value}")).collect();
                format!("[]({names}) {{ return T({body}); }}({})", values.join(", "))
            }
        }
    }
}
