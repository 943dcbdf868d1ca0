//! The syntax of an index.

/// An index for [`at`](crate::ops::at), [`set`](crate::ops::set), [`add_at`](crate::ops::add_at)
/// and [`slice_update`](crate::ops::slice_update), with Python's meanings.
///
/// | item | Python | what it does |
/// |---|---|---|
/// | `2`, `-1` | `2`, `-1` | one index, and drops the dim |
/// | `..`, `1..`, `..-1`, `1..=2` | `:`, `1:`, `:-1`, `1:3` | a range; bounds past the end are clamped |
/// | `..;2`, `5..1;-2` | `::2`, `5:1:-2` | a range with a step |
/// | `...` | `...` | as many whole dims as the rest leaves |
/// | `NewAxis` | `None` | a new dim of size 1 |
/// | `[0, 2]`, `&indices` | `[0, 2]`, `indices` | a list, or an `i32` or `i64` tensor of any rank |
/// | `&mask`, `true` | `mask`, `True` | where a `bool` tensor or list is true |
///
/// Lists, tensors and masks broadcast together, and make the result a copy. Their dims go where
/// they stood if they are adjacent, and otherwise first. As in PyTorch, integers are applied before
/// them, and so do not separate them.
///
/// ```
/// # use gradtape::prelude::*;
/// let x = Tensor::arange(0..12, DType::I64).reshape([3, 4]);
/// assert_eq!(x.at(ix![..;-1, 0]).to_vec::<i64>()?, [8, 4, 0]);
/// assert_eq!(x.at(ix![[0, 2], [1, -1]]).to_vec::<i64>()?, [1, 11]);
/// assert_eq!(x.at(ix![NewAxis, ..., 1..-1]).shape(), [1, 3, 2]);
/// x.set(ix![&x.gt(1)], 0);
/// assert_eq!(x.sum(..).item::<i64>()?, 1);
/// # Ok::<(), gradtape::Error>(())
/// ```
#[macro_export]
macro_rules! ix {
    () => { [const { $crate::Index::ELLIPSIS }; 0] };
    ($($tokens:tt)+) => { $crate::ix_items!([] [] $($tokens)+) };
}

/// Splits at commas: `[finished items] [tokens of this item] rest`.
#[doc(hidden)]
#[macro_export]
macro_rules! ix_items {
    ([$($done:expr,)*] []) => { [$($done),*] };
    ([$($done:expr,)*] [$($item:tt)+] $(, $($rest:tt)*)?) => {
        $crate::ix_items!([$($done,)* $crate::ix_item!([] $($item)+),] [] $($($rest)*)?)
    };
    ($done:tt [$($item:tt)*] $next:tt $($rest:tt)*) => {
        $crate::ix_items!($done [$($item)* $next] $($rest)*)
    };
}

/// Splits a range at `..` and `;`. Each bound is converted alone, so their types may differ, and
/// `1..-1` is never a Rust range, which lints would take for an empty one.
#[doc(hidden)]
#[macro_export]
macro_rules! ix_item {
    ([] ...) => { $crate::Index::ELLIPSIS };
    ([$($item:tt)+]) => { $crate::Index::from($($item)+) };
    ([$($start:tt)*] .. $($stop:expr)? $(; $step:expr)?) => {
        $crate::Index::range(
            $crate::ix_item!(@bound $($start)*),
            $crate::ix_item!(@bound $($stop)?),
            $crate::ix_item!(@step $($step)?),
        )
    };
    ([$($start:tt)*] ..= $stop:expr $(; $step:expr)?) => {
        $crate::Index::bounded(
            $crate::ix_item!(@bound $($start)*),
            ::std::ops::Bound::Included($crate::Index::bound($stop)),
            $crate::ix_item!(@step $($step)?),
        )
    };
    ([$($seen:tt)*] $next:tt $($rest:tt)*) => { $crate::ix_item!([$($seen)* $next] $($rest)*) };
    (@bound) => { None };
    (@bound $bound:expr) => { Some($crate::Index::bound($bound)) };
    (@step) => { 1 };
    (@step $step:expr) => { $crate::Index::bound($step) };
}
