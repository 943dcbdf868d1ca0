//! The scalar functions: one row each, for the CPU and for CUDA.

use super::vector_math::VectorMath;

/// How the dtype of a function's result follows from the promoted dtype of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yields {
    Same,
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

/// A row is `Name "name" (arguments) -> Yields { float: Rust => "CUDA", int: Rust => "CUDA" }`.
///
/// `T` is the compute type in both languages. In CUDA, `U` is the unsigned form of `T`, whose
/// arithmetic wraps. Rust expressions that do not branch or call are vectorised by the compiler.
macro_rules! functions {
    ($($Name:ident $name:literal ($($arg:ident),+) -> $yields:ident {
        $(float: $float:expr => $cuda_float:literal $(,)?)?
        $(int: $int:expr => $cuda_int:literal $(,)?)?
    })*) => {
        /// A function of one to three numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($Name),*
        }

        impl Function {
            pub const ALL: &[Self] = &[$(Self::$Name),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn arity(self) -> usize {
                [$([$(stringify!($arg)),+].len()),*][self as usize]
            }

            pub fn yields(self) -> Yields {
                [$(Yields::$yields),*][self as usize]
            }

            /// The CUDA expression, over arguments named `a`, `b` and `c`.
            pub fn cuda(self, compute: super::Compute) -> Option<&'static str> {
                match (self, compute == super::Compute::I64) {
                    $($((Self::$Name, false) => Some($cuda_float),)?)*
                    $($((Self::$Name, true) => Some($cuda_int),)?)*
                    _ => None,
                }
            }
        }

        functions!(@column f32: $($Name [$($arg),+] $($float)?;)*);
        functions!(@column f64: $($Name [$($arg),+] $($float)?;)*);
        functions!(@column i64: $($Name [$($arg),+] $($int)?;)*);
    };
    (@column $type:ty: $($Name:ident $args:tt $($body:expr)?;)*) => {
        const _: () = {
            type T = $type;

            impl Table for T {
                #[inline(always)]
                fn look_up<K: Kernels<T>>(function: Function, kernels: K) -> Option<K::Kernel> {
                    match function {
                        $(Function::$Name => None$(.or(Some(kernels.kernel(#[inline(always)] |$args: [T; _]| $body))))?,)*
                    }
                }
            }
        };
    };
}

#[inline(always)]
fn bit<T: From<bool>>(condition: bool) -> T {
    condition.into()
}

/// A negative power of an integer rounds towards zero.
fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        return if base.unsigned_abs() == 1 { base.pow((exponent & 1) as u32) } else { 0 };
    }
    (0..i64::BITS - exponent.leading_zeros()).rev().fold(1, |power: i64, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

functions! {
    Neg "neg" (a) -> Same { float: -a => "-a", int: a.wrapping_neg() => "-U(a)" }
    Abs "abs" (a) -> Same { float: a.abs() => "fabs(a)", int: a.wrapping_abs() => "a < 0 ? -U(a) : U(a)" }
    Sign "sign" (a) -> Same {
        float: bit::<T>(a > 0.0) - bit::<T>(a < 0.0) => "(a > 0) - (a < 0)",
        int: a.signum() => "(a > 0) - (a < 0)",
    }
    Square "square" (a) -> Same { float: a * a => "a * a", int: a.wrapping_mul(a) => "U(a) * U(a)" }
    Relu "relu" (a) -> Same {
        float: if a < 0.0 { 0.0 } else { a } => "a < 0 ? T(0) : a",
        int: a.max(0) => "a < 0 ? T(0) : a",
    }
    Reciprocal "reciprocal" (a) -> Float { float: a.recip() => "1 / a" }
    Sqrt "sqrt" (a) -> Float { float: a.sqrt() => "sqrt(a)" }
    Exp "exp" (a) -> Float { float: a.vector_exp() => "exp(a)" }
    Log "log" (a) -> Float { float: a.vector_log() => "log(a)" }
    Tanh "tanh" (a) -> Float { float: a.vector_tanh() => "tanh(a)" }
    Sigmoid "sigmoid" (a) -> Float { float: (1.0 + (-a).vector_exp()).recip() => "1 / (1 + exp(-a))" }
    Sin "sin" (a) -> Float { float: a.sin() => "sin(a)" }
    Cos "cos" (a) -> Float { float: a.cos() => "cos(a)" }

    Add "add" (a, b) -> Same { float: a + b => "a + b", int: a.wrapping_add(b) => "U(a) + U(b)" }
    Sub "sub" (a, b) -> Same { float: a - b => "a - b", int: a.wrapping_sub(b) => "U(a) - U(b)" }
    Mul "mul" (a, b) -> Same { float: a * b => "a * b", int: a.wrapping_mul(b) => "U(a) * U(b)" }
    Div "div" (a, b) -> Float { float: a / b => "a / b" }
    Pow "pow" (a, b) -> Same { float: a.powf(b) => "pow(a, b)", int: integer_power(a, b) => "integer_power(a, b)" }
    Maximum "maximum" (a, b) -> Same {
        float: if a > b || a.is_nan() { a } else { b } => "a > b || a != a ? a : b",
        int: a.max(b) => "a > b ? a : b",
    }
    Minimum "minimum" (a, b) -> Same {
        float: if a < b || a.is_nan() { a } else { b } => "a < b || a != a ? a : b",
        int: a.min(b) => "a < b ? a : b",
    }

    Eq "eq" (a, b) -> Bool { float: bit(a == b) => "a == b", int: bit(a == b) => "a == b" }
    Ne "ne" (a, b) -> Bool { float: bit(a != b) => "a != b", int: bit(a != b) => "a != b" }
    Lt "lt" (a, b) -> Bool { float: bit(a < b) => "a < b", int: bit(a < b) => "a < b" }
    Le "le" (a, b) -> Bool { float: bit(a <= b) => "a <= b", int: bit(a <= b) => "a <= b" }
    Gt "gt" (a, b) -> Bool { float: bit(a > b) => "a > b", int: bit(a > b) => "a > b" }
    Ge "ge" (a, b) -> Bool { float: bit(a >= b) => "a >= b", int: bit(a >= b) => "a >= b" }

    MulAdd "mul_add" (a, b, c) -> Same {
        float: a.mul_add(b, c) => "fma(a, b, c)",
        int: a.wrapping_mul(b).wrapping_add(c) => "U(a) * U(b) + U(c)",
    }
    Where "where" (a, b, c) -> Same {
        float: if a != 0.0 { b } else { c } => "a != 0 ? b : c",
        int: if a != 0 { b } else { c } => "a != 0 ? b : c",
    }
}
