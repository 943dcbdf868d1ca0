//! Running folds, and products. No rule divides, so derivatives of every order hold at zeros.

use super::Needs;
use crate::dispatch::{Sequences, Value};
use crate::element::Scalar;
use crate::error::Result;
use crate::grad::engine::Pullback;
use crate::kernels::{Function, Running, Scan, formula};
use crate::layout::DimSet;

pub(super) fn needs(fold: Running) -> Needs {
    let groups = Needs::inputs_from(fold.arity());
    if fold == Running::Sum { groups } else { groups.and(Needs::input_at(0)).and(Needs::OUTPUT) }
}

pub(super) fn pull_back(
    to: &mut Pullback,
    Scan { fold, dim, dtype }: Scan,
    grad: Value,
) -> Result<()> {
    let groups = (to.node.inputs.len() > fold.arity()).then(|| to.input(fold.arity()));
    let forwards = Sequences { dim, groups };
    let (backwards, grad) = (forwards.reversed()?, grad.reversed(dim)?);
    // The whole gradient of each output, when `factors[i]` is the slope of `y[i]` in `y[i - 1]`.
    let carried = |factors: Value| {
        let factors = factors.reversed(dim)?.shifted(dim, Scalar::Int(0))?;
        backwards.scan(Running::Recurrence, [factors, grad.clone()])?.reversed(dim)
    };
    match fold {
        Running::Sum => to.send(0, |_| backwards.scan(fold, [grad.clone()])?.reversed(dim)),
        Running::Product => to.send(0, |to| {
            carried(to.input(0))?.with(Function::Mul, forwards.previous(to.output(), 1.0)?)
        }),
        Running::LogSumExp => to.send(0, |to| {
            let share_of_output = |part: Value| {
                let program = formula!(|[part, y]| [(part - y).map(Function::Exp)]);
                Value::evaluate(program, dtype, &mut [part, to.output()])
            };
            let factors = share_of_output(forwards.previous(to.output(), f64::NEG_INFINITY)?)?;
            carried(factors)?.with(Function::Mul, share_of_output(to.input(0))?)
        }),
        Running::Recurrence => {
            let whole = carried(to.input(0))?;
            to.send(0, |to| {
                forwards.previous(to.output(), 0.0)?.with(Function::Mul, whole.clone())
            })?;
            to.send(1, |_| Ok(whole))
        }
        Running::ArgMax | Running::ArgMin => super::no_derivative(to),
    }
}

/// Each element gets the product of those before it, times that of those after it.
pub(super) fn product(to: &mut Pullback, dims: DimSet, grad: Value) -> Result<()> {
    to.send(0, |to| {
        let x = to.input(0);
        let rows = x.clone().unhalved()?.merged_last(dims)?;
        let (dim, dtype) = (rows.rank() - 1, rows.dtype());
        let along = Sequences::along(dim);
        let before = |rows: Value| along.previous(along.scan(Running::Product, [rows])?, 1.0);
        let after = before(rows.clone().reversed(dim)?)?.reversed(dim)?;
        let others = before(rows)?.with(Function::Mul, after)?.unmerged(dims, x.shape())?;
        Value::call(Function::Mul, dtype, [others, grad.reshape(&dims.collapse(x.shape()))?])
    })
}
