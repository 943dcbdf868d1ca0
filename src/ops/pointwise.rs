//! What all pointwise ops share: type promotion, and the checks for writing in place.

use smallvec::SmallVec;

use crate::dispatch::{Value, apply};
use crate::dtype::Category;
use crate::element::Scalar;
use crate::error::{Result, ensure, op};
use crate::kernels::{Compute, Function, Primitive, Yields};
use crate::layout::broadcast_shapes;
use crate::tensor::Target;
use crate::{DType, Tensor};

/// How much say an operand has in the result's dtype.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Number,
    RankZero,
    Array,
}

/// A dtype, and how much it counts. A lighter one counts only if it is of a higher category.
#[derive(Clone, Copy)]
pub(crate) struct Vote {
    weight: Weight,
    dtype: DType,
}

impl Vote {
    #[inline]
    fn new(rank: usize, dtype: DType) -> Self {
        Self { weight: if rank == 0 { Weight::RankZero } else { Weight::Array }, dtype }
    }

    #[inline]
    pub fn of(value: &Value) -> Self {
        match value.as_scalar() {
            Some(scalar) => Self { weight: Weight::Number, dtype: scalar.dtype() },
            None => Self::new(value.rank(), value.dtype()),
        }
    }
}

/// The dtype that operands are taken in, by PyTorch's rules.
#[inline]
pub(crate) fn promote(votes: impl IntoIterator<Item = Vote>) -> DType {
    let mut by_weight = [DType::Bool; 3];
    for Vote { weight, dtype } in votes {
        by_weight[weight as usize] = by_weight[weight as usize].promote(dtype);
    }
    let [number, rank_zero, array] = by_weight;
    let outweigh = |heavy: DType, light: DType| {
        if light.category() > heavy.category() { light } else { heavy }
    };
    outweigh(array, outweigh(rank_zero, number))
}

/// The dtype that `function` computes in. The condition of `where` has no say.
#[inline]
fn dtype_for(function: Function, votes: impl Iterator<Item = Vote> + Clone) -> Result<DType> {
    let dtype = promote(votes.clone().skip(usize::from(function == Function::Where)));
    if matches!(function, Function::Neg | Function::Sub | Function::Abs | Function::Relu) {
        let has_bool = votes.into_iter().any(|vote| vote.dtype == DType::Bool);
        ensure!(
            !has_bool,
            DType,
            "an operand is bool, which has no sign; convert it with `.to(DType::I64)`"
        );
    }
    Ok(if function.yields() == Yields::Float { dtype.floating() } else { dtype })
}

/// Promotes, broadcasts and calls.
#[inline]
pub(crate) fn call(function: Function, operands: &mut [Value]) -> Result<Value> {
    let dtype = dtype_for(function, operands.iter().map(Vote::of))?;
    // A comparison must see what `dtype` would hold, and not the finer values that kernels keep.
    if function.yields() == Yields::Bool && dtype.is_half() {
        for operand in operands.iter_mut() {
            *operand = operand.take().cast(dtype)?;
        }
    }
    apply(Primitive::Pointwise { function, dtype }, operands)
}

/// The op that is one call of `function`.
pub(super) fn pointwise(function: Function, operands: &mut [Value]) -> Result<Tensor> {
    op(function.name(), || Tensor::from_value(call(function, operands)?))
}

/// Writes `function` of `target` and `others` back to `target`.
pub(crate) fn in_place(
    function: Function,
    target: &Tensor,
    position: Target,
    others: SmallVec<[Value; 3]>,
) -> Result<()> {
    let mut votes: SmallVec<[Vote; 3]> = others.iter().map(Vote::of).collect();
    votes.insert(position.0, Vote::new(target.ndim(), target.dtype()));
    let dtype = dtype_for(function, votes.into_iter())?;
    ensure!(
        dtype.category() <= target.dtype().category(),
        DType,
        "the result is {dtype}, which the {} target cannot hold; use the op without `_`, or convert the target",
        target.dtype()
    );
    others.iter().try_for_each(|other| check_broadcasts_to(other.shape(), target.shape()))?;
    match (function, &others[..]) {
        // Adding into a view needs no temporary, and its gradient leaves the rest alone.
        (Function::Add, [other])
            if target.is_view() && Compute::of(dtype) == Compute::of(target.dtype()) =>
        {
            let other = other.clone();
            drop(others);
            target.write(None, crate::kernels::Write::Add, other)
        }
        _ => target.modify(function, dtype, position, others),
    }
}

pub(crate) fn check_broadcasts_to(shape: &[usize], target: &[usize]) -> Result<()> {
    ensure!(
        broadcast_shapes([shape, target]).is_ok_and(|both| both[..] == *target),
        Shape,
        "a value of shape {shape:?} does not broadcast to the target's shape {target:?}; counting from \
         the last dim, each of its sizes must be the target's or 1"
    );
    Ok(())
}

/// Refuses a number that would wrap around or overflow when it is stored.
pub(crate) fn check_fits(value: Scalar, dtype: DType) -> Result<()> {
    let (given, stored) = (value.to::<f64>(), value.rounded_to(dtype).to::<f64>());
    let fits = match dtype.category() {
        Category::Bool => true,
        Category::Integer => stored == given.trunc(),
        Category::Float => stored.is_finite() || !given.is_finite(),
    };
    ensure!(
        fits,
        Argument,
        "{value} is out of range for {dtype}; use a value in range, or a wider dtype"
    );
    Ok(())
}
