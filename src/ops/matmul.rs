//! Matrix products.

use super::pointwise::check_broadcasts_to;
use crate::dispatch::{Value, apply};
use crate::error::{Result, ensure, op};
use crate::kernels::Primitive;
use crate::layout::{Dims, broadcast_shapes};
use crate::{DType, Tensor};

/// The matrix product of the last two dims; the dims before them broadcast. A vector is a row on
/// the left and a column on the right, and its dim is dropped from the result.
///
/// Both have one dtype. `f32` is computed in full precision, and halves add up in `f32`.
///
#[doc = example!("Tensor::new([[1, 2], [3, 4]]).matmul(&Tensor::new([10, 1]))" => "[12, 34]")]
pub fn matmul(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    op("matmul", || Tensor::from_value(product(input.value(), other.value(), None)?))
}

/// `input @ weight.t() + bias`, for an input of shape `[.., in]` and a weight of `[out, in]`.
///
#[doc = example!("let weight = Tensor::new([[1, 0], [1, 1]])"; "Tensor::new([2, 3]).linear(&weight, Some(&Tensor::new([10, 20])))" => "[12, 25]")]
pub fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    op("linear", || {
        let (shape, weights) = (input.shape(), weight.shape());
        ensure!(
            matches!(weights, [_] | [_, _]) && shape.last() == weights.last(),
            Shape,
            "the input has shape {shape:?} and the weight {weights:?}; use [.., in] and [out, in]"
        );
        let weight = if weight.ndim() == 2 { weight.value().transposed()? } else { weight.value() };
        Tensor::from_value(product(input.value(), weight, bias.map(Tensor::value))?)
    })
}

/// `a @ b + addend`, with PyTorch's rules for vectors and batches.
pub(super) fn product(a: Value, b: Value, addend: Option<Value>) -> Result<Value> {
    let dtype = a.dtype();
    for other in [&b].into_iter().chain(&addend).map(Value::dtype) {
        ensure!(
            other == dtype,
            DType,
            "one operand is {dtype} and another {other}; convert one with `to`"
        );
    }
    ensure!(
        dtype != DType::Bool,
        DType,
        "the operands are bool; convert them, as with `.to(DType::I64)`"
    );
    let (left, right) = (a.shape(), b.shape());
    let (b_batch, b_matrix) = right.split_at(right.len().saturating_sub(2));
    ensure!(
        !left.is_empty() && left.last() == b_matrix.first(),
        Shape,
        "shapes {left:?} and {right:?} do not multiply; use [.., m, k] and [.., k, n], or a vector of k on either side"
    );
    let (a_batch, a_matrix) = left.split_at(left.len().saturating_sub(2));
    let (rows, k, columns) = (&a_matrix[..a_matrix.len() - 1], b_matrix[0], &b_matrix[1..]);
    let mut batch = broadcast_shapes([a_batch, b_batch])?;
    let shape: Dims = batch.iter().chain(rows).chain(columns).copied().collect();
    let (mut m, n) = (rows.iter().product::<usize>(), columns.iter().product::<usize>());
    addend.iter().try_for_each(|addend| check_broadcasts_to(addend.shape(), &shape))?;

    let matrices = |batch: &[usize], rows: usize, columns: usize| -> Dims {
        batch.iter().copied().chain([rows, columns]).collect()
    };
    // One matrix on the right serves all rows on the left, as one large product.
    let (a_shape, b_shape) = if b_batch.is_empty() {
        m *= batch.drain(..).product::<usize>();
        (matrices(&[], m, k), matrices(&[], k, n))
    } else {
        (matrices(a_batch, m, k), matrices(b_batch, k, n))
    };
    let a = a.reshape(&a_shape)?.expand(&matrices(&batch, m, k))?;
    let b = b.reshape(&b_shape)?.expand(&matrices(&batch, k, n))?;
    let product = match addend {
        None => a.matmul(b)?,
        Some(addend) if addend.rank() <= 1 && shape.last() == Some(&n) => {
            apply(Primitive::Matmul, &mut [a, b, addend])?
        }
        Some(addend) => apply(
            Primitive::Matmul,
            &mut [a, b, addend.expand(&shape)?.reshape(&matrices(&batch, m, n))?],
        )?,
    };
    product.reshape(&shape)
}

methods! {
    fn matmul(other: &Tensor) -> Tensor;
    fn linear(weight: &Tensor, bias: Option<&Tensor>) -> Tensor;
}
