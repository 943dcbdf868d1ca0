//! Sizes, dims and counts.

use std::ops::RangeFull;

use smallvec::SmallVec;

use crate::error::{Result, error};
use crate::layout::{DimSet, Dims, check_shape};

/// An integer of any common type.
pub trait Int: sealed::Int {}

/// Sizes or dims: one integer, an array, slice or `Vec` of them, or a tuple such as `(rows, -1)`.
/// `()` is the empty list.
pub trait Ints: sealed::Ints {}

/// The dims to reduce: `..` for all, any [`Ints`], or either inside [`keep`].
pub trait Axes: sealed::Axes {}

/// How to split a dim: by one integer, or by a list of them.
pub trait Sections: sealed::Ints {}

type List = SmallVec<[i64; 4]>;

pub(super) mod sealed {
    pub trait Int: Copy {
        /// Saturates, which leaves an absurd value absurd.
        fn to_i64(self) -> i64;
    }

    pub trait Ints {
        const IS_LIST: bool = true;

        fn to_list(&self) -> super::List;

        fn to_cuts(&self) -> super::Cuts {
            let list = self.to_list();
            if Self::IS_LIST { super::Cuts::List(list) } else { super::Cuts::One(list[0]) }
        }
    }

    pub trait Axes {
        fn to_reduced(&self) -> super::ReducedDims;
    }
}

impl<T: sealed::Int> Int for T {}
impl<T: sealed::Ints> Ints for T {}
impl<T: sealed::Axes> Axes for T {}
impl<T: sealed::Ints> Sections for T {}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl sealed::Int for $type {
            #[inline]
            fn to_i64(self) -> i64 {
                (self as i128).min(i64::MAX.into()) as i64
            }
        }

        impl sealed::Ints for $type {
            const IS_LIST: bool = false;

            fn to_list(&self) -> List {
                List::from_slice(&[sealed::Int::to_i64(*self)])
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl<T: Int> sealed::Ints for [T] {
    fn to_list(&self) -> List {
        self.iter().map(|int| int.to_i64()).collect()
    }
}

impl<T: Int, const N: usize> sealed::Ints for [T; N] {
    fn to_list(&self) -> List {
        self[..].to_list()
    }
}

impl<T: Int> sealed::Ints for Vec<T> {
    fn to_list(&self) -> List {
        self[..].to_list()
    }
}

impl<L: sealed::Ints + ?Sized> sealed::Ints for &L {
    const IS_LIST: bool = L::IS_LIST;

    fn to_list(&self) -> List {
        (**self).to_list()
    }
}

macro_rules! tuples {
    ($(($($T:ident $field:tt),*))*) => {$(
        impl<$($T: Int),*> sealed::Ints for ($($T,)*) {
            fn to_list(&self) -> List {
                List::from_slice(&[$(self.$field.to_i64()),*])
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// See [`keep`].
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(A);

/// Makes a reduction keep its dims, with size 1: PyTorch's `keepdim=True`.
///
/// ```
/// # use gradtape::prelude::*;
/// let x = Tensor::ones([2, 3], DType::F32);
/// assert_eq!(x.sum(1).shape(), [2]);
/// assert_eq!(x.sum(keep(1)).shape(), [2, 1]);
/// ```
pub fn keep<A: Axes>(dims: A) -> Keep<A> {
    Keep(dims)
}

/// An [`Axes`] argument.
pub struct ReducedDims {
    /// `None` for `..`.
    dims: Option<List>,
    pub(crate) keep: bool,
}

impl ReducedDims {
    pub(crate) fn listed(&self, rank: usize) -> Result<DimSet> {
        self.dims
            .as_ref()
            .map_or_else(|| Ok((0..rank).collect()), |dims| DimSet::resolve(dims, rank))
    }

    /// The dims in the order given, or `None` for `..`.
    pub(crate) fn as_list(&self) -> Option<&[i64]> {
        self.dims.as_deref()
    }

    /// One dim, or `None` for `..`.
    pub(crate) fn single(&self) -> Result<Option<i64>> {
        match self.as_list() {
            None => Ok(None),
            Some(&[dim]) => Ok(Some(dim)),
            Some(dims) => Err(error!(
                Argument,
                "the dims are {dims:?}; use one dim, or `..` for the flattened tensor"
            )),
        }
    }

    /// The dims to reduce. As in PyTorch, an empty list stands for all of them.
    pub(crate) fn resolve(&self, rank: usize) -> Result<DimSet> {
        let listed = self.listed(rank)?;
        Ok((0..rank).filter(|&dim| listed.is_empty() || listed.contains(dim)).collect())
    }
}

impl<L: sealed::Ints> sealed::Axes for L {
    fn to_reduced(&self) -> ReducedDims {
        ReducedDims { dims: Some(self.to_list()), keep: false }
    }
}

impl sealed::Axes for RangeFull {
    fn to_reduced(&self) -> ReducedDims {
        ReducedDims { dims: None, keep: false }
    }
}

impl<A: Axes> sealed::Axes for Keep<A> {
    fn to_reduced(&self) -> ReducedDims {
        ReducedDims { keep: true, ..self.0.to_reduced() }
    }
}

/// A [`Sections`] argument.
#[derive(Clone, Debug)]
pub enum Cuts {
    One(i64),
    List(List),
}

/// An argument that may not be negative.
pub(crate) fn count(name: &str, value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!(Argument, "{name} is {value}; use 0 or more"))
}

/// A shape with every size given.
pub(crate) fn shape_of(sizes: &[i64]) -> Result<Dims> {
    let shape: Option<Dims> = sizes.iter().map(|&size| usize::try_from(size).ok()).collect();
    let shape =
        shape.ok_or_else(|| error!(Shape, "shape {sizes:?} has a negative size; use 0 or more"))?;
    check_shape(&shape)?;
    Ok(shape)
}
