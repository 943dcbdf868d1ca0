//! Values with labelled dims, and how two of them become one.

use super::equation::Label;
use crate::DType;
use crate::dispatch::{Value, apply};
use crate::dtype::Category;
use crate::error::Result;
use crate::kernels::{Function, Primitive, Reduction};
use crate::layout::{DimSet, Dims, View, check_shape};
use crate::ops::matmul::product;
use crate::ops::pointwise::call;

/// No label is here twice, and no dim has size 1. So a label has one size in all terms.
pub(super) struct Term {
    value: Value,
    pub labels: Vec<Label>,
}

impl Term {
    /// Drops the dims of size 1, which is all that broadcasting takes.
    pub fn new(value: Value, labels: &[Label]) -> Result<Self> {
        let kept: DimSet = (0..value.rank()).filter(|&dim| value.shape()[dim] != 1).collect();
        let shape: Dims = kept.select(value.shape());
        Ok(Self { value: value.reshape(&shape)?, labels: kept.select(labels) })
    }

    pub fn has(&self, label: Label) -> bool {
        self.labels.contains(&label)
    }

    fn dim(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn size(&self, label: Label) -> usize {
        self.dim(label).map_or(1, |dim| self.value.shape()[dim])
    }

    /// The multiplications in a product with `other`, which also bound its size.
    pub fn cost_with(&self, other: &Self) -> usize {
        let added = other.labels.iter().filter(|&&label| !self.has(label));
        added
            .map(|&label| other.size(label))
            .fold(self.value.layout().numel(), usize::saturating_mul)
    }

    /// Sums over the labels that are not needed.
    pub fn keeping(self, is_needed: impl Fn(Label) -> bool) -> Result<Self> {
        let rank = self.labels.len();
        let dims: DimSet = (0..rank).filter(|&dim| !is_needed(self.labels[dim])).collect();
        if dims.is_empty() {
            return Ok(self);
        }
        let dtype = if self.value.dtype().is_float() { self.value.dtype() } else { DType::I64 };
        let sum = Primitive::Reduce { reduction: Reduction::Sum, dims, keep_dims: false, dtype };
        let labels = dims.others(rank).select(&self.labels);
        Ok(Self { value: apply(sum, &mut [self.value])?, labels })
    }

    /// The value with one dim for each group of labels, which between them include all its own.
    fn grouped<'a>(self, groups: impl Iterator<Item = &'a [Label]> + Clone) -> Result<Value> {
        let order = groups.clone().flatten().filter_map(|&label| self.dim(label)).collect();
        let span = |group: &[Label]| group.iter().map(|&label| self.size(label)).product();
        let shape: Dims = groups.map(span).collect();
        check_shape(&shape)?;
        self.value.view(View::Permute(order))?.reshape(&shape)
    }

    /// The value with a dim for each of `labels`: of size 1, where it lacks the label.
    pub fn arranged(self, labels: &[Label]) -> Result<Value> {
        self.grouped(labels.chunks(1))
    }

    /// The product, summed over the shared labels that are not needed.
    pub fn contract(self, other: Self, is_needed: impl Fn(Label) -> bool) -> Result<Self> {
        let (shared, rows): (Vec<_>, Vec<_>) = self.labels.iter().partition(|&&l| other.has(l));
        let (batch, inner): (Vec<_>, Vec<_>) = shared.iter().partition(|&&label| is_needed(label));
        let columns: Vec<_> = other.labels.iter().copied().filter(|&l| !self.has(l)).collect();
        let labels = [&batch[..], &rows, &columns].concat();
        if inner.is_empty() {
            let mut factors = [self.arranged(&labels)?, other.arranged(&labels)?];
            return Ok(Self { value: call(Function::Mul, &mut factors)?, labels });
        }
        let size = |&label: &Label| if self.has(label) { &self } else { &other }.size(label);
        let shape: Dims = labels.iter().map(size).collect();
        check_shape(&shape)?;
        // Batch dims stay apart: `matmul` takes any strides there, and merging them might copy.
        let mut a = self.grouped(batch.chunks(1).chain([&rows[..], &inner]))?;
        let mut b = other.grouped(batch.chunks(1).chain([&inner[..], &columns]))?;
        if [&a, &b].iter().all(|x| x.dtype().category() == Category::Integer) {
            // An earlier sum may have widened one of them.
            let dtype = a.dtype().promote(b.dtype());
            (a, b) = (a.cast(dtype)?, b.cast(dtype)?);
        }
        Ok(Self { value: product(a, b, None)?.reshape(&shape)?, labels })
    }
}
