//! Layers, and models made of them.
//!
//! A model is an ordinary struct with an ordinary `forward` method. [`module!`](crate::module)
//! names its parameters, so that an optimizer can find them.

mod linear;
mod module;
mod parameter;

pub use linear::Linear;
pub use module::{Module, Visitor};
pub use parameter::{Parameter, Parameters};
