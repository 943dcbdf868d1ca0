//! A short cut for the commonest small op: one function of row-major arrays of one shape and dtype.
//!
//! Planning for strides, broadcasting, dtypes and threads would cost more than the arithmetic.
//! The result is that of the general path, bit for bit.

use std::mem::MaybeUninit;

use super::lanes::Lane;
use super::pointwise::call;
use super::tile::Cursor;
use crate::error::Result;
use crate::kernels::counters::count_kernel;
use crate::kernels::{Array, Function, MAX_ARITY, Primitive, Spec, Step, Yields};
use crate::layout::Layout;
use crate::{DType, Device};

/// Larger arrays are worth a second thread.
const LARGEST: usize = 1 << 15;
/// Numbers, and an input that is also the output, pass through this much scratch at a time.
const CHUNK: usize = 256;

/// As `kernels::run`, or `None` if this is not such an op.
#[inline]
pub fn run(
    primitive: &Primitive,
    inputs: &mut [impl AsRef<Array> + AsMut<Array>],
) -> Option<Result<Array>> {
    let (function, order, dtype) = match *primitive {
        Primitive::Pointwise { function, dtype } => {
            (function, &[0, 1, 2, 3][..inputs.len().min(MAX_ARITY)], dtype)
        }
        Primitive::Fused { program, dtype } => match &program.steps[..] {
            [Step::Call(function, order)] => (*function, &order[..], dtype),
            _ => return None,
        },
        _ => return None,
    };
    match dtype {
        _ if function.yields() == Yields::Bool => None,
        DType::F32 => run_as::<f32>(function, order, inputs),
        DType::F64 => run_as::<f64>(function, order, inputs),
        _ => None,
    }
}

/// `order` says which input each of the function's arguments is.
#[inline]
fn run_as<T: Lane>(
    function: Function,
    order: &[usize],
    inputs: &mut [impl AsRef<Array> + AsMut<Array>],
) -> Option<Result<Array>> {
    let mut shape: Option<&[usize]> = None;
    for array in inputs.iter().map(AsRef::as_ref).filter(|array| array.as_immediate().is_none()) {
        let own = &array.layout().shape[..];
        let is_plain =
            array.dtype() == T::DTYPE && array.device().is_cpu() && array.layout().is_contiguous();
        if !is_plain || !shape.get_or_insert(own).iter().eq(own) {
            return None;
        }
    }
    let len = Some(shape?.iter().product()).filter(|len| (1..=LARGEST).contains(len))?;

    let donor = inputs
        .iter_mut()
        .map(AsMut::as_mut)
        .position(|array| array.is_sole_owner() && array.fills_buffer());
    let mut arrays = inputs.iter().map(AsRef::as_ref);
    let output = match donor {
        Some(donor) => inputs[donor].as_ref().clone(),
        None => {
            let layout = Layout::contiguous(
                &arrays.find(|array| array.as_immediate().is_none())?.layout().shape,
            );
            match Array::uninit(Spec { layout, dtype: T::DTYPE, device: Device::CPU }) {
                Ok(output) => output,
                Err(error) => return Some(Err(error)),
            }
        }
    };

    let start_of = |array: &Array| Cursor::new(&array.operand()).pointer::<T>();
    let (result, mut moved) = (start_of(&output), len);
    let mut scratch = [[MaybeUninit::<T>::uninit(); CHUNK]; MAX_ARITY];
    // An argument in memory of its own is read where it lies; for any other this stays null.
    let mut starts = [std::ptr::null_mut(); MAX_ARITY];
    let mut is_output = [false; MAX_ARITY];
    for (argument, &input) in order.iter().enumerate() {
        let array = inputs[input].as_ref();
        match array.as_immediate() {
            Some(value) => scratch[argument][..len.min(CHUNK)].fill(MaybeUninit::new(value.to())),
            None if donor == Some(input) => (is_output[argument], moved) = (true, moved + len),
            None => (starts[argument], moved) = (start_of(array), moved + len),
        }
    }
    for first in (0..len).step_by(CHUNK) {
        let count = CHUNK.min(len - first);
        // SAFETY: all arrays have `len` elements in a row. The output is new or ours alone, and
        // where it is an argument too, that is copied first.
        unsafe {
            let mut arguments = [std::ptr::null(); MAX_ARITY];
            for argument in 0..order.len() {
                let own_scratch = scratch[argument].as_mut_ptr().cast::<T>();
                if is_output[argument] {
                    own_scratch.copy_from_nonoverlapping(result.add(first), count);
                }
                arguments[argument] = if starts[argument].is_null() {
                    own_scratch
                } else {
                    starts[argument].add(first)
                };
            }
            call(function, arguments, result.add(first), count);
        }
    }
    count_kernel(moved * size_of::<T>());
    Some(Ok(output))
}
