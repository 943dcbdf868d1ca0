//! Reading and adding at the positions that an integer tensor lists along one dim.
//!
//! Indices are `i32` or `i64`, and may not be negative. On CUDA, one that is out of range is
//! reported by the next call that reads from the device. Sums over repeated indices are done in
//! a fixed order, so they repeat bit for bit.

use super::arithmetic::check_factor;
use super::{atleast_1d, copy};
use crate::args::{Int, Number};
use crate::dispatch::{Selection, Value};
use crate::element::Scalar;
use crate::error::{Result, ensure, op};
use crate::kernels::{Function, Negatives, Picks, Write};
use crate::layout::{DimSet, Dims, View, resolve_dim};
use crate::{DType, Tensor};

/// `index`, in the given shape, as picks along `dim`.
fn along(name: &'static str, dim: usize, index: &Tensor, shape: &[usize]) -> Result<Selection> {
    let dtype = index.dtype();
    ensure!(
        matches!(dtype, DType::I32 | DType::I64),
        DType,
        "the index is {dtype}; use i32 or i64, as with `.to(DType::I64)`"
    );
    let picks =
        Picks { dims: DimSet::from_iter([dim]), at: dim, negatives: Negatives::Refused, op: name };
    Ok(Selection { picks, indices: vec![index.value().reshape(shape)?] })
}

/// A vector of indices as picks of whole slices along `dim`.
fn slices(name: &'static str, input: &Tensor, dim: usize, index: &Tensor) -> Result<Selection> {
    ensure!(
        index.ndim() <= 1,
        Shape,
        "the index has shape {:?}; use a vector, or `gather` or `at` for more dims",
        index.shape()
    );
    let mut shape = Dims::from_elem(1, input.ndim().max(1));
    shape[dim] = index.numel();
    along(name, dim, index, &shape)
}

/// The corner of `tensor` that is as large as `index`, in all dims but `except`.
fn corner(role: &str, tensor: &Tensor, index: &Tensor, except: Option<usize>) -> Result<Tensor> {
    let (mut corner, index) = (atleast_1d(tensor)?, atleast_1d(index)?);
    let (shape, index_shape) = (tensor.shape(), index.shape());
    ensure!(
        corner.ndim() == index.ndim(),
        Shape,
        "the index has shape {index_shape:?} and the {role} {shape:?}; give them the same number of dims"
    );
    for (dim, &len) in index_shape.iter().enumerate().filter(|&(dim, _)| Some(dim) != except) {
        let size = corner.shape()[dim];
        ensure!(
            len <= size,
            Shape,
            "the index, of shape {index_shape:?}, is larger in dim {dim} than the {role}, of shape {shape:?}; use at most {size}"
        );
        if len < size {
            corner = corner.viewed(View::narrow(dim, 0, len));
        }
    }
    Ok(corner)
}

fn check_same_dtype(target: &Tensor, source: &Tensor) -> Result<()> {
    let (needed, given) = (target.dtype(), source.dtype());
    ensure!(
        needed == given,
        DType,
        "the source is {given} and the target {needed}; convert one with `to`"
    );
    Ok(())
}

/// The slices of `dim` that a vector of indices lists. The gradient is a [`scatter_add`].
///
#[doc = example!("Tensor::new([[1, 2], [3, 4]]).index_select(0, &Tensor::new([1, 1, 0]))" => "[[3, 4], [3, 4], [1, 2]]")]
pub fn index_select(input: &Tensor, dim: impl Int, index: &Tensor) -> Result<Tensor> {
    op("index_select", || select_slices(input, resolve_dim(dim.to_i64(), input.ndim())?, index))
}

fn select_slices(input: &Tensor, dim: usize, index: &Tensor) -> Result<Tensor> {
    let selection = slices("index_select", input, dim, index)?;
    if input.ndim() > 0 {
        return Tensor::from_value(input.value().gather(selection)?);
    }
    ensure!(
        index.numel() == 1,
        Shape,
        "a tensor of rank 0 takes exactly one index, not {}",
        index.numel()
    );
    Tensor::from_value(input.value().reshape(&[1])?.gather(selection)?.reshape(&[])?)
}

/// `output[i][j] = input[i][index[i][j]]` for `dim` 1, and likewise for others. The output has the
/// shape of `index`, which has the input's rank and is no larger in the other dims.
///
#[doc = example!("Tensor::new([[1, 2], [3, 4]]).gather(1, &Tensor::new([[1], [0]]))" => "[[2], [3]]")]
pub fn gather(input: &Tensor, dim: impl Int, index: &Tensor) -> Result<Tensor> {
    op("gather", || gather_elements(input, resolve_dim(dim.to_i64(), input.ndim())?, index))
}

fn gather_elements(input: &Tensor, dim: usize, index: &Tensor) -> Result<Tensor> {
    // As in PyTorch, an empty index may have any shape.
    if index.numel() == 0 {
        let nothing = atleast_1d(input)?.value().view(View::narrow(0, 0, 0))?;
        return Tensor::from_value(nothing.reshape(index.shape())?.copy()?);
    }
    let table = corner("input", input, index, Some(dim))?;
    let selection = along("gather", dim, index, atleast_1d(index)?.shape())?;
    Tensor::from_value(table.value().gather(selection)?.reshape(index.shape())?)
}

/// A copy of `input` after [`scatter_add_`].
///
#[doc = example!("let (index, source) = (Tensor::new([0, 2, 0]), Tensor::new([1, 2, 3]))"; "Tensor::new([0, 0, 0]).scatter_add(0, &index, &source)" => "[4, 0, 2]")]
pub fn scatter_add(
    input: &Tensor,
    dim: impl Int,
    index: &Tensor,
    source: &Tensor,
) -> Result<Tensor> {
    op("scatter_add", || {
        on_copy(input, |output| {
            scatter_elements("scatter_add", output, dim.to_i64(), index, source)
        })
    })
}

