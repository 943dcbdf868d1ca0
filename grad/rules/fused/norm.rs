//! The norms.

use super::send_all;
use crate::dispatch::{Value, apply_many, is_recorded};
use crate::error::Result;
use crate::grad::engine::Pullback;
use crate::grad::tape::Slot;
use crate::kernels::{Center, Compute, Function, Norm, Pass, Primitive, Reduction, formula};

pub(in crate::grad::rules) fn norm(to: &mut Pullback, norm: Norm, grad: Value) -> Result<()> {
    let [mean, variance] = [1, 2].map(|number| to.saved(Slot::Output(number)));
    let mut inputs = [to.input(0), to.input(1), mean, variance, grad];
    let backward = Primitive::Norm(norm, Pass::Backward);
    if is_recorded(&inputs) {
        let [x, weight, .., grad] = inputs;
        composite(to, norm, x, weight, grad)
    } else if to.wanted(1).or(to.wanted(2)).is_some() {
        send_all(to, apply_many::<3>(backward, &mut inputs)?)
    } else {
        send_all(to, apply_many::<1>(backward, &mut inputs)?)
    }
}

/// The statistics are computed anew, since the saved ones have no history.
fn composite(to: &mut Pullback, norm: Norm, x: Value, weight: Value, grad: Value) -> Result<()> {
    let wide = Compute::of(x.dtype()).dtype();
    let mean = |value: Value| value.reduce(Reduction::Mean, norm.dims);
    let centered = |value: Value| match norm.center {
        Center::Mean => value.clone().with(Function::Sub, mean(value)?),
        Center::Zero => Ok(value),
    };
    let (x, grad) = (centered(x.cast(wide)?)?, grad.cast(wide)?);
    let variance = mean(Value::call(Function::Square, wide, [x.clone()])?)?;
    let deviation = Value::call(Function::Sqrt, wide, [variance.with(Function::Add, norm.eps)?])?;
    let unit = x.with(Function::Div, deviation.clone())?;

    to.send(0, |_| {
        let grad = grad.clone().with(Function::Mul, weight)?;
        let slope = mean(grad.clone().with(Function::Mul, unit.clone())?)?;
        let program = formula!(|[g, unit, slope, deviation]| [(g - unit * slope) / deviation]);
        Value::evaluate(program, wide, &mut [centered(grad)?, unit.clone(), slope, deviation])
    })?;
    to.send(1, |_| grad.clone().with(Function::Mul, unit))?;
    to.send(2, |_| Ok(grad))
}
