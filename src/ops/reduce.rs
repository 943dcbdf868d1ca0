//! Reductions over some dims, or over all with `..`. Wrap the dims in `keep` to keep them.

use crate::args::{Axes, ReducedDims};
use crate::dispatch::apply;
use crate::error::{Result, ensure, op};
use crate::kernels::{Primitive, Reduction};
use crate::{DType, Tensor};

fn reduce(input: &Tensor, reduction: Reduction, axes: ReducedDims, dtype: DType) -> Result<Tensor> {
    let (shape, dims) = (input.shape(), axes.resolve(input.ndim())?);
    ensure!(
        matches!(reduction, Reduction::Sum | Reduction::Mean) || dims.span(shape) > 0,
        Shape,
        "a reduced dim of shape {shape:?} is empty, so there is no element to choose; reduce dims that have some"
    );
    let primitive = Primitive::Reduce { reduction, dims, keep_dims: axes.keep, dtype };
    Tensor::from_value(apply(primitive, &mut [input.value()])?)
}

/// The sum: `i64` for integers and `bool`. Long sums are pairwise, and halves add up in `f32`.
///
#[doc = example!("Tensor::new([[1, 2], [3, 4]]).sum(0)" => "[4, 6]")]
pub fn sum(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    let dtype = if input.dtype().is_float() { input.dtype() } else { DType::I64 };
    op("sum", || reduce(input, Reduction::Sum, dims.to_reduced(), dtype))
}

/// The mean of floats, which is NaN for no elements.
///
#[doc = example!("Tensor::new([[1.0, 2.0], [3.0, 4.0]]).mean(keep(1))" => "[[1.5], [3.5]]")]
pub fn mean(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    op("mean", || reduce(input, Reduction::Mean, dims.to_reduced(), float_dtype(input)?))
}

/// The largest element, or NaN if there is one. Elements that tie share the gradient.
///
#[doc = example!("Tensor::new([[1, 5], [3, 4]]).amax(1)" => "[5, 4]")]
pub fn amax(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    op("amax", || reduce(input, Reduction::Max, dims.to_reduced(), input.dtype()))
}

/// The smallest element, or NaN if there is one. Elements that tie share the gradient.
///
#[doc = example!("Tensor::new([[1, 5], [3, 4]]).amin(..)" => "1")]
pub fn amin(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    op("amin", || reduce(input, Reduction::Min, dims.to_reduced(), input.dtype()))
}

/// The position of the first largest element or NaN, as `i64`. Several dims count as if flattened.
///
#[doc = example!("Tensor::new([[1, 5], [4, 4]]).argmax(-1)" => "[1, 0]")]
pub fn argmax(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    op("argmax", || reduce(input, Reduction::ArgMax, dims.to_reduced(), input.dtype()))
}

/// The position of the first smallest element or NaN, as `i64`. Several dims count as if flattened.
///
#[doc = example!("Tensor::new([[3, 5], [1, 4]]).argmin(..)" => "2")]
pub fn argmin(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    op("argmin", || reduce(input, Reduction::ArgMin, dims.to_reduced(), input.dtype()))
}

/// The dtype of an input that has to be a float.
pub(super) fn float_dtype(input: &Tensor) -> Result<DType> {
    let dtype = input.dtype();
    ensure!(
        dtype.is_float(),
        DType,
        "the input is {dtype}, not a float; convert it, as with `.to(DType::F32)`"
    );
    Ok(dtype)
}

methods! {
    fn sum(dims: impl Axes) -> Tensor;
    fn mean(dims: impl Axes) -> Tensor;
    fn amax(dims: impl Axes) -> Tensor;
    fn amin(dims: impl Axes) -> Tensor;
    fn argmax(dims: impl Axes) -> Tensor;
    fn argmin(dims: impl Axes) -> Tensor;
}
