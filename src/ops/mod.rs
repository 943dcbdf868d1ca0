//! Every op, as a function that returns a [`Result`](crate::Result).
//!
//! Each is also a method of [`Tensor`](crate::Tensor) that panics with the same message. Names,
//! argument order, broadcasting, type promotion and aliasing are PyTorch's. A dim may count from
//! the end. A name that ends in `_` writes in place, and that is recorded like any other op.
//!
//! | family | ops |
//! |---|---|
//! | creation | [`zeros`], [`full`], [`eye`], [`arange`], [`linspace`], [`rand`](rand()), [`randn`], … |
//! | copies | [`copy`], [`contiguous`], [`to`], [`detach`], [`with_grad`], [`flip`] |
//! | views | [`reshape`], [`permute`], [`expand`], [`narrow`], [`diagonal`], [`unfold`], … |
//! | splits and joins | [`tensor_split`], [`chunk`], [`unbind`], [`cat`], [`stack`], … |
//! | indexing | [`at`], [`set`], [`add_at`], [`slice_update`] |
//! | gathers and scatters | [`index_select`], [`gather`], [`scatter_add`], [`index_add`] |
//! | pointwise | [`add`], [`exp`], [`pow`], [`gt`], [`add_`], [`masked_fill_`], … |
//! | reductions | [`sum`], [`mean`], [`amax`], [`argmax`], … |
//! | products | [`matmul`], [`linear`] |
//! | networks | [`softmax`], [`cross_entropy`], [`mse_loss`], … |

#[macro_use]
mod macros;

mod arithmetic;
mod compare;
mod convert;
mod create;
mod gather;
mod in_place;
mod indexing;
mod join;
mod loss;
mod math;
mod matmul;
mod operators;
mod pointwise;
mod reduce;
mod reshape;
mod slice;
mod softmax;
mod split;

pub use arithmetic::*;
pub use compare::*;
pub use convert::*;
pub use create::*;
pub use gather::*;
pub use in_place::*;
pub use indexing::*;
pub use join::*;
pub use loss::*;
pub use math::*;
pub use matmul::*;
pub use reduce::*;
pub use reshape::*;
pub use slice::*;
pub use softmax::*;
pub use split::*;
