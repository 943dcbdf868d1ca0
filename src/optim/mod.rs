//! Optimizers, with PyTorch's formulas and defaults, and schedules for their learning rates.
//!
//! Each updates a parameter and its own state in one pass, without waiting for the device.

#[macro_use]
mod trainer;

mod adam;
mod rms_prop;
mod schedule;
mod sgd;

pub use adam::{Adam, AdamW};
pub use rms_prop::RmsProp;
pub use schedule::Schedule;
pub use sgd::Sgd;
pub use trainer::Group;

use crate::state::State;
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

    /// The learning rate, the number of steps taken, and what is kept for each parameter, under its
    /// name. The other settings are not state: they come from the code that makes the optimizer.
    fn state(&self) -> State;

    /// Goes back to a [`state`](Self::state). The error lists every name that does not fit, and then
    /// nothing has changed.
    fn load_state(&mut self, state: &State) -> Result<()>;
}
