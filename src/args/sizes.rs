//! The size that pooling is to reach.

use super::Cuts;
use super::sealed::{Int, Ints};

/// A height and a width: one integer for both, a pair, or a pair of `Option`s in which `None`
/// keeps the input's size.
pub trait OutputSize: sealed::OutputSize {}

pub(super) mod sealed {
    pub trait OutputSize {
        fn to_sizes(&self, kept: [usize; 2]) -> super::Cuts;
    }
}

impl<T: sealed::OutputSize> OutputSize for T {}

impl<L: Ints> sealed::OutputSize for L {
    fn to_sizes(&self, _: [usize; 2]) -> Cuts {
        self.to_cuts()
    }
}

impl sealed::OutputSize for [Option<usize>; 2] {
    fn to_sizes(&self, kept: [usize; 2]) -> Cuts {
        Cuts::List(
            self.iter().zip(kept).map(|(size, kept)| size.unwrap_or(kept).to_i64()).collect(),
        )
    }
}
