//! Optimizers. Each updates a parameter and its own state in one pass, without waiting for the device.

mod adam;
mod sgd;
mod update;

pub use adam::AdamW;
pub use sgd::Sgd;

use crate::{Gradients, Result};

/// Changes parameters in place, going by their gradients.
pub trait Optimizer {
    /// Takes one step.
    ///
    /// If any parameter has no gradient, this changes nothing, and the error names them all: that
    /// is nearly always a bug. To train only some parameters, give the optimizer only those, with
    /// [`Parameters::filter`](crate::nn::Parameters::filter).
    fn step(&mut self, gradients: &Gradients) -> Result<()>;

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Sets the learning rate for the steps to come.
    fn set_lr(&mut self, lr: f64);
}
