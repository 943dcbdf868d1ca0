//! Adam, with decoupled weight decay.

use super::Optimizer;
use super::update::{Trainer, check_setting};
use crate::Gradients;
use crate::error::{Result, op};
use crate::kernels::{Function, formula};
use crate::nn::Parameters;

/// AdamW, with PyTorch's defaults. With a weight decay of 0 it is Adam.
///
/// ```
/// # use gradtape::{prelude::*, nn, optim};
/// let layer = nn::Linear::new(3, 1, Device::CPU, &mut Rng::seed(0));
/// let mut optimizer = optim::AdamW::new(layer.parameters(), 1e-3).weight_decay(0.1);
/// let loss = layer.forward(&Tensor::ones([8, 3], Device::CPU)).square().mean(..);
/// optimizer.step(&loss.backward()?)?;
/// # Ok::<(), gradtape::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct AdamW {
    trainer: Trainer,
    beta1: f64,
    beta2: f64,
    eps: f64,
    weight_decay: f64,
}

impl AdamW {
    /// With betas of 0.9 and 0.999, an `eps` of `1e-8` and a weight decay of 0.01.
    pub fn new(parameters: Parameters, lr: f64) -> Self {
        Self {
            trainer: Trainer::new(parameters, lr),
            beta1: 0.9,
            beta2: 0.999,
            eps: 1e-8,
            weight_decay: 0.01,
        }
    }

    /// How much each step keeps of the running means of the gradient and of its square.
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        Self { beta1, beta2, ..self }
    }

    /// What is added to the root of the mean square before dividing by it.
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// Each step shrinks the parameters by this times the learning rate.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

impl Optimizer for AdamW {
    fn step(&mut self, gradients: &Gradients) -> Result<()> {
        op("AdamW::step", || {
            let beta1 = check_setting("beta1", self.beta1, 0.0..1.0)?;
            let beta2 = check_setting("beta2", self.beta2, 0.0..1.0)?;
            let eps = check_setting("eps", self.eps, 0.0..f64::INFINITY)?;
            let shrink = 1.0
                - self.lr()
                    * check_setting("the weight decay", self.weight_decay, 0.0..f64::INFINITY)?;
            // The means start at zero. Their corrections for that are folded into `rate` and `eps`.
            let step = (self.trainer.steps.get() + 1) as f64;
            let root = (1.0 - beta2.powf(step)).sqrt();
            let rate = -self.lr() * root / (1.0 - beta1.powf(step));
            let program = formula!(|[p, mean, square, g, weight1, weight2, eps, rate, shrink]| {
                let mean = (g - mean).mul_add(weight1, mean);
                let square = (g * g - square).mul_add(weight2, square);
                [
                    (mean / (square.map(Function::Sqrt) + eps)).mul_add(rate, p * shrink),
                    mean,
                    square,
                ]
            });
            self.trainer.step::<3>(
                gradients,
                program,
                &[1.0 - beta1, 1.0 - beta2, eps * root, rate, shrink],
            )
        })
    }

    fn lr(&self) -> f64 {
        self.trainer.lr.get()
    }

    fn set_lr(&mut self, lr: f64) {
        self.trainer.lr.update(|_| lr);
    }
}