/// `target[i][index[i][j]] += source[i][j]` for `dim` 1, and likewise for others. All three have
/// one rank, and `index` is no larger than `source`, nor than `target` in the other dims.
///
#[doc = example!("let x = Tensor::new([10, 20])"; "x.scatter_add_(0, &Tensor::new([1, 1]), &Tensor::new([1, 2]))"; "x" => "[10, 23]")]
pub fn scatter_add_(target: &Tensor, dim: impl Int, index: &Tensor, source: &Tensor) -> Result<()> {
    op("scatter_add_", || scatter_elements("scatter_add_", target, dim.to_i64(), index, source))
}

fn scatter_elements(
    name: &'static str,
    target: &Tensor,
    dim: i64,
    index: &Tensor,
    source: &Tensor,
) -> Result<()> {
    let dim = resolve_dim(dim, target.ndim())?;
    check_same_dtype(target, source)?;
    if index.numel() == 0 {
        let nothing = |tensor| {
            Ok::<_, crate::Error>(
                atleast_1d(tensor)?
                    .viewed(View::narrow(0, 0, 0))
                    .viewed(View::Reshape([0][..].into())),
            )
        };
        return nothing(target)?.write(None, Write::Add, nothing(source)?.value());
    }
    let (table, values) =
        (corner("target", target, index, Some(dim))?, corner("source", source, index, None)?);
    table.write(Some(along(name, dim, index, values.shape())?), Write::Add, values.value())
}

/// A copy of `input` after [`index_add_`].
///
#[doc = example!("let (index, source) = (Tensor::new([1, 1]), Tensor::new([[1, 2], [3, 4]]))"; "source.zeros_like().index_add(0, &index, &source)" => "[[0, 0], [4, 6]]")]
pub fn index_add(input: &Tensor, dim: impl Int, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    op("index_add", || index_add_scaled(input, dim, index, source, 1))
}

/// Adds slice `i` of `source` to slice `index[i]` of `target`, along `dim`. The index is a vector,
/// and the two tensors agree in dtype and in their other sizes.
///
#[doc = example!("let x = Tensor::new([10, 20])"; "x.index_add_(0, &Tensor::new([1]), &Tensor::new([5]))"; "x" => "[10, 25]")]
pub fn index_add_(target: &Tensor, dim: impl Int, index: &Tensor, source: &Tensor) -> Result<()> {
    op("index_add_", || index_add_scaled_(target, dim, index, source, 1))
}

/// [`index_add`] of `alpha * source`.
///
#[doc = example!("Tensor::new([10, 20]).index_add_scaled(0, &Tensor::new([1]), &Tensor::new([5]), -2)" => "[10, 10]")]
pub fn index_add_scaled(
    input: &Tensor,
    dim: impl Int,
    index: &Tensor,
    source: &Tensor,
    alpha: impl Number,
) -> Result<Tensor> {
    op("index_add_scaled", || {
        on_copy(input, |output| {
            add_slices(output, dim.to_i64(), index, source, alpha.into_scalar())
        })
    })
}

/// [`index_add_`] of `alpha * source`.
///
#[doc = example!("let x = Tensor::new([10, 20])"; "x.index_add_scaled_(0, &Tensor::new([0]), &Tensor::new([5]), 2)"; "x" => "[20, 20]")]
pub fn index_add_scaled_(
    target: &Tensor,
    dim: impl Int,
    index: &Tensor,
    source: &Tensor,
    alpha: impl Number,
) -> Result<()> {
    op("index_add_scaled_", || add_slices(target, dim.to_i64(), index, source, alpha.into_scalar()))
}

fn add_slices(
    target: &Tensor,
    dim: i64,
    index: &Tensor,
    source: &Tensor,
    alpha: Scalar,
) -> Result<()> {
    let dim = resolve_dim(dim, target.ndim())?;
    check_same_dtype(target, source)?;
    let selection = slices("index_add", target, dim, index)?;
    let (table, source) = (atleast_1d(target)?, atleast_1d(source)?);
    let mut expected = Dims::from_slice(table.shape());
    expected[dim] = index.numel();
    ensure!(
        source.shape() == &expected[..],
        Shape,
        "the source has shape {:?}; for {} indices into dim {dim} of shape {:?}, use {expected:?}",
        source.shape(),
        index.numel(),
        target.shape()
    );
    let mut values: Value = source.value();
    if check_factor(alpha, target.dtype())?.to::<f64>() != 1.0 {
        values = values.with(Function::Mul, alpha)?;
    }
    table.write(Some(selection), Write::Add, values)
}

/// The out-of-place form of a write.
pub(super) fn on_copy(input: &Tensor, write: impl FnOnce(&Tensor) -> Result<()>) -> Result<Tensor> {
    let output = copy(input)?;
    write(&output)?;
    Ok(output)
}

methods! {
    fn index_select(dim: impl Int, index: &Tensor) -> Tensor;
    fn gather(dim: impl Int, index: &Tensor) -> Tensor;
    fn scatter_add(dim: impl Int, index: &Tensor, source: &Tensor) -> Tensor;
    fn scatter_add_(dim: impl Int, index: &Tensor, source: &Tensor);
    fn index_add(dim: impl Int, index: &Tensor, source: &Tensor) -> Tensor;
    fn index_add_(dim: impl Int, index: &Tensor, source: &Tensor);
    fn index_add_scaled(dim: impl Int, index: &Tensor, source: &Tensor, alpha: impl Number) -> Tensor;
    fn index_add_scaled_(dim: impl Int, index: &Tensor, source: &Tensor, alpha: impl Number);
}
