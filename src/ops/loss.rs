//! Losses.

use super::reduce::float_dtype;
use crate::dispatch::{Value, apply};
use crate::dtype::Category;
use crate::element::Scalar;
use crate::error::{Result, ensure, op};
use crate::kernels::{Function, Primitive, Reduction, RowOp};
use crate::layout::DimSet;
use crate::{DType, Tensor};

/// A class that marks a row to be left out, as in PyTorch.
const IGNORED: i64 = -100;

/// The mean, over the rows, of `-log_softmax(logits)[class]`.
///
/// Logits are floats of shape `[classes]`, `[rows, classes]` or `[rows, classes, ..]`. The target
/// has the same shape without the classes, and holds integers. A row whose class is -100 is left out.
///
#[doc = example!("Tensor::new([[0.0, 0.0], [0.0, 100.0]]).cross_entropy(&Tensor::new([0, 1]))" => "0.3466")]
pub fn cross_entropy(logits: &Tensor, target: &Tensor) -> Result<Tensor> {
    op("cross_entropy", || {
        let (dtype, shape) = (float_dtype(logits)?, logits.shape());
        let dim = logits.existing_dim((shape.len() > 1).into())?;
        let expected = [&shape[..dim], &shape[dim + 1..]].concat();
        let (given, classes) = (target.shape(), target.dtype());
        ensure!(
            given == expected,
            Shape,
            "the target has shape {given:?}; for logits of shape {shape:?}, use {expected:?}"
        );
        ensure!(
            classes.category() == Category::Integer,
            DType,
            "the target is {classes}; use integers that number the classes"
        );

        let classes = target.value().cast(DType::I64)?.unsqueeze(dim)?;
        let losses = Value::rows(
            RowOp::CrossEntropy { ignore: IGNORED },
            dim,
            [logits.value(), classes.clone()],
        )?;
        let dims: DimSet = (0..shape.len()).collect();
        let total = |value| {
            apply(
                Primitive::Reduce {
                    reduction: Reduction::Sum,
                    dims,
                    keep_dims: false,
                    dtype: dtype.promote(DType::F32),
                },
                &mut [value],
            )
        };
        let count = total(classes.with(Function::Ne, Scalar::Int(IGNORED))?)?;
        Tensor::from_value(total(losses)?.with(Function::Div, count)?.cast(dtype)?)
    })
}

/// The mean of `(input - target)²`. The two have one shape: broadcasting here is nearly always a bug.
///
#[doc = example!("Tensor::new([1.0, 2.0]).mse_loss(&Tensor::new([1.0, 4.0]))" => "2.0")]
pub fn mse_loss(input: &Tensor, target: &Tensor) -> Result<Tensor> {
    op("mse_loss", || {
        let (shape, given) = (input.shape(), target.shape());
        ensure!(
            shape == given,
            Shape,
            "the input has shape {shape:?} and the target {given:?}; reshape or expand one to match"
        );
        super::mean(&super::square(&super::sub(input, target)?)?, ..)
    })
}

methods! {
    fn cross_entropy(target: &Tensor) -> Tensor;
    fn mse_loss(target: &Tensor) -> Tensor;
}
