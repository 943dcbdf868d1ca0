//! Factors, with a block for each matrix, and substitution, with a block for each column.

use super::Gpu;
use super::launch::{BLOCK, Call, Grid, Parameter, WARP};
use crate::error::Result;
use crate::kernels::backend::Operand;
use crate::kernels::walk::Walk;
use crate::kernels::{Determinant, Diagonal, LinalgOp};

const SOURCE: &str = concat!(include_str!("source/teams.cuh"), include_str!("source/linalg.cu"));

/// # Safety
/// As for `Backend::linalg`.
pub unsafe fn run(gpu: &Gpu, op: LinalgOp, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    let matrices = outputs[op.in_place().1];
    let shape = &matrices.layout.shape;
    let row = shape.len() - 2;
    let (count, n, columns) = (shape[..row].iter().product::<usize>(), shape[row], shape[row + 1]);
    let begin = |name| {
        let mut call = Call::new(&SOURCE, name);
        call.parameter(Parameter::Element(matrices.dtype)).field(n);
        outputs.iter().for_each(|&output| _ = call.field(output));
        call
    };
    let threads = |work: usize| work.clamp(WARP, BLOCK).next_power_of_two();
    let mut grid = Grid { blocks: count, threads: threads(n * n / 4) };
    let mut call;
    match op {
        LinalgOp::Lu(determinant) => {
            call = begin("Lu");
            call.field(determinant == Determinant::LogAbs);
        }
        LinalgOp::Cholesky => call = begin("Cholesky"),
        LinalgOp::Substitute(triangles) => {
            let mut strides = inputs[2].layout.broadcast_strides(shape.len());
            call = begin("Substitute");
            call.field(inputs[2]).field(strides[row]).field(std::mem::take(&mut strides[row + 1]));
            call.field(&Walk::over(shape, (0..row).chain([row + 1]), &[strides]));
            for triangle in [triangles.lower, triangles.upper] {
                call.field(triangle.is_some()).field(triangle == Some(Diagonal::Stored));
            }
            grid = Grid { blocks: count * columns, threads: threads(n) };
        }
    }
    // SAFETY: the caller's promise. The outputs are dense, and each block has its own part of them.
    unsafe { call.launch(gpu, grid) }
}
