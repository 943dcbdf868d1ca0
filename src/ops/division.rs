//! Division with a whole quotient. Operands broadcast and promote, but not both may be `bool`.

use smallvec::smallvec;

use super::pointwise::{InPlace, Subject, pointwise};
use crate::Tensor;
use crate::args::Operand;
use crate::error::{Result, op};
use crate::kernels::Function;

/// Which way [`div_with`] rounds a quotient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// Towards zero, like `/` on Rust's integers. The rest is [`fmod`].
    Trunc,
    /// Down, like Python's `//`. The rest is [`remainder`].
    Floor,
}

impl Rounding {
    fn function(self) -> Function {
        match self {
            Self::Trunc => Function::DivTrunc,
            Self::Floor => Function::DivFloor,
        }
    }
}

/// `input / other`, rounded to a whole number of their promoted dtype. The gradient is 0.
///
/// The lowest integer divided by -1 wraps around. For integers a divisor of zero is an error, which
/// on CUDA comes from the next read.
///
#[doc = example!("Tensor::new([7, -7]).div_with(2, ops::Rounding::Floor)" => "[3, -4]")]
pub fn div_with(input: impl Operand, other: impl Operand, rounding: Rounding) -> Result<Tensor> {
    op("div_with", || input.into_value().map(rounding.function(), smallvec![other.into_value()]))
}

/// [`div_with`] in place.
pub fn div_with_(target: &Tensor, other: impl Operand, rounding: Rounding) -> Result<()> {
    op("div_with_", || InPlace(target).map(rounding.function(), smallvec![other.into_value()]))
}

/// The rest of a division that rounds towards zero, like Rust's `%`. It has the sign of `input`.
///
/// For integers a divisor of zero is an error, which on CUDA comes from the next read.
///
#[doc = example!("Tensor::new([7, -7]).fmod(3)" => "[1, -1]")]
pub fn fmod(input: impl Operand, other: impl Operand) -> Result<Tensor> {
    pointwise(Function::Fmod, &mut [input.into_value(), other.into_value()])
}

/// The rest of a division that rounds down, like Python's `%`. It has the sign of `other`.
///
/// For integers a divisor of zero is an error, which on CUDA comes from the next read.
///
#[doc = example!("Tensor::new([7, -7]).remainder(3)" => "[1, 2]")]
pub fn remainder(input: impl Operand, other: impl Operand) -> Result<Tensor> {
    pointwise(Function::Remainder, &mut [input.into_value(), other.into_value()])
}

methods! {
    fn div_with(other: impl Operand, rounding: Rounding) -> Tensor;
    fn div_with_(other: impl Operand, rounding: Rounding);
    fn fmod(other: impl Operand) -> Tensor;
    fn remainder(other: impl Operand) -> Tensor;
}
