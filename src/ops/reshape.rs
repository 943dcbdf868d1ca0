//! Views of all of a tensor's elements, in another shape or order.

use crate::Tensor;
use crate::args::{Axes, Int, Ints, shape_of};
use crate::error::{Result, bail, ensure, error, op};
use crate::layout::{DimSet, Dims, View, check_shape, resolve_dim};

/// The shape that `sizes` asks for, where one size may be -1 for whatever is left.
fn infer_shape(input: &Tensor, sizes: &[i64]) -> Result<Dims> {
    let (from, count) = (input.shape(), input.numel());
    let open = sizes.iter().position(|&size| size == -1);
    let mut known = sizes.to_vec();
    if let Some(open) = open {
        known[open] = 1;
    }
    ensure!(
        known.iter().all(|&size| size >= 0),
        Shape,
        "shape {sizes:?} is not valid; use sizes of 0 or more, and at most one -1"
    );
    let mut shape = shape_of(&known)?;
    let product: usize = shape.iter().product();
    match open {
        None if product == count => {}
        Some(_) if product == 0 && count == 0 => {
            bail!(
                Shape,
                "the -1 in shape {sizes:?} could be any size, since another is 0; give it explicitly"
            )
        }
        Some(open) if product > 0 && count % product == 0 => shape[open] = count / product,
        _ => bail!(
            Shape,
            "shape {from:?} has {count} elements, which do not fill shape {sizes:?}; use sizes that multiply to {count}"
        ),
    }
    Ok(shape)
}

pub(super) fn reshaped(input: &Tensor, shape: &[usize]) -> Result<Tensor> {
    check_shape(shape)?;
    match input.try_view(View::Reshape(shape.into())) {
        Some(view) => Ok(view),
        None => Tensor::from_value(input.value().reshape(shape)?),
    }
}

/// The same elements in row-major order, in another shape: a view if the strides allow one, and
/// otherwise a copy. One size may be -1, for whatever is left.
///
#[doc = example!("Tensor::new([1, 2, 3, 4]).reshape([2, -1])" => "[[1, 2], [3, 4]]")]
pub fn reshape(input: &Tensor, shape: impl Ints) -> Result<Tensor> {
    op("reshape", || reshaped(input, &infer_shape(input, &shape.to_list())?))
}

/// [`reshape`], but an error where that would copy.
///
#[doc = example!("let x = Tensor::new([1, 2, 3, 4])"; "x.view([2, 2]).set(ix![1], 0)"; "x" => "[1, 2, 0, 0]")]
pub fn view(input: &Tensor, shape: impl Ints) -> Result<Tensor> {
    op("view", || {
        let shape = infer_shape(input, &shape.to_list())?;
        input.try_view(View::Reshape(shape.clone())).ok_or_else(|| {
            let (from, strides) = (input.shape(), input.strides());
            error!(Shape, "shape {from:?} with strides {strides:?} has no view of shape {shape:?}; use `reshape`, which copies")
        })
    })
}

/// Merges the dims from `start_dim` to `end_dim`, both included, as [`reshape`] does.
///
#[doc = example!("Tensor::new([[1, 2], [3, 4]]).flatten(0, -1)" => "[1, 2, 3, 4]")]
pub fn flatten(input: &Tensor, start_dim: impl Int, end_dim: impl Int) -> Result<Tensor> {
    op("flatten", || {
        let shape = if input.ndim() == 0 { &[1] } else { input.shape() };
        let (start, end) = (
            resolve_dim(start_dim.to_i64(), shape.len())?,
            resolve_dim(end_dim.to_i64(), shape.len())?,
        );
        ensure!(
            start <= end,
            Shape,
            "the start dim {start} comes after the end dim {end}; swap them"
        );
        reshaped(
            input,
            &[&shape[..start], &[shape[start..=end].iter().product()], &shape[end + 1..]].concat(),
        )
    })
}

/// A view without those of `dims` that have size 1. `..` names all dims.
///
#[doc = example!("Tensor::new([[1], [2]]).squeeze(..)" => "[1, 2]")]
pub fn squeeze(input: &Tensor, dims: impl Axes) -> Result<Tensor> {
    op("squeeze", || {
        let dims = dims.to_reduced().listed(input.ndim())?;
        let sizes = input.shape().iter().enumerate();
        let kept: Dims = sizes
            .filter(|&(dim, &size)| size != 1 || !dims.contains(dim))
            .map(|(_, &size)| size)
            .collect();
        reshaped(input, &kept)
    })
}

/// A view with a new dim of size 1, which is `dim` in the result.
///
#[doc = example!("Tensor::new([1, 2]).unsqueeze(-1)" => "[[1], [2]]")]
pub fn unsqueeze(input: &Tensor, dim: impl Int) -> Result<Tensor> {
    op("unsqueeze", || {
        let mut shape = Dims::from_slice(input.shape());
        shape.insert(resolve_dim(dim.to_i64(), input.ndim() + 1)?, 1);
        reshaped(input, &shape)
    })
}

