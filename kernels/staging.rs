//! Lets a kernel that wants contiguous arrays of one dtype take any.

use smallvec::SmallVec;

use super::backend::Operand;
use super::lower::copy;
use super::{Array, Spec, Write, backend};
use crate::error::Result;
use crate::layout::Layout;
use crate::{DType, Device};

/// Calls `kernel` with the operands as contiguous arrays of `dtype`, copying those that are not.
///
/// # Safety
/// As for the methods of `Backend`. The kernel replaces its output or adds to it, as `mode` says.
pub unsafe fn staged<const N: usize>(
    device: Device,
    dtype: DType,
    mode: Write,
    inputs: [Operand; N],
    output: Operand,
    kernel: &dyn Fn([Operand; N], Operand) -> Result<()>,
) -> Result<()> {
    let stage = |operand: Operand, is_read: bool| -> Result<Option<Array>> {
        if operand.dtype == dtype && operand.layout.is_contiguous() {
            return Ok(None);
        }
        let layout = Layout::contiguous(&operand.layout.shape);
        let array = Array::uninit(Spec { layout, dtype, device })?;
        if is_read {
            // SAFETY: the caller's promise, and the array is new.
            unsafe { copy(backend(device), operand, array.operand())? };
        }
        Ok(Some(array))
    };
    let copies = inputs.iter().map(|&input| stage(input, true));
    let copies = copies.collect::<Result<SmallVec<[_; N]>>>()?;
    let inputs = std::array::from_fn(|i| copies[i].as_ref().map_or(inputs[i], Array::operand));
    let Some(result) = stage(output, mode == Write::Add)? else { return kernel(inputs, output) };
    kernel(inputs, result.operand())?;
    // SAFETY: the caller's promise, and the kernel has filled the result.
    unsafe { copy(backend(device), result.operand(), output) }
}
