//! Tensors and numbers as the operands of arithmetic.

use crate::Tensor;
use crate::dispatch::Value;
use crate::element::{Convert, Scalar};

/// A `bool`, an integer or a float.
///
/// As in PyTorch, a number does not widen a tensor of its own kind: an `f16` tensor times an `f64`
/// number is `f16`.
pub trait Number: sealed::Number {}

/// A [`Number`], a `&Tensor` or a `Tensor`. The last handle to a tensor lends the result its buffer.
pub trait Operand: sealed::Operand {}

impl<T: sealed::Number> Number for T {}
impl<T: sealed::Operand> Operand for T {}

pub(super) mod sealed {
    pub trait Number: Copy {
        fn into_scalar(self) -> super::Scalar;
    }

    pub trait Operand {
        fn into_value(self) -> super::Value;
    }
}

macro_rules! numbers {
    ($($($type:ty),* => |$number:ident| $scalar:expr;)*) => {$($(
        impl sealed::Number for $type {
            #[inline]
            fn into_scalar(self) -> Scalar {
                let $number = self;
                $scalar
            }
        }

        impl sealed::Operand for $type {
            #[inline]
            fn into_value(self) -> Value {
                sealed::Number::into_scalar(self).into()
            }
        }
    )*)*};
}

numbers! {
    bool, u8, i32, i64, half::f16, half::bf16, f32, f64 => |number| number.to_scalar();
    u32, u64, isize, usize => |number| Scalar::Int(super::sealed::Int::to_i64(number));
}

impl sealed::Operand for &Tensor {
    #[inline]
    fn into_value(self) -> Value {
        self.value()
    }
}

impl sealed::Operand for Tensor {
    #[inline]
    fn into_value(self) -> Value {
        self.into_last_value()
    }
}
