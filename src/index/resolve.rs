//! Turns an index into a view, and picks from that view.

use super::{Index, Item};
use crate::dispatch::{Selection, Value};
use crate::error::{Result, bail, ensure};
use crate::kernels::{Array, Negatives, Picks};
use crate::layout::{DimSet, Dims, View, broadcast_shapes, check_shape};
use crate::{DType, Tensor};

/// An index after its integers, ranges and new axes have been applied.
pub(crate) struct Resolved {
    pub view: Tensor,
    arrays: Vec<IndexArray>,
}

/// An integer array for one dim of the view, or a mask for the dims from there on.
struct IndexArray {
    dim: usize,
    values: Value,
}

impl Item {
    /// How many dims of the indexed tensor this uses up.
    fn consumed(&self) -> usize {
        match self {
            Self::Ellipsis | Self::NewAxis => 0,
            Self::Tensor(mask) | Self::HostMask(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }
}

impl Resolved {
    pub fn new(input: &Tensor, index: &[Index]) -> Result<Self> {
        let (shape, items) = (input.shape(), index.iter().map(|Index(item)| item));
        let consumed: usize = items.clone().map(Item::consumed).sum();
        ensure!(
            consumed <= shape.len(),
            Index,
            "the index is for {consumed} dims, but shape {shape:?} has {}; remove items",
            shape.len()
        );
        let ellipses = items.clone().filter(|item| matches!(item, Item::Ellipsis)).count();
        ensure!(ellipses <= 1, Index, "the index has `...` {ellipses} times; use it at most once");

        let mut this = Self { view: input.clone(), arrays: Vec::new() };
        // The next dim, in the input and in the view.
        let (mut from, mut dim) = (0, 0);
        for item in items {
            match item {
                Item::Integer(index) => this.apply(View::Select {
                    dim,
                    index: Negatives::FromEnd.check(*index, from, shape)?,
                }),
                Item::Range(range) => {
                    range.view(dim, shape[from])?.into_iter().for_each(|view| this.apply(view));
                    dim += 1;
                }
                Item::Ellipsis => {
                    from += shape.len() - consumed;
                    dim += shape.len() - consumed;
                }
                Item::NewAxis => dim += this.insert_dim(dim)?,
                Item::Integers(list) => {
                    list.iter().try_for_each(|&index| {
                        Negatives::FromEnd.check(index, from, shape).map(drop)
                    })?;
                    let values = Value::from(Array::from_vec(list.clone(), &[list.len()]));
                    dim += this.push(dim, values.moved_to(input.device())?)?;
                }
                Item::HostMask(mask) => {
                    dim += this.push(dim, mask.value().moved_to(input.device())?)?
                }
                Item::Tensor(tensor) => dim += this.push(dim, tensor.value())?,
            }
            from += item.consumed();
        }
        if this.arrays.is_empty() && this.view.identity() == input.identity() {
            // Still a view, with an identity of its own for `grad`.
            this.apply(View::Reshape(shape.into()));
        }
        Ok(this)
    }

    fn apply(&mut self, view: View) {
        self.view = self.view.viewed(view);
    }

    /// Returns the number of dims added: one.
    fn insert_dim(&mut self, dim: usize) -> Result<usize> {
        let mut shape = Dims::from_slice(self.view.shape());
        shape.insert(dim, 1);
        check_shape(&shape)?;
        self.apply(View::Reshape(shape));
        Ok(1)
    }

    /// Returns the number of the view's dims that the array stands for.
    fn push(&mut self, dim: usize, mut values: Value) -> Result<usize> {
        let dims = match values.dtype() {
            DType::I32 | DType::I64 => 1,
            // A lone `true` or `false` is a mask for a new dim of size 1.
            DType::Bool if values.rank() == 0 => {
                values = values.reshape(&[1])?;
                self.insert_dim(dim)?
            }
            DType::Bool => {
                let (mask, covered) =
                    (values.shape(), &self.view.shape()[dim..dim + values.rank()]);
                ensure!(
                    mask == covered,
                    Shape,
                    "a mask has shape {mask:?}, but the dims that it indexes have sizes {covered:?}; make them equal"
                );
                values.rank()
            }
            DType::U8 => bail!(
                DType,
                "a u8 index is ambiguous; use `.to(DType::Bool)` for a mask, or `.to(DType::I64)` for positions"
            ),
            dtype => bail!(
                DType,
                "an index is {dtype}; use i32 or i64 for positions, or bool for a mask"
            ),
        };
        self.arrays.push(IndexArray { dim, values });
        Ok(dims)
    }

    /// The index's only array, if that is a mask, shaped to broadcast over the view.
    pub fn lone_mask(&self) -> Result<Option<Tensor>> {
        let [IndexArray { dim, values }] = &self.arrays[..] else { return Ok(None) };
        let mut shape = Dims::from_slice(values.shape());
        shape.resize(self.view.ndim() - dim, 1);
        (values.dtype() == DType::Bool)
            .then(|| Tensor::from_value(values.clone().reshape(&shape)?))
            .transpose()
    }

    /// What the arrays pick from the view, or `None` if there are none. A mask waits for the device.
    pub fn selection(&self, op: &'static str) -> Result<Option<Selection>> {
        if self.arrays.is_empty() {
            return Ok(None);
        }
        let mut arrays = Vec::new();
        for IndexArray { dim, values } in &self.arrays {
            if values.dtype() != DType::Bool {
                arrays.push(IndexArray { dim: *dim, values: values.clone() });
                continue;
            }
            let coordinates = values.clone().nonzero()?;
            for index in 0..values.rank() {
                arrays.push(IndexArray {
                    dim: dim + index,
                    values: coordinates.clone().view(View::Select { dim: 0, index })?,
                });
            }
        }
        let shapes = || arrays.iter().map(|array| array.values.shape());
        let block = broadcast_shapes(shapes()).map_err(|error| {
            let shapes: Vec<_> = shapes().collect();
            error.context(format_args!("the index arrays have shapes {shapes:?}, where a mask counts as a list of its true elements"))
        })?;

        let dims: DimSet = arrays.iter().map(|array| array.dim).collect();
        let whole_dims_before =
            |dim: usize| (0..dim).filter(|&other| !dims.contains(other)).count();
        // An array of rank 0 acts as an integer, and so has no say in where the block goes.
        let mut places = arrays
            .iter()
            .filter(|array| array.values.rank() > 0)
            .map(|array| whole_dims_before(array.dim));
        let at = places.next().filter(|&first| places.all(|place| place == first)).unwrap_or(0);

        let rank = self.view.ndim() - arrays.len() + block.len();
        let aligned = |IndexArray { values, .. }| {
            let mut shape = Dims::from_elem(1, rank);
            shape[at + block.len() - values.rank()..at + block.len()]
                .copy_from_slice(values.shape());
            check_shape(&shape)?;
            values.reshape(&shape)
        };
        let indices = arrays.into_iter().map(aligned).collect::<Result<_>>()?;
        Ok(Some(Selection {
            picks: Picks { dims, at, negatives: Negatives::FromEnd, op },
            indices,
        }))
    }
}
