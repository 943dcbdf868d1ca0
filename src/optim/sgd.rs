//! Stochastic gradient descent.

use super::Optimizer;
use super::update::{Trainer, check_setting};
use crate::Gradients;
use crate::error::{Result, op};
use crate::kernels::{Expr, formula};
use crate::nn::Parameters;

/// Gradient descent, with PyTorch's momentum and weight decay.
///
/// ```
/// # use gradtape::{prelude::*, nn::Parameters, optim};
/// let w = Tensor::new(1.0).with_grad();
/// let mut optimizer = optim::Sgd::new(Parameters::from_iter([("w", &w)]), 0.25).momentum(0.9);
/// optimizer.step(&w.square().backward()?)?;
/// assert_eq!(w.item::<f64>()?, 0.5);
/// # Ok::<(), gradtape::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Sgd {
    trainer: Trainer,
    momentum: f64,
    weight_decay: f64,
}

impl Sgd {
    /// Without momentum or weight decay.
    pub fn new(parameters: Parameters, lr: f64) -> Self {
        Self { trainer: Trainer::new(parameters, lr), momentum: 0.0, weight_decay: 0.0 }
    }

    /// Steps along a velocity, which is multiplied by this before each gradient is added.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Adds this multiple of each parameter to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

/// The gradient with weight decay. Without any, an infinite parameter must not make it NaN.
fn decayed<'a>(parameter: Expr<'a>, gradient: Expr<'a>, decay: Expr<'a>) -> Expr<'a> {
    decay.select(parameter.mul_add(decay, gradient), gradient)
}

impl Optimizer for Sgd {
    fn step(&mut self, gradients: &Gradients) -> Result<()> {
        op("Sgd::step", || {
            let momentum = check_setting("the momentum", self.momentum, 0.0..f64::INFINITY)?;
            let decay = check_setting("the weight decay", self.weight_decay, 0.0..f64::INFINITY)?;
            if momentum == 0.0 {
                let descend =
                    formula!(|[p, g, rate, decay]| [decayed(p, g, decay).mul_add(rate, p)]);
                return self.trainer.step::<1>(gradients, descend, &[-self.lr(), decay]);
            }
            let coast = formula!(|[p, velocity, g, rate, decay, momentum]| {
                let velocity = velocity.mul_add(momentum, decayed(p, g, decay));
                [velocity.mul_add(rate, p), velocity]
            });
            self.trainer.step::<2>(gradients, coast, &[-self.lr(), decay, momentum])
        })
    }

    fn lr(&self) -> f64 {
        self.trainer.lr.get()
    }

    fn set_lr(&mut self, lr: f64) {
        self.trainer.lr.update(|_| lr);
    }
}
