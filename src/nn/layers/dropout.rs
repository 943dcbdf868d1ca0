//! Dropout, with a stream of its own.

use crate::nn::Mode;
use crate::{Rng, Tensor};

/// [`ops::dropout`](crate::ops::dropout) while training, and nothing in evaluation.
///
/// Its stream is part of its state, so a resumed run drops what an unbroken one would.
#[derive(Clone, Debug)]
pub struct Dropout {
    probability: f64,
    rng: Rng,
    mode: Mode,
}

crate::module!(Dropout { rng, mode } skip { probability });

impl Dropout {
    /// Zeroes each element with this probability. Its stream is split from `rng`.
    pub fn new(probability: f64, rng: &mut Rng) -> Self {
        Self { probability, rng: rng.split(), mode: Mode::Train }
    }

    /// The same shape out as in.
    #[track_caller]
    pub fn forward(&self, input: &Tensor) -> Tensor {
        if self.mode == Mode::Eval || self.probability == 0.0 {
            return input.clone();
        }
        input.dropout(self.probability, &mut self.rng.shared())
    }
}