/// `input`, or a view of shape `[1]` if it has rank 0.
///
#[doc = example!("Tensor::new(5).atleast_1d()" => "[5]")]
pub fn atleast_1d(input: &Tensor) -> Result<Tensor> {
    if input.ndim() == 0 { reshaped(input, &[1]) } else { Ok(input.clone()) }
}

/// `input`, or a view of it as one row if it has fewer than two dims.
///
#[doc = example!("Tensor::new([1, 2]).atleast_2d()" => "[[1, 2]]")]
pub fn atleast_2d(input: &Tensor) -> Result<Tensor> {
    if input.ndim() < 2 { reshaped(input, &[1, input.numel()]) } else { Ok(input.clone()) }
}

/// `input`, or a view with three dims: `[n]` becomes `[1, n, 1]`, and `[m, n]` becomes `[m, n, 1]`.
///
#[doc = example!("Tensor::new([1, 2]).atleast_3d()" => "[[[1], [2]]]")]
pub fn atleast_3d(input: &Tensor) -> Result<Tensor> {
    if input.ndim() < 3 { unsqueeze(&atleast_2d(input)?, 2) } else { Ok(input.clone()) }
}

/// A view whose dim `i` is the input's dim `dims[i]`.
///
#[doc = example!("Tensor::new([[[1, 2, 3]]]).permute([2, 0, 1])" => "[[[1]], [[2]], [[3]]]")]
pub fn permute(input: &Tensor, dims: impl Ints) -> Result<Tensor> {
    op("permute", || {
        let (dims, rank) = (dims.to_list(), input.ndim());
        ensure!(
            dims.len() == rank,
            Shape,
            "dims {dims:?} do not order shape {:?}; list each of its {rank} dims once",
            input.shape()
        );
        DimSet::resolve(&dims, rank)?;
        Ok(input.viewed(View::Permute(
            dims.iter().map(|&dim| resolve_dim(dim, rank)).collect::<Result<_>>()?,
        )))
    })
}

/// A view with two dims swapped.
///
#[doc = example!("Tensor::new([[1, 2]]).transpose(0, 1)" => "[[1], [2]]")]
pub fn transpose(input: &Tensor, dim0: impl Int, dim1: impl Int) -> Result<Tensor> {
    op("transpose", || {
        let rank = input.ndim();
        Ok(input.viewed(View::transpose(
            rank,
            resolve_dim(dim0.to_i64(), rank)?,
            resolve_dim(dim1.to_i64(), rank)?,
        )))
    })
}

/// The transpose of a matrix, as a view. Vectors and rank 0 stay as they are.
///
#[doc = example!("Tensor::new([[1, 2], [3, 4]]).t()" => "[[1, 3], [2, 4]]")]
pub fn t(input: &Tensor) -> Result<Tensor> {
    op("t", || {
        ensure!(
            input.ndim() <= 2,
            Shape,
            "shape {:?} has more than 2 dims; use `transpose`",
            input.shape()
        );
        transpose(input, 0, -1)
    })
}

/// A view that repeats dims of size 1, and adds dims in front. A size of -1 keeps a dim as it is.
///
/// A view that holds an element twice cannot be written.
///
#[doc = example!("Tensor::new([1, 2]).expand([2, -1])" => "[[1, 2], [1, 2]]")]
pub fn expand(input: &Tensor, shape: impl Ints) -> Result<Tensor> {
    op("expand", || {
        let (asked, from) = (shape.to_list(), input.shape());
        let mut sizes = asked.clone();
        let mut fits = sizes.len() >= from.len();
        for (size, &old) in sizes.iter_mut().rev().zip(from.iter().rev()) {
            *size = if *size == -1 { old as i64 } else { *size };
            fits &= old == 1 || *size == old as i64;
        }
        ensure!(
            fits,
            Shape,
            "shape {from:?} does not expand to {asked:?}; only dims of size 1 can change, and new dims go in front"
        );
        Ok(input.viewed(View::Expand(shape_of(&sizes)?)))
    })
}

methods! {
    fn reshape(shape: impl Ints) -> Tensor;
    fn view(shape: impl Ints) -> Tensor;
    fn flatten(start_dim: impl Int, end_dim: impl Int) -> Tensor;
    fn squeeze(dims: impl Axes) -> Tensor;
    fn unsqueeze(dim: impl Int) -> Tensor;
    fn atleast_1d() -> Tensor;
    fn atleast_2d() -> Tensor;
    fn atleast_3d() -> Tensor;
    fn permute(dims: impl Ints) -> Tensor;
    fn transpose(dim0: impl Int, dim1: impl Int) -> Tensor;
    fn t() -> Tensor;
    fn expand(shape: impl Ints) -> Tensor;
}
