//! The fully connected layer.

use super::Parameter;
use crate::args::Place;
use crate::{Rng, Tensor};

/// `x @ weight.t() + bias`.
///
/// ```
/// # use gradtape::{prelude::*, nn};
/// let layer = nn::Linear::new(4, 8, Device::CPU, &mut Rng::seed(0));
/// assert_eq!(layer.forward(&Tensor::ones([32, 4], Device::CPU)).shape(), [32, 8]);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linear {
    /// `[outputs, inputs]`
    pub weight: Parameter,
    /// `[outputs]`
    pub bias: Option<Parameter>,
}

crate::module!(Linear { weight, bias });

impl Linear {
    /// Starts as in PyTorch: uniform between `±1 / √inputs`.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, place: impl Place, rng: &mut Rng) -> Self {
        let bound = if inputs > 0 { (inputs as f64).sqrt().recip() } else { 0.0 };
        let weight = Tensor::rand([outputs, inputs], place, rng);
        let bias = Tensor::rand(outputs, place, rng);
        let [weight, bias] =
            [weight, bias].map(|unit| Parameter::new(unit * (2.0 * bound) - bound));
        Self { weight, bias: Some(bias) }
    }

    /// The same layer, without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// From `[.., inputs]` to `[.., outputs]`. Panics where [`ops::linear`](crate::ops::linear) fails.
    #[track_caller]
    pub fn forward(&self, input: &Tensor) -> Tensor {
        input.linear(&self.weight, self.bias.as_deref())
    }
}
