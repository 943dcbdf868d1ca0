//! Rust's operators, for tensors that are owned or borrowed and for numbers on either side.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use crate::Tensor;
use crate::args::Operand;
use crate::error::or_panic;

macro_rules! operator {
    ($Trait:ident $name:ident: $([$($generics:tt)*] $Left:ty, $Right:ty;)*) => {$(
        impl<$($generics)*> $Trait<$Right> for $Left {
            type Output = Tensor;

            #[inline]
            #[track_caller]
            fn $name(self, other: $Right) -> Tensor {
                or_panic(super::$name(self, other))
            }
        }
    )*};
}

macro_rules! operators {
    ($($Trait:ident $name:ident, $Assign:ident $assign:ident $in_place:ident;)*) => {$(
        // With more types of number on the left, `2.0 * x` would be ambiguous.
        operator! { $Trait $name:
            [R: Operand] Tensor, R;
            [R: Operand] &Tensor, R;
            [] f64, Tensor;
            [] f64, &Tensor;
            [] i64, Tensor;
            [] i64, &Tensor;
        }

        /// In place, as in PyTorch: other handles and views see the change.
        impl<R: Operand> $Assign<R> for Tensor {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                or_panic(super::$in_place(self, other));
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign add_;
    Sub sub, SubAssign sub_assign sub_;
    Mul mul, MulAssign mul_assign mul_;
    Div div, DivAssign div_assign div_;
}

impl Neg for Tensor {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        or_panic(super::neg(self))
    }
}

impl Neg for &Tensor {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        or_panic(super::neg(self))
    }
}
