//! A table of vectors.

use crate::args::Place;
use crate::nn::Parameter;
use crate::{Rng, Tensor};

/// A trained vector for each index: see [`ops::embedding`](crate::ops::embedding()).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// `[count, width]`
    pub weight: Parameter,
}

crate::module!(Embedding { weight });

impl Embedding {
    /// Starts from the standard normal distribution.
    #[track_caller]
    pub fn new(count: usize, width: usize, place: impl Place, rng: &mut Rng) -> Self {
        Self { weight: Parameter::new(Tensor::randn([count, width], place, rng)) }
    }

    /// From indices of any shape to `[.., width]`.
    #[track_caller]
    pub fn forward(&self, indices: &Tensor) -> Tensor {
        indices.embedding(&self.weight)
    }
}
