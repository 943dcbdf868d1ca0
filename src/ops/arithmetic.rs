//! Arithmetic. Operands broadcast and promote, and integers wrap around.

use super::pointwise::{Vote, pointwise, promote};
use crate::Tensor;
use crate::args::{Number, Operand};
use crate::dispatch::Value;
use crate::element::Scalar;
use crate::error::{Result, ensure, op};
use crate::kernels::Function;

/// `input + other`.
///
#[doc = example!("Tensor::new([[1], [2]]) + Tensor::new([10, 20])" => "[[11, 21], [12, 22]]")]
pub fn add(input: impl Operand, other: impl Operand) -> Result<Tensor> {
    pointwise(Function::Add, &mut [input.into_value(), other.into_value()])
}

/// `input - other`. Neither may be `bool`.
///
#[doc = example!("1 - Tensor::new([1, 3])" => "[0, -2]")]
pub fn sub(input: impl Operand, other: impl Operand) -> Result<Tensor> {
    pointwise(Function::Sub, &mut [input.into_value(), other.into_value()])
}

/// `input * other`.
///
#[doc = example!("Tensor::new([1, 2]) * 0.5" => "[0.5, 1.0]")]
pub fn mul(input: impl Operand, other: impl Operand) -> Result<Tensor> {
    pointwise(Function::Mul, &mut [input.into_value(), other.into_value()])
}

/// `input / other`, as floats even for integers.
///
#[doc = example!("Tensor::new([1, 4]) / 2" => "[0.5, 2.0]")]
pub fn div(input: impl Operand, other: impl Operand) -> Result<Tensor> {
    pointwise(Function::Div, &mut [input.into_value(), other.into_value()])
}

/// `-input`, which may not be `bool`.
///
#[doc = example!("-Tensor::new([1, -2])" => "[-1, 2]")]
pub fn neg(input: impl Operand) -> Result<Tensor> {
    pointwise(Function::Neg, &mut [input.into_value()])
}

/// `input + alpha * other`, in one pass. For integers, `alpha` is an integer.
///
#[doc = example!("Tensor::new([1, 2]).add_scaled(Tensor::new([3, 4]), 10)" => "[31, 42]")]
pub fn add_scaled(input: impl Operand, other: impl Operand, alpha: impl Number) -> Result<Tensor> {
    op("add_scaled", || {
        scaled(Function::Add, [input.into_value(), other.into_value()], alpha.into_scalar())
    })
}

/// `input - alpha * other`, in one pass. For integers, `alpha` is an integer.
///
#[doc = example!("Tensor::new([1, 2]).sub_scaled(Tensor::new([3, 4]), 10)" => "[-29, -38]")]
pub fn sub_scaled(input: impl Operand, other: impl Operand, alpha: impl Number) -> Result<Tensor> {
    op("sub_scaled", || {
        scaled(Function::Sub, [input.into_value(), other.into_value()], alpha.into_scalar())
    })
}

fn scaled(function: Function, mut operands: [Value; 2], alpha: Scalar) -> Result<Tensor> {
    let dtype = promote(operands.iter().map(Vote::of));
    let alpha = match (check_factor(alpha, dtype)?, function) {
        (alpha, _) if alpha.to::<f64>() == 1.0 => return pointwise(function, &mut operands),
        (alpha, Function::Add) => alpha,
        (Scalar::Float(alpha), _) => Scalar::Float(-alpha),
        (alpha, _) => Scalar::Int(alpha.to::<i64>().wrapping_neg()),
    };
    let [input, other] = operands;
    Tensor::from_value(Value::call(Function::MulAdd, dtype, [other, alpha.into(), input])?)
}

/// Refuses a float as the factor of integers.
pub(super) fn check_factor(factor: Scalar, dtype: crate::DType) -> Result<Scalar> {
    let is_float = matches!(factor, Scalar::Float(_));
    ensure!(
        dtype.is_float() || !is_float,
        DType,
        "the factor {factor} is a float, but the tensors are {dtype}; use an integer"
    );
    Ok(factor)
}

/// `input` to the power of `exponent`. Where `input` is 0, gradients are their limits, not NaN.
///
/// Integers refuse a negative number as the exponent.
///
#[doc = example!("Tensor::new([2.0, 3.0]).pow(3)" => "[8.0, 27.0]")]
pub fn pow(input: impl Operand, exponent: impl Operand) -> Result<Tensor> {
    op("pow", || power(input.into_value(), exponent.into_value()))
}

fn power(input: Value, exponent: Value) -> Result<Tensor> {
    let (dtype, number) =
        (promote([&input, &exponent].map(Vote::of)), exponent.as_scalar().map(Scalar::to::<f64>));
    let shortcut = match number {
        Some(number @ ..0.0) if !dtype.is_float() => {
            crate::error::bail!(
                Argument,
                "{dtype} cannot be raised to the negative power {number}; use a float exponent"
            )
        }
        Some(2.0) => Function::Square,
        Some(0.5) => Function::Sqrt,
        Some(-1.0) => Function::Reciprocal,
        _ => return pointwise(Function::Pow, &mut [input, exponent]),
    };
    Tensor::from_value(Value::call(shortcut, dtype, [input])?)
}

methods! {
    fn add(other: impl Operand) -> Tensor;
    fn sub(other: impl Operand) -> Tensor;
    fn mul(other: impl Operand) -> Tensor;
    fn div(other: impl Operand) -> Tensor;
    fn neg() -> Tensor;
    fn add_scaled(other: impl Operand, alpha: impl Number) -> Tensor;
    fn sub_scaled(other: impl Operand, alpha: impl Number) -> Tensor;
    fn pow(exponent: impl Operand) -> Tensor;
}
