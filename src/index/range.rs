//! A range in an index, with Python's meaning.

use std::ops::Bound;

use crate::error::{Result, ensure};
use crate::layout::View;

#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub start: Option<i64>,
    pub stop: Bound<i64>,
    pub step: i64,
}

impl Range {
    /// The slice of a dim of `size`, or `None` if that is all of it.
    pub fn view(self, dim: usize, size: usize) -> Result<Option<View>> {
        ensure!(
            self.step != 0,
            Argument,
            "a range has a step of 0; use a positive or negative one"
        );
        // Wide enough that no bound or step can overflow.
        let (size, step) = (size as i128, i128::from(self.step));
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let position = |bound: i64| i128::from(bound) + if bound < 0 { size } else { 0 };
        let clamp = |position: i128| position.clamp(first.min(last), first.max(last));
        let start = self.start.map_or(first, |start| clamp(position(start)));
        let stop = match self.stop {
            Bound::Unbounded => last,
            Bound::Excluded(stop) => clamp(position(stop)),
            Bound::Included(stop) => clamp(position(stop) + step.signum()),
        };
        let len = ((stop - start + step - step.signum()) / step).max(0);
        let slice = View::Slice {
            dim,
            start: start.max(0) as usize,
            len: len as usize,
            step: step as isize,
        };
        Ok((len != size || step != 1).then_some(slice))
    }
}
