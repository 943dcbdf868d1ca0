//! Attention, without the matrix of all scores.

use super::Pass;
use crate::DType;
use crate::kernels::{Array, Compute};
use crate::layout::Layout;

/// `softmax(scale * query @ keyᵀ + mask) @ value`, which is zero for a query that sees no key.
///
/// | array | shape |
/// |---|---|
/// | query | `[.., group, queries, width]` |
/// | key, value | `[.., 1, keys, width]`: the queries of a group share them |
/// | mask | `[.., group, queries, keys]`, with size 1 where it is broadcast; an immediate if there is none |
/// | log-sum-exp | `[.., group, queries, 2]`, in the compute type |
///
/// None is empty. A `bool` mask stands for 0 and -∞. The log-sum-exp is kept as two terms, the
/// largest score and the rest, since adding them would lose the rest beside a score such as -1e9.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub scale: f64,
    /// If there is one, query `i` sees only the keys up to `i + diagonal`.
    pub diagonal: Option<i64>,
}

impl Attention {
    /// How many of the first `keys` keys a query may see.
    pub fn visible(self, query: usize, keys: usize) -> usize {
        let last = |diagonal: i64| (query as i64 + diagonal + 1).clamp(0, keys as i64) as usize;
        self.diagonal.map_or(keys, last)
    }

    /// Results are nested like the inputs, so heads that were cut from one matrix join up for free.
    pub(super) fn output(pass: Pass, inputs: [&Array; 4], number: usize) -> (Layout, DType) {
        let [query, _, value, mask] = inputs;
        let (dtype, last) = (query.dtype(), query.layout().rank() - 1);
        let mut shape = query.layout().shape.clone();
        match (pass, number) {
            (Pass::Forward, 0) => {
                shape[last] = value.layout().shape[last];
                (Layout::following(&shape, std::iter::once(query.layout())), dtype)
            }
            (Pass::Forward, _) => {
                shape[last] = 2;
                (Layout::contiguous(&shape), Compute::of(dtype).dtype())
            }
            (Pass::Backward, 0..3) => (inputs[number].layout().compacted(), dtype),
            (Pass::Backward, _) => {
                (Layout::contiguous(&mask.layout().shape), Compute::of(dtype).dtype())
            }
        }
    }
}
