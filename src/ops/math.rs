//! Functions of one tensor, element by element. Those with real results take integers as `f32`.

use super::pointwise::pointwise;
use crate::Tensor;
use crate::error::Result;
use crate::kernels::Function;

/// The absolute value. The gradient at 0 is 0.
///
#[doc = example!("Tensor::new([-2, 3]).abs()" => "[2, 3]")]
pub fn abs(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Abs, &mut [input.value()])
}

/// -1, 0 or 1, and 0 for NaN. The gradient is 0.
///
#[doc = example!("Tensor::new([-2.5, 0.0, 3.0]).sign()" => "[-1.0, 0.0, 1.0]")]
pub fn sign(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Sign, &mut [input.value()])
}

/// `input * input`.
///
#[doc = example!("Tensor::new([-2, 3]).square()" => "[4, 9]")]
pub fn square(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Square, &mut [input.value()])
}

/// `max(input, 0)`. The gradient at 0 is 0.
///
#[doc = example!("Tensor::new([-2.0, 3.0]).relu()" => "[0.0, 3.0]")]
pub fn relu(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Relu, &mut [input.value()])
}

/// `1 / input`.
///
#[doc = example!("Tensor::new([2.0, -4.0]).reciprocal()" => "[0.5, -0.25]")]
pub fn reciprocal(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Reciprocal, &mut [input.value()])
}

/// The square root: NaN below 0, with an infinite gradient at 0.
///
#[doc = example!("Tensor::new([4, 9]).sqrt()" => "[2.0, 3.0]")]
pub fn sqrt(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Sqrt, &mut [input.value()])
}

/// `e` to the power of `input`, within 1 ULP on the CPU.
///
#[doc = example!("Tensor::new([0.0, 1.0]).exp()" => "[1.0, 2.7183]")]
pub fn exp(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Exp, &mut [input.value()])
}

/// The natural logarithm, within 1 ULP on the CPU: `-inf` at 0, and NaN below.
///
#[doc = example!("Tensor::new([1.0, 10.0]).log()" => "[0.0, 2.3026]")]
pub fn log(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Log, &mut [input.value()])
}

/// The hyperbolic tangent, within 3 ULP on the CPU.
///
#[doc = example!("Tensor::new([0.0, 1.0]).tanh()" => "[0.0, 0.7616]")]
pub fn tanh(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Tanh, &mut [input.value()])
}

/// `1 / (1 + exp(-input))`.
///
#[doc = example!("Tensor::new([0.0, 2.0]).sigmoid()" => "[0.5, 0.8808]")]
pub fn sigmoid(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Sigmoid, &mut [input.value()])
}

/// The sine, of radians.
///
#[doc = example!("Tensor::new([0.0, 1.0]).sin()" => "[0.0, 0.8415]")]
pub fn sin(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Sin, &mut [input.value()])
}

/// The cosine, of radians.
///
#[doc = example!("Tensor::new([0.0, 1.0]).cos()" => "[1.0, 0.5403]")]
pub fn cos(input: &Tensor) -> Result<Tensor> {
    pointwise(Function::Cos, &mut [input.value()])
}

methods! {
    fn abs() -> Tensor;
    fn sign() -> Tensor;
    fn square() -> Tensor;
    fn relu() -> Tensor;
    fn reciprocal() -> Tensor;
    fn sqrt() -> Tensor;
    fn exp() -> Tensor;
    fn log() -> Tensor;
    fn tanh() -> Tensor;
    fn sigmoid() -> Tensor;
    fn sin() -> Tensor;
    fn cos() -> Tensor;
}
