//! Whether a layout names one element twice, as `expand` and `unfold` can.

use std::collections::HashSet;

use smallvec::SmallVec;

use super::Layout;

impl Layout {
    /// A quick test that never misses an overlap, but suspects dims that only interleave.
    pub fn may_overlap(&self) -> bool {
        !self.is_contiguous() && !self.tangled_dims().is_empty()
    }

    /// The exact answer.
    pub fn overlaps(&self) -> bool {
        if !self.may_overlap() {
            return false;
        }
        let dims = self.tangled_dims();
        let count: usize = dims.iter().map(|dim| dim.size).product();
        if count > 1 + dims.iter().map(Axis::reach).sum::<usize>() {
            return true;
        }
        let offset = |mut rest: usize| {
            let mut offset = 0;
            for dim in &dims {
                offset += rest % dim.size * dim.stride;
                rest /= dim.size;
            }
            offset
        };
        let mut seen = HashSet::new();
        !(0..count).all(|position| seen.insert(offset(position)))
    }

    /// The dims by rising stride, up to the last one that starts within the reach of those before.
    fn tangled_dims(&self) -> SmallVec<[Axis; 4]> {
        let mut dims: SmallVec<[Axis; 4]> = std::iter::zip(&self.shape, &self.strides)
            .filter(|&(&size, _)| size > 1)
            .map(|(&size, stride)| Axis { size, stride: stride.unsigned_abs() })
            .collect();
        dims.sort_unstable_by_key(|dim| dim.stride);
        let (mut reach, mut tangled) = (0, 0);
        for (position, dim) in dims.iter().enumerate() {
            if dim.stride <= reach {
                tangled = position + 1;
            }
            reach += dim.reach();
        }
        dims.truncate(tangled);
        dims
    }
}

struct Axis {
    size: usize,
    stride: usize,
}

impl Axis {
    fn reach(&self) -> usize {
        (self.size - 1) * self.stride
    }
}
