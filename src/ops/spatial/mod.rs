//! Ops on signals and images, which are `[batch, channels, ..]`.

mod arguments;
mod convolution;
mod interpolate;
mod options;
mod pooling;

pub use convolution::*;
pub use interpolate::*;
pub use options::*;
pub use pooling::*;
