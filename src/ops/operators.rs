//! Rust's operators, for tensors that are owned or borrowed and for numbers on either side.

use std::ops;

use crate::Tensor;
use crate::args::Operand;
use crate::error::or_panic;

macro_rules! operator {
    ($Trait:ident $method:ident $name:ident: $([$($generics:tt)*] $Left:ty, $Right:ty;)*) => {$(
        impl<$($generics)*> ops::$Trait<$Right> for $Left {
            type Output = Tensor;

            #[inline]
            #[track_caller]
            fn $method(self, other: $Right) -> Tensor {
                or_panic(super::$name(self, other))
            }
        }
    )*};
}

macro_rules! operators {
    ($($Trait:ident $method:ident $name:ident, $Assign:ident $assign:ident $in_place:ident, $Left:ty;)*) => {$(
        // With more types of number on the left, `2.0 * x` would be ambiguous.
        operator! { $Trait $method $name:
            [R: Operand] Tensor, R;
            [R: Operand] &Tensor, R;
            [] $Left, Tensor;
            [] $Left, &Tensor;
            [] i64, Tensor;
            [] i64, &Tensor;
        }

        /// In place, as in PyTorch: other handles and views see the change.
        impl<R: Operand> ops::$Assign<R> for Tensor {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                or_panic(super::$in_place(self, other));
            }
        }
    )*};
}

// There is no `%`, which rounds one way in Rust and the other in Python: see `fmod` and `remainder`.
operators! {
    Add add add, AddAssign add_assign add_, f64;
    Sub sub sub, SubAssign sub_assign sub_, f64;
    Mul mul mul, MulAssign mul_assign mul_, f64;
    Div div div, DivAssign div_assign div_, f64;
    BitAnd bitand bitwise_and, BitAndAssign bitand_assign bitwise_and_, bool;
    BitOr bitor bitwise_or, BitOrAssign bitor_assign bitwise_or_, bool;
    BitXor bitxor bitwise_xor, BitXorAssign bitxor_assign bitwise_xor_, bool;
}

macro_rules! prefix_operators {
    ($($Trait:ident $method:ident $name:ident, $Operand:ty;)*) => {$(
        impl ops::$Trait for $Operand {
            type Output = Tensor;

            #[track_caller]
            fn $method(self) -> Tensor {
                or_panic(super::$name(self))
            }
        }
    )*};
}

prefix_operators! {
    Neg neg neg, Tensor;
    Neg neg neg, &Tensor;
    Not not bitwise_not, Tensor;
    Not not bitwise_not, &Tensor;
}
