//! Primitives that care about the order along a dim: scans, sorts and searches.

use crate::DType;
use crate::layout::{Dims, Layout};

/// A running fold along `dim`, which is computed in `f64` or `i64`.
///
/// The inputs have one shape: the fold's own, and then optionally `groups`. Those are `i64`s, equal
/// ones lie together along the dim, and the fold starts afresh wherever they change.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub fold: Running,
    pub dim: usize,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Running {
    Sum,
    Product,
    /// Of floats.
    LogSumExp,
    /// The position of the latest maximum or NaN.
    ArgMax,
    ArgMin,
    /// `a, b`, floats of one dtype: `y[0] = b[0]` and `y[i] = a[i] * y[i - 1] + b[i]`. The
    /// derivatives of the others are of this form, and so is its own.
    Recurrence,
}

impl Running {
    /// The number of inputs before the groups.
    pub fn arity(self) -> usize {
        if self == Self::Recurrence { 2 } else { 1 }
    }

    pub fn yields_positions(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "cumsum",
            Self::Product => "cumprod",
            Self::LogSumExp => "logcumsumexp",
            Self::ArgMax => "cummax",
            Self::ArgMin => "cummin",
            Self::Recurrence => "recurrence",
        }
    }
}

impl Scan {
    pub(super) fn output(self, shape: &[usize]) -> (Layout, DType) {
        let dtype = if self.fold.yields_positions() { DType::I64 } else { self.dtype };
        (Layout::contiguous(shape), dtype)
    }
}

/// The positions of the first `count` elements along `dim`, after a stable sort with NaN largest.
#[derive(Clone, Copy, Debug)]
pub struct Sort {
    pub dim: usize,
    pub order: Order,
    pub count: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Ascending,
    Descending,
}

impl Sort {
    pub(super) fn output(self, shape: &[usize]) -> (Layout, DType) {
        let mut shape = Dims::from_slice(shape);
        shape[self.dim] = self.count;
        (Layout::contiguous(&shape), DType::I64)
    }
}

/// Where a search puts a value among its equals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    #[default]
    Left,
    Right,
}
