//! Values as sequences along a dim: scans, sorts, and the views that go with them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Selection, Value, apply};
use crate::DType;
use crate::element::Scalar;
use crate::error::Result;
use crate::kernels::{Function, Negatives, Order, Picks, Primitive, Running, Scan, Sort};
use crate::layout::{DimSet, Dims, Split, View};

/// The sequences that a scan runs through: along `dim`, and cut wherever the groups change.
pub(crate) struct Sequences {
    pub dim: usize,
    /// See [`Scan`].
    pub groups: Option<Value>,
}

impl Sequences {
    pub fn along(dim: usize) -> Self {
        Self { dim, groups: None }
    }

    /// A scan in the dtype of its first input.
    pub fn scan<const N: usize>(&self, fold: Running, inputs: [Value; N]) -> Result<Value> {
        let scan = Scan { fold, dim: self.dim, dtype: inputs[0].dtype() };
        let mut inputs: SmallVec<[Value; 3]> =
            inputs.into_iter().chain(self.groups.clone()).collect();
        apply(Primitive::Scan(scan), &mut inputs)
    }

    /// The same sequences in values that are [`Value::reversed`].
    pub fn reversed(&self) -> Result<Self> {
        let groups = self.groups.clone().map(|groups| groups.reversed(self.dim)).transpose()?;
        Ok(Self { groups, ..*self })
    }

    /// Each element's predecessor, or `fill` for the first of a sequence.
    pub fn previous(&self, value: Value, fill: f64) -> Result<Value> {
        let previous = value.shifted(self.dim, Scalar::Float(fill))?;
        let Some(groups) = self.groups.clone() else { return Ok(previous) };
        let goes_on =
            groups.clone().shifted(self.dim, Scalar::Int(0))?.with(Function::Eq, groups)?;
        Value::call(Function::Where, previous.dtype(), [goes_on, previous, fill.into()])
    }
}

impl Selection {
    /// One pick along `dim` for each element of an index that has the table's rank.
    pub fn elements(op: &'static str, dim: usize, index: Value) -> Self {
        let picks =
            Picks { dims: DimSet::from_iter([dim]), at: dim, negatives: Negatives::Refused, op };
        Self { picks, indices: vec![index] }
    }
}

impl Value {
    /// A view that runs backwards along `dim`.
    pub(crate) fn reversed(self, dim: usize) -> Result<Self> {
        let len = self.shape()[dim];
        self.view(View::Slice { dim, start: len.saturating_sub(1), len, step: -1 })
    }

    /// With `first` before the elements along `dim`.
    pub(crate) fn preceded_by(self, dim: usize, first: Scalar) -> Result<Self> {
        let split = Split::of_sizes(dim, [1, self.shape()[dim]]);
        Self::join(Arc::new(split), self.dtype(), vec![first.into(), self])
    }

    /// Moved one place later along `dim`, with `first` in the gap.
    pub(crate) fn shifted(self, dim: usize, first: Scalar) -> Result<Self> {
        match self.shape()[dim] {
            0 => Ok(self),
            len => self.view(View::narrow(dim, 0, len - 1))?.preceded_by(dim, first),
        }
    }

    /// The other dims in order, and then `dims` flattened into one.
    pub(crate) fn merged_last(self, dims: DimSet) -> Result<Self> {
        let others = dims.others(self.rank());
        let mut shape: Dims = others.select(self.shape());
        shape.push(dims.span(self.shape()));
        self.view(View::Permute(others.iter().chain(dims.iter()).collect()))?.reshape(&shape)
    }

    /// Undoes [`Self::merged_last`] of a value of `shape`.
    pub(crate) fn unmerged(self, dims: DimSet, shape: &[usize]) -> Result<Self> {
        let order: Dims = dims.others(shape.len()).iter().chain(dims.iter()).collect();
        let sizes: Dims = order.iter().map(|&dim| shape[dim]).collect();
        let mut inverse: Dims = (0..order.len()).collect();
        inverse.sort_by_key(|&position| order[position]);
        self.reshape(&sizes)?.view(View::Permute(inverse))
    }

    /// See [`Sort`].
    pub(crate) fn ranked(&self, dim: usize, order: Order, count: usize) -> Result<Self> {
        apply(Primitive::Sort(Sort { dim, order, count }), &mut [self.clone().detached()])
    }

    /// The elements at the given positions along `dim`, which are in range.
    pub(crate) fn at_positions(self, dim: usize, positions: &Self) -> Result<Self> {
        self.gather(Selection::elements("gather", dim, positions.clone()))
    }

    /// Halves as `f32`, for a computation of several steps that is to be rounded once.
    pub(crate) fn unhalved(self) -> Result<Self> {
        if self.dtype().is_half() { self.cast(DType::F32) } else { Ok(self) }
    }
}
