//! What a row of the table of functions says, and the code that is made from the rows.

use super::Function;

/// The most arguments that a function has.
pub const MAX_ARITY: usize = 4;

/// Which operands a function accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Any,
    /// Any that do not promote to `bool`.
    Numbers,
    /// Not even one `bool`.
    NoBool,
    /// Any that promote to a float.
    Floats,
    /// Integers and `bool`s.
    Bits,
    /// As `Numbers`, but an integer divisor, which comes second, must not be zero.
    Divisor,
    /// A condition, which has no say in the dtype, and then any.
    Condition,
}

/// How the dtype of a function's result follows from the promoted dtype of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yields {
    Same,
    /// `bool`s are taken as `i64`.
    Number,
    /// Integers are taken as `f32`.
    Float,
    /// 0 or 1, stored as `bool`.
    Bool,
}

/// Makes loops of the table's expressions.
pub trait Kernels<T> {
    type Kernel;

    /// The loop for `function`, which takes a tuple of `N` arguments as an array.
    fn kernel<const N: usize>(self, function: impl Fn([T; N]) -> T + Copy) -> Self::Kernel;
}

/// A compute type's column of the table.
pub trait Table: Sized {
    /// `None` for a function that has no integer form.
    fn look_up<K: Kernels<Self>>(function: Function, kernels: K) -> Option<K::Kernel>;
}

/// A row is `Name "name" (operands; settings) Takes -> Yields { float: Rust => "CUDA", int: .. }`.
/// Settings are numbers that have no say in the dtype.
///
/// `T` is the compute type in both languages. In CUDA, `U` is the unsigned form of `T`, whose
/// arithmetic wraps. Rust expressions that do not branch or call are vectorised by the compiler.
macro_rules! functions {
    ($($Name:ident $name:literal ($($arg:ident),+ $(; $($setting:ident),+)?) $takes:ident -> $yields:ident {
        $(float: $float:expr => $cuda_float:literal $(,)?)?
        $(int: $int:expr => $cuda_int:literal $(,)?)?
    })*) => {
        /// A function of one to four numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($Name),*
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$Name),*];

            pub fn name(self) -> &'static str {
                const NAMES: &[&str] = &[$($name),*];
                NAMES[self as usize]
            }

            pub fn arity(self) -> usize {
                const ARITY: &[usize] = &[$([$(stringify!($arg),)+ $($(stringify!($setting)),+)?].len()),*];
                ARITY[self as usize]
            }

            /// How many of the arguments, from the first, are not settings.
            pub fn operands(self) -> usize {
                const OPERANDS: &[usize] = &[$([$(stringify!($arg)),+].len()),*];
                OPERANDS[self as usize]
            }

            pub fn takes(self) -> Takes {
                const TAKES: &[Takes] = &[$(Takes::$takes),*];
                TAKES[self as usize]
            }

            pub fn yields(self) -> Yields {
                const YIELDS: &[Yields] = &[$(Yields::$yields),*];
                YIELDS[self as usize]
            }

            /// The CUDA expression, over arguments named `a` to `d`.
            pub fn cuda(self, compute: super::Compute) -> Option<&'static str> {
                match (self, compute == super::Compute::I64) {
                    $($((Self::$Name, false) => Some($cuda_float),)?)*
                    $($((Self::$Name, true) => Some($cuda_int),)?)*
                    _ => None,
                }
            }
        }

        functions!(@column f32: $($Name [$($arg),+ $($(, $setting)+)?] $($float)?;)*);
        functions!(@column f64: $($Name [$($arg),+ $($(, $setting)+)?] $($float)?;)*);
        functions!(@column i64: $($Name [$($arg),+ $($(, $setting)+)?] $($int)?;)*);
    };
    (@column $type:ty: $($Name:ident $args:tt $($body:expr)?;)*) => {
        const _: () = {
            type T = $type;

            impl Table for T {
                #[inline(always)]
                #[allow(unused_variables, reason = "an integer form may be a constant")]
                fn look_up<K: Kernels<T>>(function: Function, kernels: K) -> Option<K::Kernel> {
                    match function {
                        $(Function::$Name => None$(.or(Some(kernels.kernel(#[inline(always)] |$args: [T; _]| $body))))?,)*
                    }
                }
            }
        };
    };
}

pub(super) use functions;
