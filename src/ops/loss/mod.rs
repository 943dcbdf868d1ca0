//! Losses. Each gives the mean unless its options say otherwise, and halves add up in `f32`.

mod classes;
mod distances;
mod probabilities;

pub use classes::*;
pub use distances::*;
pub use probabilities::*;

use crate::dispatch::{Value, apply};
use crate::error::{Result, bail, ensure};
use crate::kernels::{Compute, Function, Primitive, Reduction};
use crate::ops::pointwise::{Vote, promote};
use crate::{DType, Tensor};

/// What becomes of the losses of the single elements or rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossReduction {
    /// They are returned as they are.
    None,
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Their sum over the size of the input's first dim. Only [`kl_div_with`] takes this.
    BatchMean,
}

impl LossReduction {
    /// Reduces losses, and rounds the result to `dtype`.
    fn of(self, losses: Value, dtype: DType) -> Result<Tensor> {
        let result = match self {
            Self::None => losses,
            Self::Mean => over_all(Reduction::Mean, losses, dtype)?,
            Self::Sum => over_all(Reduction::Sum, losses, dtype)?,
            Self::BatchMean => {
                bail!(
                    Argument,
                    "the reduction is `BatchMean`, which is for `kl_div`; use `Mean`, `Sum` or `None`"
                )
            }
        };
        Tensor::from_value(result.cast(dtype)?)
    }
}

/// The dtype that a loss of `dtype` is computed in.
fn wide(dtype: DType) -> DType {
    Compute::of(dtype).dtype()
}

fn over_all(reduction: Reduction, values: Value, dtype: DType) -> Result<Value> {
    let (dims, dtype) = ((0..values.rank()).collect(), wide(dtype));
    apply(Primitive::Reduce { reduction, dims, keep_dims: false, dtype }, &mut [values])
}

/// The sum of the losses, over a count or a total weight.
fn average(losses: Value, count: Value, dtype: DType) -> Result<Tensor> {
    let total = over_all(Reduction::Sum, losses, dtype)?;
    Tensor::from_value(total.with(Function::Div, count)?.cast(dtype)?)
}

/// The dtype that an input and a target promote to, which has to be a float.
fn common_float(input: &Value, target: &Value) -> Result<DType> {
    let dtype = promote([input, target].map(Vote::of));
    ensure!(
        dtype.is_float(),
        DType,
        "the input is {} and the target {}; convert them to floats, as with `.to(DType::F32)`",
        input.dtype(),
        target.dtype()
    );
    Ok(dtype)
}
