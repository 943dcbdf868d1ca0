//! Products: linear in each factor, so each gets a transpose with the other held fixed.

use super::Needs;
use crate::dispatch::Value;
use crate::error::Result;
use crate::grad::engine::Pullback;

pub(super) fn needs(input: usize) -> Needs {
    if input < 2 { Needs::input_at(1 - input) } else { Needs::default() }
}

pub(super) fn matmul(to: &mut Pullback, grad: Value) -> Result<()> {
    to.send(0, |to| product(to, 0, grad.clone(), to.input(1).transposed()?))?;
    to.send(1, |to| product(to, 1, to.input(0).transposed()?, grad.clone()))?;
    to.send(2, |_| Ok(grad))
}

/// `a @ b`, laid out like the input that it is the gradient of. A weight that is used transposed
/// then gets its gradient in its own layout, without a copy.
fn product(to: &Pullback, input: usize, a: Value, b: Value) -> Result<Value> {
    let is_column_major = to
        .wanted(input)
        .is_some_and(|edge| matches!(edge.layout().strides[..], [.., 1, across] if across > 1));
    if is_column_major {
        b.transposed()?.matmul(a.transposed()?)?.transposed()
    } else {
        a.matmul(b)
    }
}
