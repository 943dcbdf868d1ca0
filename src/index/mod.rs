//! Indices, as [`ix!`](crate::ix) writes them.

mod macros;
mod range;
mod resolve;

use std::ops::{Bound, RangeBounds};

pub(crate) use resolve::Resolved;

use crate::Tensor;
use crate::args::Int;
use crate::args::sealed::Int as _;
use range::Range;

/// One item of an index. [`ix!`](crate::ix) makes arrays of them; to build an index at run time,
/// collect them from `Index::from`, [`Index::range`] and [`Index::ELLIPSIS`].
///
/// ```
/// # use gradtape::{prelude::*, Index};
/// let mut index = vec![Index::from(..); 2];
/// index.push(Index::from(0));
/// assert_eq!(Tensor::zeros([2, 3, 4], DType::F32).at(index).shape(), [2, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct Index(Item);

#[derive(Clone, Debug)]
enum Item {
    Integer(i64),
    Range(Range),
    Ellipsis,
    NewAxis,
    Integers(Vec<i64>),
    Tensor(Tensor),
    /// A mask written in place, which is moved to the indexed tensor's device.
    HostMask(Tensor),
}

/// In an index, inserts a dim of size 1: Python's `None`.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

impl Index {
    /// `...`: as many whole dims as the other items leave.
    pub const ELLIPSIS: Self = Self(Item::Ellipsis);

    /// Python's `start:stop:step`.
    pub fn range(start: Option<i64>, stop: Option<i64>, step: i64) -> Self {
        Self::bounded(start, stop.map_or(Bound::Unbounded, Bound::Excluded), step)
    }

    #[doc(hidden)]
    pub fn bounded(start: Option<i64>, stop: Bound<i64>, step: i64) -> Self {
        Self(Item::Range(Range { start, stop, step }))
    }

    #[doc(hidden)]
    pub fn bound(value: impl Int) -> i64 {
        value.to_i64()
    }

    fn from_bounds<T: Int>(range: &impl RangeBounds<T>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(start) => Some(start.to_i64()),
            _ => None,
        };
        Self::bounded(start, range.end_bound().map(|stop| stop.to_i64()), 1)
    }
}

/// An integer or a `bool`, as an item of a list in an index.
pub trait ListItem: Copy {
    fn index(list: &[Self]) -> Index;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Index {
            fn from(index: $type) -> Self {
                Self(Item::Integer(index.to_i64()))
            }
        }

        impl ListItem for $type {
            fn index(list: &[Self]) -> Index {
                Index(Item::Integers(list.iter().map(|index| index.to_i64()).collect()))
            }
        }
    )*};
}

integers!(i32, i64, isize, u32, u64, usize);

impl ListItem for bool {
    fn index(list: &[Self]) -> Index {
        Index(Item::HostMask(Tensor::new(list)))
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] |$value:tt: $type:ty| $index:expr;)*) => {$(
        impl<$($generics)*> From<$type> for Index {
            fn from($value: $type) -> Self {
                $index
            }
        }
    )*};
}

conversions! {
    [] |_: NewAxis| Self(Item::NewAxis);
    [] |flag: bool| Self(Item::HostMask(Tensor::new(flag)));
    [] |tensor: Tensor| Self(Item::Tensor(tensor));
    [] |tensor: &Tensor| Self(Item::Tensor(tensor.clone()));
    [T: ListItem, const N: usize] |list: [T; N]| T::index(&list);
    [T: ListItem, const N: usize] |list: &[T; N]| T::index(list);
    [T: ListItem] |list: &[T]| T::index(list);
    [T: ListItem] |list: Vec<T>| T::index(&list);
    [T: ListItem] |list: &Vec<T>| T::index(list);
    [] |_: std::ops::RangeFull| Self::range(None, None, 1);
    [T: Int] |range: std::ops::Range<T>| Self::from_bounds(&range);
    [T: Int] |range: std::ops::RangeFrom<T>| Self::from_bounds(&range);
    [T: Int] |range: std::ops::RangeTo<T>| Self::from_bounds(&range);
    [T: Int] |range: std::ops::RangeInclusive<T>| Self::from_bounds(&range);
    [T: Int] |range: std::ops::RangeToInclusive<T>| Self::from_bounds(&range);
}
